//! A capability, declared once. REST routes, actions, MCP tools, agents' tools and OpenAPI all derive from
//! the declaration, and all calls go through one pipeline.

pub mod audit;
mod identity;
mod pipeline;
mod policy;
mod receipt;
mod route;

use futures::{FutureExt, future::BoxFuture};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

pub use identity::{Anyone, Identity, Origin};
pub use pipeline::{Call, Reply};
pub use policy::{Audience, Confirmation, Policy, Risk};
pub use receipt::Receipt;
pub use route::{Api, Form, Method, Route};

use crate::{
    Commit, Ctx, Error, Result, input,
    principal::Proof,
    store::{Address, to_json},
    time::Time,
};
use audit::Audit;

/// What a mutating handler returns: its answer, and the writes for the pipeline to commit.
pub struct Change<T> {
    pub output: T,
    pub commit: Commit,
}

impl Change<Done> {
    pub fn done(commit: Commit) -> Self {
        Self { output: Done {}, commit }
    }
}

/// The output of a mutation that has nothing to add to `ok`.
#[derive(Serialize, JsonSchema)]
pub struct Done {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// Returns its writes, which commit with a receipt.
    Write,
    /// Starts or steers a run, which commits step by step and is its own receipt.
    Run,
}

type Erased<O> = Box<dyn Fn(Ctx, Origin, &Value) -> Result<BoxFuture<'static, Result<O>>> + Send + Sync>;

enum Handler {
    Direct(Erased<String>),
    Committed(Erased<Change<Value>>),
}

/// Names items that a handler will need, so that they are read in one round with the credential.
pub type Preload = fn(&Proof, &Value) -> Vec<Address>;

/// Brings a mutation's output up to date with the job that it has committed, also when its receipt is replayed.
pub type Outcome = fn(Ctx, Value) -> BoxFuture<'static, Result<Value>>;

#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Deprecation {
    pub since: Time,
    /// When it may stop answering.
    pub sunset: Time,
    pub replacement: &'static str,
}

pub struct Operation {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    pub policy: Policy,
    pub routes: Vec<Route>,
    /// Whether it is served at `/api/v1/actions/<name>`.
    pub is_action: bool,
    /// Whether MCP lists it. An action that it does not list is called through `run_action`.
    pub is_mcp_tool: bool,
    /// Whether MCP answers `found: false` where REST answers 404.
    pub says_if_found: bool,
    /// Whether it changes and removes nothing that is there.
    pub only_adds: bool,
    /// Whether a model may call it.
    pub is_agent_tool: bool,
    /// Whether the request itself calls a model's provider. On AWS, only its own function has the keys for that.
    pub reaches_a_provider: bool,
    pub audit: Option<Audit>,
    /// Whether a retry key gets the first answer again, rather than a second effect.
    pub keeps_receipts: bool,
    pub deprecation: Option<Deprecation>,
    /// Output fields that only the first response carries.
    pub secrets: &'static [&'static str],
    /// Whether a call must have a retry key, and that a UUID.
    needs_request_id: bool,
    outcome: Option<Outcome>,
    preload: Option<Preload>,
    /// Whether the handler could read this input.
    pub validate: fn(&Value) -> Result<()>,
    pub input_schema: fn(&mut SchemaGenerator) -> Schema,
    pub output_schema: fn(&mut SchemaGenerator) -> Schema,
    handler: Handler,
}

fn erase<W: Identity, I: DeserializeOwned, O, E, F>(
    handler: impl Fn(Ctx, W, I) -> F + Send + Sync + 'static,
    encode: fn(O) -> Result<E>,
) -> Erased<E>
where
    F: Future<Output = Result<O>> + Send + 'static,
    O: 'static,
    E: 'static,
{
    Box::new(move |ctx, origin, input| {
        let work = handler(ctx, W::from_origin(origin)?, input::read(input)?);
        Ok(work.map(move |output| encode(output?)).boxed())
    })
}

impl Operation {
    pub fn read<W, I, O, F>(
        name: &'static str,
        description: &'static str,
        handler: impl Fn(Ctx, W, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        W: Identity,
        I: DeserializeOwned + JsonSchema,
        O: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        Self::new::<W, I, O>(name, description, Handler::Direct(erase(handler, |output| Ok(to_json(&output)))))
    }

    /// The handler starts or steers a run, and so commits for itself, through the engine.
    pub fn of_a_run<W, I, O, F>(
        name: &'static str,
        description: &'static str,
        handler: impl Fn(Ctx, W, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        W: Identity,
        I: DeserializeOwned + JsonSchema,
        O: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        let policy = Policy::new(W::AUDIENCE, Effect::Run);
        Self { effect: Effect::Run, policy, ..Self::read(name, description, handler) }
    }

    /// The handler reads and returns its writes. It is called again if another writer gets in between.
    pub fn write<W, I, O, F>(
        name: &'static str,
        description: &'static str,
        handler: impl Fn(Ctx, W, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        W: Identity,
        I: DeserializeOwned + JsonSchema,
        O: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<Change<O>>> + Send + 'static,
    {
        let encode = |Change { output, commit }| {
            Ok(Change { output: serde_json::to_value(output).map_err(Error::internal)?, commit })
        };
        Self::new::<W, I, O>(name, description, Handler::Committed(erase(handler, encode)))
    }

    fn new<W: Identity, I: DeserializeOwned + JsonSchema, O: JsonSchema>(
        name: &'static str,
        description: &'static str,
        handler: Handler,
    ) -> Self {
        let effect = match handler {
            Handler::Direct(_) => Effect::Read,
            Handler::Committed(_) => Effect::Write,
        };
        Self {
            name,
            description,
            effect,
            policy: Policy::new(W::AUDIENCE, effect),
            routes: Vec::new(),
            is_action: false,
            is_mcp_tool: false,
            says_if_found: false,
            only_adds: false,
            is_agent_tool: false,
            reaches_a_provider: false,
            audit: None,
            keeps_receipts: effect == Effect::Write,
            deprecation: None,
            secrets: &[],
            needs_request_id: false,
            outcome: None,
            preload: None,
            validate: |given| input::read::<I>(given).map(drop),
            input_schema: I::json_schema,
            output_schema: O::json_schema,
            handler,
        }
    }

    pub fn route(mut self, route: Route) -> Self {
        self.routes.push(route);
        self
    }

    pub fn action(self) -> Self {
        Self { is_action: true, ..self }
    }

    pub fn mcp_tool(self) -> Self {
        Self { is_mcp_tool: true, ..self }
    }

    /// An action, and an MCP tool for people and agents alike.
    pub fn for_all_clients(self) -> Self {
        self.action().mcp_tool_for_agents_too()
    }

    /// Keeps an action out of MCP's list, which every model that connects has to read. It follows `for_all_clients`.
    pub fn seldom_used(self) -> Self {
        Self { is_mcp_tool: false, ..self }
    }

    pub fn additive(self) -> Self {
        Self { only_adds: true, ..self }
    }

    pub fn saying_if_found(self) -> Self {
        Self { says_if_found: true, ..self }
    }

    pub fn is_on_mcp(&self) -> bool {
        self.is_mcp_tool || self.is_action
    }

    pub fn agent_tool(self) -> Self {
        Self { is_agent_tool: true, ..self }
    }

    pub fn reaching_a_provider(self) -> Self {
        Self { reaches_a_provider: true, ..self }
    }

    /// Enters its calls in the workspace's action record, with these fields of its input and output and no others.
    pub fn audit(self, target: &'static str, fields: &'static [&'static str]) -> Self {
        Self { audit: Some(Audit { target, fields, is_in_action_record: true }), ..self }
    }

    /// The same, for everyday work, which only the caller's own activity shows.
    pub fn trace(self, target: &'static str, fields: &'static [&'static str]) -> Self {
        Self { audit: Some(Audit { target, fields, is_in_action_record: false }), ..self }
    }

    /// For an operation whose whole answer is secret, so that a replay would be of no use.
    pub fn without_receipts(self) -> Self {
        Self { keeps_receipts: false, ..self }
    }

    pub fn needing_a_request_id(self) -> Self {
        Self { needs_request_id: true, ..self }
    }

    pub fn reporting(self, outcome: Outcome) -> Self {
        Self { outcome: Some(outcome), ..self }
    }

    pub fn deprecated(self, deprecation: Deprecation) -> Self {
        Self { deprecation: Some(deprecation), ..self }
    }

    pub fn is_public(&self) -> bool {
        matches!(self.policy.audience, Audience::Anyone | Audience::AnyoneOrMember)
    }

    pub fn shown_once(self, fields: &'static [&'static str]) -> Self {
        Self { secrets: fields, ..self }
    }

    pub fn preload(self, preload: Preload) -> Self {
        Self { preload: Some(preload), ..self }
    }

    /// Its own routes, and then its action's.
    pub fn all_routes(&self) -> impl Iterator<Item = Route> {
        self.routes.iter().cloned().chain(self.action_route())
    }

    pub fn action_route(&self) -> Option<Route> {
        let method = if self.effect == Effect::Read { Method::Get } else { Method::Post };
        self.is_action.then(|| Route::action(method, self.name))
    }

    /// The input's schema, with the fields that the pipeline reads, and nothing left to look up.
    pub fn standalone_input_schema(&self) -> Map<String, Value> {
        let mut schema = Value::from(standalone(SchemaSettings::draft2020_12(), self.input_schema));
        schema["properties"] = schema.get("properties").cloned().unwrap_or(json!({}));
        if let Some(Confirmation { phrase, when }) = self.policy.confirmation {
            schema["properties"]["confirm"] =
                json!({"type": "string", "const": phrase, "description": when.unwrap_or("Always needed.")});
            if when.is_none() {
                require(&mut schema, "confirm");
            }
        }
        if self.effect != Effect::Read {
            let description = "A retry key: repeating the call with it has no second effect.";
            schema["properties"]["requestId"] = json!({"type": "string", "minLength": 1, "maxLength": pipeline::MAX_RETRY_KEY, "description": description});
        }
        if self.needs_request_id {
            schema["properties"]["requestId"]["format"] = "uuid".into();
            require(&mut schema, "requestId");
        }
        schema.as_object().cloned().unwrap_or_default()
    }

    pub fn standalone_output_schema(&self) -> Schema {
        standalone(SchemaSettings::draft2020_12().for_serialize(), self.output_schema)
    }
}

fn require(schema: &mut Value, field: &str) {
    schema["required"] = schema["required"].as_array().into_iter().flatten().cloned().chain([field.into()]).collect();
}

fn standalone(settings: SchemaSettings, schema: fn(&mut SchemaGenerator) -> Schema) -> Schema {
    schema(&mut settings.with(|settings| settings.inline_subschemas = true).into_generator())
}
