//! The one registry of tools. Trama's own are operations, called through the same pipeline as any request, with the
//! rights of the run's user.

mod builtin;
mod call;
pub mod catalogue;
pub mod invocations;
mod judge;
pub mod policy;
mod tool;

use std::sync::Arc;

use trama_shared::{
    Context, Error, Result,
    ids::WorkspaceId,
    operation::{Operation, Preload},
    principal::{Bearer, Principal},
    store::Row,
};

use crate::{coding, hosted, mcp::Catalogue, model::ToolDefinition};
use tool::{Nature, Reach, Source, Tool};

pub fn operations() -> Vec<Operation> {
    [catalogue::operations(), invocations::operations(), vec![policy::operation()]].into_iter().flatten().collect()
}

#[derive(Clone)]
pub struct Toolbox {
    own: Arc<[Tool]>,
    /// What one workspace's MCP servers have, usable or not.
    foreign: Arc<[Tool]>,
}

impl Toolbox {
    /// What [`Self::of`] reads.
    pub const OF_WORKSPACE: Preload = |proof, _| vec![Catalogue::key(proof.workspace).address];

    /// Keeps those operations that are declared as agents' tools, and adds the built-in tools.
    pub(crate) fn new(operations: Vec<Arc<Operation>>) -> Self {
        let of_workspace = operations.into_iter().filter(|operation| operation.is_agent_tool);
        let own = of_workspace.map(|operation| Tool::new(operation, Reach::Workspace)).chain(builtin::tools());
        let in_sandbox = coding::tools::operations().map(|operation| Tool {
            is_enabled: |ctx| crate::sandbox::driver(ctx).is_ok(),
            ..Tool::new(operation, Reach::Sandbox)
        });
        Self { own: own.chain(in_sandbox).collect(), foreign: Arc::default() }
    }

    fn with(&self, ctx: &Context, workspace: WorkspaceId, catalogue: Option<Row<Catalogue>>) -> Self {
        let all = catalogue.into_iter().flat_map(|catalogue| catalogue.data.into_foreign(ctx, workspace));
        Self {
            own: self.own.clone(),
            foreign: all.map(|foreign| Tool::of(Source::Foreign(foreign.into()), Reach::Outside)).collect(),
        }
    }

    /// With the tools of the caller's workspace's MCP servers.
    pub async fn of(&self, ctx: &Context, who: &Principal) -> Result<Self> {
        Ok(self.with(ctx, who.workspace.id, who.get(ctx, Catalogue::key(who.workspace.id)).await?))
    }

    fn owns_all<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> bool {
        names.into_iter().all(|name| self.own.iter().any(|tool| tool.name() == name))
    }

    /// The same, but it reads the store only if one of `names` needs it.
    pub(crate) async fn covering(&self, ctx: &Context, workspace: WorkspaceId, names: &[String]) -> Result<Self> {
        let catalogue = if self.owns_all(names) { None } else { ctx.store.get(Catalogue::key(workspace)).await? };
        Ok(self.with(ctx, workspace, catalogue))
    }

    /// Those that are listed, and that a model can be offered.
    fn enabled<'a>(&'a self, ctx: &'a Context) -> impl Iterator<Item = &'a Tool> {
        let foreign = self.foreign.iter().filter(|tool| tool.foreign().is_some_and(|foreign| foreign.is_listed()));
        self.own.iter().filter(|tool| (tool.is_enabled)(ctx)).chain(foreign)
    }

    fn find<'a>(&'a self, ctx: &'a Context, name: &str) -> Result<&'a Tool> {
        let unknown = || {
            let names = Vec::from_iter(self.enabled(ctx).take(100).map(Tool::name)).join(", ");
            Error::invalid(format!("There is no tool named {name}. There are: {names}")).code("TOOL_NOT_FOUND")
        };
        let mut all = self.own.iter().filter(|tool| (tool.is_enabled)(ctx)).chain(&*self.foreign);
        let tool = all.find(|tool| tool.answers_to(name)).ok_or_else(unknown)?;
        tool.foreign().map_or(Ok(()), |foreign| foreign.check_usable()).map(|()| tool)
    }

    /// Refuses a tool that does not exist, or that the caller could not use themselves.
    pub(crate) async fn check(&self, ctx: &Context, who: &Bearer, names: &[String]) -> Result<()> {
        let tools = self.covering(ctx, who.proof.workspace, names).await?;
        names.iter().try_for_each(|name| tools.find(ctx, name)?.authorize(who))
    }

    /// Refuses a name that is no usable tool's.
    pub(crate) fn check_names(&self, ctx: &Context, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| self.find(ctx, name).map(drop))
    }

    /// The workspace's own, but for posting and delegating, since its answer is its one message; and the sandbox's.
    pub(crate) fn usual_for_agents(&self) -> Vec<String> {
        let of_workspace = self.own.iter().filter(|tool| tool.reach == Reach::Workspace).map(Tool::name);
        of_workspace
            .filter(|name| !["post_message", hosted::DELEGATE].contains(name))
            .chain(coding::tools::USUAL)
            .map(Into::into)
            .collect()
    }

    /// Takes away those that a run which is shut in its room could not call.
    pub(crate) fn keep_to_the_room(&self, names: &mut Vec<String>) {
        names.retain(|name| self.own.iter().any(|tool| tool.name() == name && tool.stays_in_the_room()));
    }

    /// The names of all that the caller could use themselves, up to as many as every provider takes.
    pub fn allowed(&self, ctx: &Context, who: &Bearer) -> Vec<String> {
        self.enabled(ctx).filter(|tool| tool.authorize(who).is_ok()).take(128).map(|tool| tool.name().into()).collect()
    }

    pub(crate) fn permits(&self, ctx: &Context, who: &Bearer, name: &str) -> bool {
        self.enabled(ctx).any(|tool| tool.answers_to(name) && tool.authorize(who).is_ok())
    }

    pub(crate) fn definitions<'a>(&'a self, ctx: &'a Context, names: &[String]) -> Vec<ToolDefinition<'a>> {
        let define = |tool: &'a Tool| ToolDefinition {
            name: tool.name(),
            description: tool.description(),
            parameters: &tool.definition().0,
        };
        self.enabled(ctx).filter(|tool| names.iter().any(|name| tool.answers_to(name))).map(define).collect()
    }
}
