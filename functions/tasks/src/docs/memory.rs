//! Workspace memory: the one doc that every agent is shown. It is an ordinary doc with a fixed id.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Result,
    ids::{self, DocId, WorkspaceId},
    input::Nothing,
    operation::{Change, Operation},
    principal::Caller,
    store::Store,
    time::Time,
};

use super::{Body, Doc, DocKind, WholeDoc, deletion, write};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("get_workspace_memory", "What the team wants every agent to know.", get)
            .for_all_clients()
            .agent_tool(),
        Operation::write("set_workspace_memory", "Replace the doc that every agent is shown, or begin it.", set)
            .action()
            .audit("doc", &["id", "revision"]),
    ]
}

fn id() -> DocId {
    DocId(ids::derived(&"workspace memory"))
}

async fn load(store: &Store, workspace: WorkspaceId) -> Result<Option<WholeDoc>> {
    let Some(doc) = store.get(Doc::key(workspace, id())).await? else { return Ok(None) };
    Ok(Some(WholeDoc { body: doc.body(store, workspace).await?, doc: doc.data }))
}

/// Its text, unless that is blank. It checks no access.
pub async fn memory(store: &Store, workspace: WorkspaceId) -> Result<Option<String>> {
    Ok(load(store, workspace).await?.map(|whole| whole.body).filter(|body| !body.trim().is_empty()))
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Memory {
    /// Null until it is begun, and for a token that is bound to one room.
    memory: Option<String>,
    doc_id: Option<DocId>,
    updated_at: Option<Time>,
}

async fn get(ctx: Ctx, who: Caller, _: Nothing) -> Result<Memory> {
    let found = load(&ctx.store, who.workspace.id).await?.filter(|_| !who.is_shut_in());
    let shown =
        |WholeDoc { doc, body }| Memory { memory: Some(body), doc_id: Some(doc.id), updated_at: Some(doc.updated_at) };
    Ok(found.map(shown).unwrap_or_default())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Set {
    #[serde(alias = "memory")]
    body: Body,
    expected_updated_at: Option<Time>,
}

async fn set(ctx: Ctx, who: Caller, input: Set) -> Result<Change<WholeDoc>> {
    let old = ctx.store.get(Doc::key(who.workspace.id, id())).await?;
    let doc = match &old {
        Some(old) => {
            write::check_unchanged(&ctx, &who, old, input.expected_updated_at).await?;
            old.changed_by(who.member.id, ctx.now())
        }
        None => {
            deletion::check_not_under_way(&ctx.store, who.workspace.id, id()).await?;
            Doc::new(id(), DocKind::Doc, "Workspace memory".into(), who.member.id, ctx.now())
        }
    };
    write::revise(&ctx, &who, old.as_ref(), doc, input.body.0).await
}
