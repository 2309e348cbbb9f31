//! A capability, declared once. REST routes, actions, MCP tools, agents' tools and OpenAPI all derive from
//! the declaration, and all calls go through one pipeline.

pub mod audit;
mod pipeline;
mod receipt;
mod route;

use futures::{FutureExt, future::BoxFuture};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

pub use pipeline::{Call, Reply};
pub use receipt::Receipt;
pub use route::{Api, Method, Route};

use crate::{
    Commit, Ctx, Error, Result, input,
    principal::{Caller, Proof, missing_token},
    records::{credentials::Scope, workspace::Role},
    store::{Address, to_json},
};

/// What a mutating handler returns: its answer, and the writes for the pipeline to commit.
pub struct Change<T> {
    pub output: T,
    pub commit: Commit,
}

/// The output of a mutation that has nothing to add to `ok`.
#[derive(Serialize, JsonSchema)]
pub struct Done {}

/// The caller of an operation that needs no credential.
pub struct Anyone;

/// Who a handler's signature says that it serves.
pub trait Identity: Sized {
    const IS_PUBLIC: bool;

    fn from_caller(caller: Option<Caller>) -> Result<Self>;
}

impl Identity for Caller {
    const IS_PUBLIC: bool = false;

    fn from_caller(caller: Option<Caller>) -> Result<Self> {
        caller.ok_or_else(missing_token)
    }
}

impl Identity for Anyone {
    const IS_PUBLIC: bool = true;

    fn from_caller(_: Option<Caller>) -> Result<Self> {
        Ok(Anyone)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// Returns its writes, which commit with a receipt.
    Write,
    /// Starts a run, which commits step by step and is its own receipt.
    Run,
}

type Erased<O> = Box<dyn Fn(Ctx, Option<Caller>, &Value) -> Result<BoxFuture<'static, Result<O>>> + Send + Sync>;

enum Handler {
    Direct(Erased<String>),
    Committed(Erased<Change<Value>>),
}

/// Names items that a handler will need, so that they are read in one round with the credential.
pub type Preload = fn(&Proof, &Value) -> Vec<Address>;

pub struct Operation {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    pub is_public: bool,
    pub role: Role,
    pub scope: Scope,
    pub routes: Vec<Route>,
    /// Whether it is served at `/api/v1/actions/<name>`.
    pub is_action: bool,
    pub is_mcp_tool: bool,
    /// Whether a model may call it.
    pub is_agent_tool: bool,
    /// The fields of its input or output that the action record keeps. With none, no record is made.
    pub audited: &'static [&'static str],
    /// Output fields that only the first response carries.
    pub secrets: &'static [&'static str],
    preload: Option<Preload>,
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
    Box::new(move |ctx, caller, input| {
        let work = handler(ctx, W::from_caller(caller)?, input::read(input)?);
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

    fn new<W: Identity, I: JsonSchema, O: JsonSchema>(
        name: &'static str,
        description: &'static str,
        handler: Handler,
    ) -> Self {
        let (effect, scope) = match handler {
            Handler::Direct(_) => (Effect::Read, Scope::Read),
            Handler::Committed(_) => (Effect::Write, Scope::Write),
        };
        Self {
            name,
            description,
            effect,
            is_public: W::IS_PUBLIC,
            role: Role::Guest,
            scope,
            routes: Vec::new(),
            is_action: false,
            is_mcp_tool: false,
            is_agent_tool: false,
            audited: &[],
            secrets: &[],
            preload: None,
            input_schema: I::json_schema,
            output_schema: O::json_schema,
            handler,
        }
    }

    /// Marks a handler that commits for itself, through the run engine.
    pub fn starting_a_run(self) -> Self {
        Self { effect: Effect::Run, scope: Scope::Write, ..self }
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

    pub fn agent_tool(self) -> Self {
        Self { is_agent_tool: true, ..self }
    }

    pub fn not_for_guests(self) -> Self {
        Self { role: Role::Member, ..self }
    }

    /// Needs both an admin's role and the admin scope.
    pub fn for_admins(self) -> Self {
        Self { role: Role::Admin, scope: Scope::Admin, ..self }
    }

    pub fn audit(self, fields: &'static [&'static str]) -> Self {
        Self { audited: fields, ..self }
    }

    pub fn shown_once(self, fields: &'static [&'static str]) -> Self {
        Self { secrets: fields, ..self }
    }

    pub fn preload(self, preload: Preload) -> Self {
        Self { preload: Some(preload), ..self }
    }

    pub fn action_route(&self) -> Option<Route> {
        let method = if self.effect == Effect::Read { Method::Get } else { Method::Post };
        self.is_action.then(|| Route::action(method, self.name))
    }

    /// The input's schema with nothing left to look up, as tool definitions need it.
    pub fn standalone_input_schema(&self) -> Map<String, Value> {
        let mut generator =
            SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator();
        let mut schema = (self.input_schema)(&mut generator).as_object().cloned().unwrap_or_default();
        schema.entry("properties").or_insert_with(|| Map::new().into());
        schema
    }
}
