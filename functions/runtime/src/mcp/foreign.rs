//! A server's capability as a tool of the run engine. A resource or a prompt is one too, though no model is offered it.

use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, GetPromptRequestParams, ReadResourceRequestParams},
};
use serde_json::{Map, Value, json};
use trama_shared::{
    Context, Error, Kind, Result,
    input::clip,
    secrets::tagged_hash,
    store::{retry, to_json},
    time::Time,
};

use super::{
    approvals::Trust,
    capability::{Approval, Capability, CapabilityKind, Standing},
    catalogue::Draft,
    connection::{Client, Target},
};
use crate::{documents::Schema, engine::calls::SideEffect};

/// The call was sent, and may have had its effect.
pub const INTERRUPTED: &str = "MCP_CALL_INTERRUPTED";
const NOT_APPROVED: &str = "MCP_CAPABILITY_NOT_APPROVED";

pub struct Foreign {
    pub name: String,
    pub server: String,
    pub capability: Capability,
    target: Target,
    approval: Option<Approval>,
}

pub fn tool_name(server: &str, kind: CapabilityKind, name: &str) -> String {
    match kind {
        CapabilityKind::Tool => format!("{server}.{name}"),
        CapabilityKind::Resource => format!("{server}:resource:{name}"),
        CapabilityKind::Prompt => format!("{server}:prompt:{name}"),
    }
}

const STABLE_PREFIX: &str = "mcp.";

pub(super) fn stable_id(name: &str) -> String {
    format!("{STABLE_PREFIX}{name}")
}

/// Of a tool that may have been named by its stable id.
pub fn plain_name(name: &str) -> &str {
    name.strip_prefix(STABLE_PREFIX).unwrap_or(name)
}

impl Foreign {
    pub(super) fn new(target: Target, capability: Capability, now: Time) -> Self {
        let (name, approval) =
            (tool_name(&target.id, capability.kind, &capability.name), capability.approval(now).cloned());
        Self { name, server: target.id.clone(), capability, target, approval }
    }

    pub fn stable_id(&self) -> String {
        stable_id(&self.name)
    }

    pub fn description(&self) -> &str {
        self.capability.descriptor["description"]
            .as_str()
            .filter(|text| !text.trim().is_empty())
            .unwrap_or(&self.capability.name)
    }

    pub fn input_schema(&self) -> Value {
        self.capability.descriptor.get("inputSchema").cloned().unwrap_or(json!({"type": "object"}))
    }

    pub fn level(&self) -> SideEffect {
        self.approval.as_ref().map_or(SideEffect::Irreversible, |approval| approval.level)
    }

    /// Trama cannot check them, so it asks a person to, at each call.
    pub fn restrictions(&self) -> Option<String> {
        let all = &self.approval.as_ref()?.restrictions;
        (!all.is_empty()).then(|| format!("An admin has restricted this: {}", all.join("; ")))
    }

    pub fn is_listed(&self) -> bool {
        self.capability.kind == CapabilityKind::Tool && self.approval.is_some() && self.target.is_wanted
    }

    pub fn check_usable(&self) -> Result<()> {
        let problem = match &self.capability.standing {
            _ if !self.target.is_wanted => "is of a server that is disconnected",
            _ if self.approval.is_some() => return Ok(()),
            Standing::New => "has not been approved by an admin",
            Standing::Approved(_) => "was approved only until a time that has passed",
            Standing::Changed => "has changed, and an admin must approve it again",
            Standing::Removed => "is no longer on its server",
            Standing::Quarantined { .. } => "is in quarantine",
        };
        Err(self.refusal(problem))
    }

    fn refusal(&self, problem: &str) -> Error {
        Error::invalid(format!("{} {problem}", self.name)).code(NOT_APPROVED)
    }

    /// A schema that is too much for Trama to check is left to its server.
    pub fn validate(&self, input: &Value) -> Result<()> {
        let Ok(schema) = Schema::compile(&self.input_schema()) else { return Ok(()) };
        schema.violation(input)?.map_or(Ok(()), |violation| Err(Error::invalid(violation)))
    }

    /// It asks the server what it has first, on the same connection, and calls only the revision that was ruled on.
    pub async fn call(&self, ctx: &Context, revision: &str, input: Map<String, Value>) -> Result<String> {
        let (target, kinds) = (&self.target, [self.capability.kind]);
        let trouble = |problem| Error::new(Kind::Upstream, format!("The MCP server {} {problem}", target.id));
        let client = target.connect(ctx).await?.map_err(trouble)?;
        let survey = target.list(ctx, &client, &kinds).await.map_err(trouble)?;
        let offers = survey
            .offers
            .iter()
            .map(|(kind, descriptor)| Capability::offered(*kind, descriptor.clone(), &survey.provenance, ctx.now()));
        let hashes = Vec::from_iter(offers.filter(|offer| offer.is(&self.capability)).map(|offer| offer.hash));
        if hashes.len() > 1 {
            return Err(self.refusal("is listed more than once by its server, so it was not called"));
        }
        if hashes != [revision] {
            let note = || async {
                let mut draft = Draft::load(ctx, target.workspace).await?;
                draft.server(ctx, &target.id)?.1.absorb(survey.clone(), &kinds, ctx.now());
                ctx.store.commit(draft.writes()).await
            };
            return retry(note).await.and(Err(self.refusal("has changed since it was approved, so it was not called")));
        }
        let output = self.send(&client, input).await.map_err(|error| match error {
            ServiceError::McpError(_) => Error::invalid(trouble(target.problem(&error)).message),
            _ => trouble(target.problem(&error)).code(INTERRUPTED),
        })?;
        if output["isError"] == true {
            let texts = output["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
            return Err(Error::invalid(format!(
                "{} failed: {}",
                self.name,
                clip(&target.without_secrets(&Vec::from_iter(texts).join("\n")), 2000)
            )));
        }
        Ok(to_json(&target.json_without_secrets(output)))
    }

    async fn send(&self, client: &Client, input: Map<String, Value>) -> Result<Value, ServiceError> {
        let name = self.capability.name.clone();
        let mut output = match self.capability.kind {
            CapabilityKind::Tool => {
                let result = client.call_tool(CallToolRequestParams::new(name).with_arguments(input)).await?;
                return Ok(
                    json!({"content": result.content, "structuredContent": result.structured_content, "isError": result.is_error == Some(true)}),
                );
            }
            CapabilityKind::Resource => {
                json!({"contents": client.read_resource(ReadResourceRequestParams::new(name)).await?.contents})
            }
            CapabilityKind::Prompt => {
                let result = client.get_prompt(GetPromptRequestParams::new(name).with_arguments(input)).await?;
                json!({"description": result.description, "messages": result.messages})
            }
        };
        output["metadata"] = json!({
            "provenance": {"serverId": self.server, "capabilityId": self.capability.name, "capabilityHash": self.capability.hash},
            "trust": Trust::of(&self.target, self.approval.as_ref()),
            "contentHash": tagged_hash(&output),
            "sizeBytes": to_json(&output).len(),
        });
        Ok(output)
    }
}
