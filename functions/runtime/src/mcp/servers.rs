//! Adding, listing, connecting and removing servers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Kind, Result,
    input::{Line, Nothing},
    operation::{Change, Done, Method, Operation, Route},
    principal::Caller,
    settings::McpServer,
    time::Time,
};

use super::{
    capability::{CapabilityKind, Standing},
    catalogue::{Added, Catalogue, Draft, Server, configured},
    connection::Target,
    route,
};
use crate::tools::catalogue::{self as tools, ToolDescriptor};

const MAX_ADDED: usize = 20;

pub fn operations() -> Vec<Operation> {
    let older = |method, rest: &str| {
        Route::runtime(method, &format!("/api/v1/tools/mcp/{rest}")).code(Kind::NotFound, "SERVER_NOT_FOUND")
    };
    let both = |operation: Operation, method, rest| operation.route(route(method, rest)).route(older(method, rest));
    let reads = [
        both(Operation::read("list_mcp_servers", "The workspace's MCP servers.", list), Method::Get, "servers"),
        Operation::read("get_mcp_server_health", "Ask a connected server whether it answers.", health)
            .route(older(Method::Get, "servers/{serverId}/health")),
        Operation::read("list_mcp_tools", "The approved tools of each connected server.", list_tools)
            .route(older(Method::Get, "tools")),
    ];
    let changes = [
        Operation::write(
            "add_mcp_server",
            "Add a remote MCP server and connect to it, or give one a new address or token.",
            add,
        )
        .action(),
        Operation::write("remove_mcp_server", "Remove a server that an admin added, with its approvals.", remove)
            .action(),
        both(
            Operation::write("connect_mcp_server", "Connect to a server, and see what it has.", connect),
            Method::Post,
            "servers/{serverId}/connect",
        ),
        both(
            Operation::write("disconnect_mcp_server", "Stop using a server. Its approvals stay.", disconnect),
            Method::Post,
            "servers/{serverId}/disconnect",
        ),
    ];
    let changes = changes.map(|operation| operation.for_admins().audit("mcp_server", &["serverId"]));
    reads.map(Operation::not_for_guests).into_iter().chain(changes).collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AServer {
    pub server_id: Line<100>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "McpServer")]
struct ServerView {
    id: String,
    server_id: String,
    name: String,
    /// `connected`, `disconnected` or `error`.
    status: &'static str,
    healthy: bool,
    error: Option<String>,
    /// Approved or not.
    tool_count: usize,
    /// `operator` or `admin`.
    added_by: &'static str,
    checked_at: Option<Time>,
}

impl ServerView {
    fn of(target: Target, server: &Server) -> Self {
        let error = server.problem.as_ref().filter(|_| target.is_wanted).map(|problem| format!("It {problem}"));
        let tools = server
            .capabilities
            .iter()
            .filter(|known| known.kind == CapabilityKind::Tool && !matches!(known.standing, Standing::Removed));
        Self {
            id: target.id.clone(),
            server_id: target.id,
            name: target.name,
            status: match (target.is_wanted, &error) {
                (false, _) => "disconnected",
                (_, Some(_)) => "error",
                _ => "connected",
            },
            healthy: target.is_wanted && error.is_none(),
            error,
            tool_count: tools.count(),
            added_by: if target.is_operators { "operator" } else { "admin" },
            checked_at: server.surveyed_at,
        }
    }
}

async fn list(ctx: Ctx, who: Caller, _: Nothing) -> Result<Vec<ServerView>> {
    Ok(Catalogue::fresh(&ctx, who.workspace.id, None)
        .await?
        .into_iter()
        .map(|(target, server)| ServerView::of(target, &server))
        .collect())
}

async fn health(ctx: Ctx, who: Caller, AServer { server_id }: AServer) -> Result<ServerView> {
    let mut all = Catalogue::fresh(&ctx, who.workspace.id, Some(&server_id)).await?.into_iter();
    let (target, server) = all
        .find(|(target, _)| server_id.eq_ignore_ascii_case(&target.id))
        .ok_or_else(|| Error::not_found("MCP server"))?;
    Ok(ServerView::of(target, &server))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ToolsOfServer {
    server_id: String,
    server_name: String,
    tools: Vec<ToolDescriptor>,
}

async fn list_tools(ctx: Ctx, who: Caller, nothing: Nothing) -> Result<Vec<ToolsOfServer>> {
    let servers =
        Catalogue::fresh(&ctx, who.workspace.id, None).await?.into_iter().filter(|(target, _)| target.is_wanted);
    let mut all = tools::list(ctx, who, nothing).await?;
    let group = |(Target { id, name, .. }, _)| {
        let tools =
            all.extract_if(.., |tool| tool.source_ref.as_ref().is_some_and(|source| source.server_id == id)).collect();
        ToolsOfServer { server_id: id, server_name: name, tools }
    };
    Ok(servers.map(group).collect())
}

/// A server that does not answer is left as it was. A local one is started afresh.
async fn switch(ctx: &Ctx, mut draft: Draft, id: &str, is_wanted: bool) -> Result<Change<ServerView>> {
    let (target, server) = draft.server(ctx, id)?;
    server.is_wanted = Some(is_wanted);
    target.hang_up();
    if is_wanted {
        let failed = |problem| Error::conflict(format!("The MCP server {id} {problem}")).code("MCP_CONNECTION_FAILED");
        server.record(Ok(target.survey(ctx).await?.map_err(failed)?), ctx.now());
    }
    Ok(Change { output: ServerView::of(Target { is_wanted, ..target }, server), commit: Commit::of(draft.writes()) })
}

async fn connect(ctx: Ctx, who: Caller, input: AServer) -> Result<Change<ServerView>> {
    switch(&ctx, Draft::load(&ctx, who.workspace.id).await?, &input.server_id, true).await
}

async fn disconnect(ctx: Ctx, who: Caller, input: AServer) -> Result<Change<ServerView>> {
    switch(&ctx, Draft::load(&ctx, who.workspace.id).await?, &input.server_id, false).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Add {
    /// Its tools are named `<serverId>.<name>`.
    #[serde(alias = "id")]
    server_id: Line<100>,
    name: Option<Line<80>>,
    /// The URL of a server that speaks streamable HTTP. It is stored encrypted, and never shown again.
    endpoint: Line<2000>,
    /// Sent as a bearer token. It is kept in the same way.
    token: Option<Line<8000>>,
}

async fn add(ctx: Ctx, who: Caller, input: Add) -> Result<Change<ServerView>> {
    let (workspace, id) = (who.workspace.id, input.server_id.to_lowercase());
    McpServer::check_id(&id).map_err(|problem| Error::invalid_field("serverId", problem))?;
    let endpoint = ctx.settings.guard.check("endpoint", &input.endpoint)?;
    let token = input.token.as_deref().map(|token| token.trim_start_matches("Bearer "));
    if token.is_some_and(|token| !token.is_ascii()) {
        return Err(Error::invalid_field("token", "must be in ASCII, as a header is"));
    }
    if configured(&ctx, workspace).any(|own| own.id == id) {
        return Err(Error::conflict("The operator has a server with that id"));
    }
    let (mut draft, name) = (Draft::load(&ctx, workspace).await?, input.name.map_or_else(|| id.clone(), Into::into));
    draft.catalogue.0.entry(id.clone()).or_default().added =
        Some(Added::new(&ctx, workspace, name, endpoint.as_str(), token)?);
    if draft.catalogue.0.values().filter(|server| server.added.is_some()).count() > MAX_ADDED {
        return Err(Error::conflict(format!("A workspace can add {MAX_ADDED} servers; remove one first")));
    }
    switch(&ctx, draft, &id, true).await
}

async fn remove(ctx: Ctx, who: Caller, input: AServer) -> Result<Change<Done>> {
    let mut draft = Draft::load(&ctx, who.workspace.id).await?;
    if draft.server(&ctx, &input.server_id)?.0.is_operators {
        return Err(Error::conflict("That server is the operator's; disconnect it instead"));
    }
    draft.catalogue.0.remove(&input.server_id.to_lowercase());
    Ok(Change::done(Commit::of(draft.writes())))
}
