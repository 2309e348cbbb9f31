//! A doc's earlier versions. All are kept until the doc is deleted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{DocId, MemberId, WorkspaceId},
    input::{ListCursor, ListLimit, Whole},
    operation::{Method, Operation, Route},
    principal::Caller,
    store::{Key, More, Partition, Write},
    time::Time,
};

use super::{DOC_PATH, Doc, DocKind};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_doc_revisions", "Who changed a doc and when, newest first.", list)
            .route(Route::workspace(Method::Get, &format!("{DOC_PATH}/revisions")))
            .for_all_clients()
            .seldom_used(),
        Operation::read("get_doc_revision", "A doc as it was at one revision.", get)
            .route(Route::workspace(Method::Get, &format!("{DOC_PATH}/revisions/{{revision}}")))
            .for_all_clients()
            .seldom_used(),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    revision: u64,
    title: String,
    /// Of its text, in bytes.
    size: usize,
    updated_by: MemberId,
    updated_at: Time,
}

impl Revision {
    pub fn of(workspace: WorkspaceId, doc: DocId) -> Partition<Revision> {
        Partition::new(format!("doc-revisions#{workspace}#{doc}"))
    }

    fn key(workspace: WorkspaceId, doc: DocId, revision: u64) -> Key<Revision> {
        Self::of(workspace, doc).key(format_args!("{revision:012}"))
    }

    pub fn record(workspace: WorkspaceId, doc: &Doc, body: &str) -> Write {
        let Doc { id, revision, updated_by, updated_at, .. } = *doc;
        let record = Revision { revision, title: doc.title.clone(), size: body.len(), updated_by, updated_at };
        Write::create(Self::key(workspace, id, revision), &record)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct List {
    doc_id: DocId,
    #[serde(default)]
    limit: ListLimit,
    cursor: Option<ListCursor>,
}

#[derive(Serialize, JsonSchema)]
struct Revisions {
    revisions: Vec<Revision>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, List { doc_id, limit, cursor }: List) -> Result<Revisions> {
    let doc = Doc::find(&ctx, &who, doc_id, DocKind::Doc).await?;
    let range = limit.descending(cursor);
    let (revisions, more) = ctx.store.list(&Revision::of(who.workspace.id, doc.id), range).await?.split();
    Ok(Revisions { revisions, more })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Get {
    doc_id: DocId,
    revision: Whole,
}

#[derive(Serialize, JsonSchema)]
struct WholeRevision {
    #[serde(flatten)]
    revision: Revision,
    body: String,
}

async fn get(ctx: Ctx, who: Caller, Get { doc_id, revision: Whole(number) }: Get) -> Result<WholeRevision> {
    let (workspace, doc) = (who.workspace.id, Doc::find(&ctx, &who, doc_id, DocKind::Doc).await?.data);
    let revision = ctx.store.get(Revision::key(workspace, doc.id, number)).await?;
    let revision = revision.ok_or_else(|| Error::not_found("Revision"))?.data;
    Ok(WholeRevision { revision, body: Doc { revision: number, ..doc }.body(&ctx.store, workspace).await? })
}
