//! The tools as the runtime API describes them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use trama_shared::{
    Ctx, Error, Kind, Result,
    input::{Line, Nothing},
    operation::{Method, Operation, Route},
    principal::Caller,
};

use super::{
    Source, Tool,
    policy::{Approval, Policies, PolicyView},
};
use crate::{
    engine::calls::SideEffect,
    fsm::{HumanPolicy, OnTimeout, RetryPolicy, TimeoutPolicy},
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_tools", "The tools that the caller's runs can use.", list)
            .route(Route::runtime(Method::Get, "/api/v1/tools"))
            .not_for_guests(),
        Operation::read("get_tool", "One tool, with its side effects and its policy.", get)
            .route(Route::runtime(Method::Get, "/api/v1/tools/{id}").code(Kind::NotFound, "TOOL_NOT_FOUND"))
            .not_for_guests(),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolDescriptor {
    id: String,
    name: String,
    description: String,
    #[schemars(with = "Value")]
    input_schema: Arc<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<Value>,
    source: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_ref: Option<SourceRef>,
    revision: String,
    /// The worst that a call can do.
    side_effect_level: SideEffect,
    permission_scope: Value,
    /// Whether the workspace's policy forbids it.
    denied: bool,
    /// As `set_tool_policy` last had it.
    policy: PolicyView,
    timeout_policy: TimeoutPolicy,
    retry_policy: RetryPolicy,
    human_approval_policy: HumanPolicy,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceRef {
    pub server_id: String,
    capability_id: String,
}

fn describe(ctx: &Ctx, tool: &Tool, policies: &Policies) -> ToolDescriptor {
    let (policy, nature, (schema, revision)) = (policies.of(tool), tool.nature(ctx, None), tool.definition().clone());
    let (gate, max_attempts) = (policy.gate(tool, nature), policy.max_attempts(tool, nature));
    let on_timeout = match (nature.is_repeatable, max_attempts) {
        (false, _) => OnTimeout::HumanReview,
        (_, 1) => OnTimeout::Fail,
        _ => OnTimeout::Retry,
    };
    ToolDescriptor {
        id: tool.foreign().map_or_else(|| tool.name().into(), |foreign| foreign.stable_id()),
        name: tool.name().into(),
        description: tool.description().into(),
        input_schema: schema,
        output_schema: None,
        source: if tool.foreign().is_some() { "mcp" } else { "local" },
        source_ref: tool.foreign().map(|foreign| SourceRef {
            server_id: foreign.server.clone(),
            capability_id: foreign.capability.name.clone(),
        }),
        revision,
        side_effect_level: nature.level,
        permission_scope: match &tool.source {
            Source::Own(operation) if !operation.is_public() => json!([operation.policy.scope]),
            _ => json!([]),
        },
        denied: policy.approval == Approval::Denied,
        policy: policy.view(),
        timeout_policy: TimeoutPolicy { timeout_ms: policy.timeout_millis(ctx, tool), on_timeout },
        retry_policy: RetryPolicy { max_attempts },
        human_approval_policy: HumanPolicy {
            required: gate.is_some(),
            approver_role: gate.as_ref().filter(|gate| gate.needs_admin).map(|_| "admin".into()),
            reason: gate.map(|gate| gate.reason),
            timeout_policy: None,
        },
    }
}

async fn policies(ctx: &Ctx, who: &Caller) -> Result<Policies> {
    Ok(ctx.store.get(Policies::key(who.workspace.id)).await?.map(|row| row.data).unwrap_or_default())
}

pub async fn list(ctx: Ctx, who: Caller, _: Nothing) -> Result<Vec<ToolDescriptor>> {
    let (policies, tools) = futures::try_join!(policies(&ctx, &who), crate::toolbox().of(&ctx, &who))?;
    Ok(tools.enabled(&ctx).map(|tool| describe(&ctx, tool, &policies)).collect())
}

#[derive(Deserialize, JsonSchema)]
struct ATool {
    id: Line<200>,
}

async fn get(ctx: Ctx, who: Caller, input: ATool) -> Result<ToolDescriptor> {
    let tools = crate::toolbox().of(&ctx, &who).await?;
    let tool = tools.find(&ctx, &input.id).map_err(|error| Error::new(Kind::NotFound, error.message))?;
    Ok(ToolDescriptor {
        output_schema: match &tool.source {
            Source::Own(operation) => Some(operation.standalone_output_schema().into()),
            Source::Foreign(foreign) => foreign.capability.descriptor.get("outputSchema").cloned(),
        },
        ..describe(&ctx, tool, &policies(&ctx, &who).await?)
    })
}
