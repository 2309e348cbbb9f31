//! Operations as MCP tools. Everyday ones are listed, and the other actions are behind `run_action`.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use rmcp::model::{Tool, ToolAnnotations, object};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use trama_shared::{
    Ctx, Error, Kind, Result,
    http::response,
    input,
    operation::{Api, Call, Effect, Operation},
    principal::{Bearer, Notes, Proof},
};

const RUN_ACTION: &str = "run_action";

pub struct Tools {
    ctx: Ctx,
    /// Each is described on first use, to keep cold starts short.
    operations: Vec<(Arc<Operation>, OnceLock<Tool>)>,
    by_name: HashMap<&'static str, Arc<Operation>>,
}

pub struct Outcome {
    pub json: String,
    pub is_error: bool,
}

/// A larger output goes only as text, since a Lambda's response holds 6 MB.
pub const MOST_SENT_TWICE: usize = 1024 * 1024;

impl Outcome {
    /// A bad credential and a rate limit stay errors, since clients act on their HTTP status.
    pub fn of(result: Result<String>) -> Result<Self> {
        match result {
            Ok(json) => Ok(Self { json, is_error: false }),
            Err(error) if matches!(error.kind, Kind::Unauthorized | Kind::RateLimited) => Err(error),
            Err(error) => Ok(Self { json: response::envelope(Api::Workspace, &error).to_string(), is_error: true }),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RunAction {
    action: String,
    #[serde(default)]
    input: Map<String, Value>,
}

impl Tools {
    pub fn new(ctx: &Ctx, catalogue: &[Arc<Operation>]) -> Self {
        let operations = catalogue.iter().filter(|operation| operation.is_on_mcp());
        Self {
            ctx: ctx.clone(),
            by_name: operations.clone().map(|operation| (operation.name, operation.clone())).collect(),
            operations: operations.map(|operation| (operation.clone(), OnceLock::new())).collect(),
        }
    }

    fn find(&self, name: &str) -> Option<&Arc<Operation>> {
        self.by_name.get(name)
    }

    pub fn has(&self, name: &str) -> bool {
        name == RUN_ACTION || self.find(name).is_some()
    }

    pub fn offered_to(&self, who: &Bearer) -> Vec<Tool> {
        let allowed = self.operations.iter().filter(|(operation, _)| operation.authorize(who).is_ok());
        let is_host = self.ctx.settings.hosts_outsiders() || !self.ctx.settings.hosting.founders.is_empty();
        let (listed, rare): (Vec<_>, Vec<_>) =
            allowed.partition(|(operation, _)| operation.is_mcp_tool && (is_host || !operation.policy.is_for_founders));
        let listed = listed.into_iter().map(|(operation, tool)| tool.get_or_init(|| describe(operation)).clone());
        listed
            .chain([describe_run_action(&Vec::from_iter(rare.into_iter().map(|(operation, _)| &**operation)))])
            .collect()
    }

    pub async fn call(&self, name: &str, input: Map<String, Value>, proof: Proof, notes: Notes) -> Result<String> {
        let (operation, mut input) = match self.find(name) {
            Some(operation) => (operation, input),
            None => match self.read_run_action(input) {
                Ok(found) => found,
                Err(error) => return proof.verify(&self.ctx, Vec::new()).await.and(Err(error)),
            },
        };
        input.retain(|_, value| !value.is_null());
        let (client, retry_key) = (notes.client.or_else(|| Some("MCP".into())), notes.retry_key);
        match operation.call(&self.ctx, Call { proof: Some(proof), input, client, retry_key, deltas: None }).await {
            Err(error) if error.kind == Kind::NotFound && operation.says_if_found => Ok(r#"{"found":false}"#.into()),
            reply => Ok(reply?.with_receipt()),
        }
    }

    fn read_run_action(&self, mut arguments: Map<String, Value>) -> Result<(&Arc<Operation>, Map<String, Value>)> {
        arguments.retain(|_, value| !value.is_null());
        let RunAction { action, input } = input::read(&arguments.into())?;
        let unknown = || Error::invalid_field("action", "is not one of those that this tool's schema lists");
        Ok((self.find(action.trim()).ok_or_else(unknown)?, input))
    }
}

fn annotations(operations: &[&Operation]) -> ToolAnnotations {
    ToolAnnotations::new()
        .read_only(operations.iter().all(|operation| operation.effect == Effect::Read))
        .destructive(operations.iter().any(|operation| operation.effect != Effect::Read && !operation.only_adds))
}

fn describe(operation: &Operation) -> Tool {
    let description =
        [operation.description].into_iter().chain(operation.policy.condition).collect::<Vec<_>>().join(" ");
    Tool::new(operation.name, description, operation.standalone_input_schema())
        .with_annotations(annotations(&[operation]).open_world(false))
}

fn describe_run_action(actions: &[&Operation]) -> Tool {
    let description = "Call a less common command, such as one of administration. \
        First get its input's schema from `list_capabilities`, with `command` set to its name.";
    let names = Vec::from_iter(actions.iter().map(|operation| operation.name));
    let schema = json!({
        "type": "object",
        "properties": {"action": {"type": "string", "enum": names}, "input": {"type": "object"}},
        "required": ["action"],
    });
    Tool::new(RUN_ACTION, description, object(schema)).with_annotations(annotations(actions))
}
