//! A server's approved resources and prompts. Reading or rendering one is a run, like any call of a tool.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use trama_shared::{
    Ctx, Error, Result,
    input::Line,
    operation::{Form, Method, Operation},
    principal::Caller,
};

use super::{
    approvals::CapabilityView, capability::CapabilityKind, catalogue::Draft, foreign::tool_name, route,
    servers::AServer,
};
use crate::{
    sessions::SessionName,
    tools::invocations::{Execute, Executed, execute},
};

pub fn operations() -> Vec<Operation> {
    let listing = |name, description, kind, path| {
        Operation::read(name, description, move |ctx, who, input| list(ctx, who, input, kind))
            .route(route(Method::Get, path))
            .not_for_guests()
    };
    let run = |operation: Operation, path| {
        let route = route(Method::Post, path).form(Form::Whole).or_pending();
        operation.route(route).not_for_guests().trace("run", &["serverId", "runId"])
    };
    let read = |ctx, who, Read { server_id, uri, session_id }| {
        fetch(ctx, who, (server_id, CapabilityKind::Resource, uri), None, session_id)
    };
    let render = |ctx, who, Render { server_id, name, arguments, session_id }| {
        fetch(ctx, who, (server_id, CapabilityKind::Prompt, name), arguments, session_id)
    };
    vec![
        listing(
            "list_mcp_resources",
            "A server's approved resources.",
            CapabilityKind::Resource,
            "servers/{serverId}/resources",
        ),
        listing(
            "list_mcp_prompts",
            "A server's approved prompts.",
            CapabilityKind::Prompt,
            "servers/{serverId}/prompts",
        ),
        run(
            Operation::of_a_run("read_mcp_resource", "Read an approved resource, as a run.", read),
            "servers/{serverId}/resources/read",
        ),
        run(
            Operation::of_a_run("render_mcp_prompt", "Render an approved prompt, as a run.", render),
            "servers/{serverId}/prompts/{name}/render",
        ),
    ]
}

async fn list(ctx: Ctx, who: Caller, input: AServer, kind: CapabilityKind) -> Result<Vec<CapabilityView>> {
    let mut draft = Draft::load(&ctx, who.workspace.id).await?;
    let (target, server) = draft.server(&ctx, &input.server_id)?;
    let approved =
        server.capabilities.drain(..).filter(|known| known.kind == kind && known.approval(ctx.now()).is_some());
    Ok(approved.map(|known| CapabilityView::of(&target, known, ctx.now())).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Read {
    server_id: Line<100>,
    uri: Line<2000>,
    session_id: Option<SessionName>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Render {
    server_id: Line<100>,
    name: Line<2000>,
    arguments: Option<Map<String, Value>>,
    session_id: Option<SessionName>,
}

async fn fetch(
    ctx: Ctx,
    who: Caller,
    (server, kind, name): (Line<100>, CapabilityKind, Line<2000>),
    params: Option<Map<String, Value>>,
    session_id: Option<SessionName>,
) -> Result<Executed> {
    let mut draft = Draft::load(&ctx, who.workspace.id).await?;
    if !draft.server(&ctx, &server)?.1.capabilities.iter().any(|known| known.kind == kind && known.name == *name) {
        return Err(Error::not_found("Capability").code("MCP_CAPABILITY_NOT_FOUND"));
    }
    let name = tool_name(&server.to_lowercase(), kind, &name).try_into().map_err(Error::invalid)?;
    execute(ctx, who, Execute { name, params, session_id }).await
}
