//! Reading, listing and searching docs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{DocId, Uuid, WorkspaceId},
    input::{Flag, Limit, ListCursor},
    operation::{Method, Operation, Route},
    principal::{Caller, Principal},
    search::{Corpus, Hit, Loaded, Query, QueryText},
    store::{More, Store},
};

use super::{ADoc, DOC_PATH, Doc, DocKind, PATH, WholeDoc};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_docs", "Docs without their text, last changed first; or with `q`, a search.", list)
            // The runtime API has its index of routes at this path.
            .route(Route::workspace(Method::Get, PATH).sending_visitors_to("/docs"))
            .for_all_clients()
            .agent_tool(),
        Operation::read("get_doc", "A doc with its Markdown, and the `updated_at` that guards an update.", get)
            .route(Route::workspace(Method::Get, DOC_PATH))
            .for_all_clients()
            .agent_tool(),
        Operation::read("list_doc_folders", "Folders, last renamed first.", list_folders)
            .for_all_clients()
            .seldom_used(),
    ]
}

async fn get(ctx: Ctx, who: Caller, input: ADoc) -> Result<WholeDoc> {
    let doc = Doc::find(&ctx, &who, input.doc_id, DocKind::Doc).await?.data;
    Ok(WholeDoc { body: doc.body(&ctx.store, who.workspace.id).await?, doc })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct List {
    /// Words, "phrases in quotes", and `from:handle` for who made it. Only for docs.
    q: Option<QueryText>,
    /// Only what is directly in this folder or doc.
    parent_id: Option<DocId>,
    /// Only what is in nothing else.
    #[serde(default)]
    top_level: Flag,
    #[serde(default)]
    limit: Limit<100, 500>,
    cursor: Option<ListCursor>,
}

impl List {
    fn place(&self) -> Option<Option<DocId>> {
        (self.parent_id.is_some() || self.top_level.0).then_some(self.parent_id)
    }

    async fn page(self, ctx: &Ctx, who: &Principal, kind: DocKind) -> Result<(Vec<Doc>, More)> {
        let list = kind.list(who.workspace.id, self.place());
        let range = self.limit.descending(self.cursor);
        Ok(ctx.store.list(&list, range).await?.split())
    }
}

#[derive(Serialize, JsonSchema)]
struct ListedDoc {
    #[serde(flatten)]
    doc: Doc,
    /// In a search, plain text from around the first match.
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Docs {
    docs: Vec<ListedDoc>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, input: List) -> Result<Docs> {
    let Some(typed) = &input.q else {
        let (docs, more) = input.page(&ctx, &who, DocKind::Doc).await?;
        return Ok(Docs { docs: docs.into_iter().map(|doc| ListedDoc { doc, snippet: None }).collect(), more });
    };
    let (workspace, query) = (who.workspace.id, Query::parse(&ctx, &who, typed).await?);
    if query.room.is_some() {
        return Err(Error::invalid_field(
            "q",
            "`in:` names a room, and docs are in none; filter by their parent instead",
        ));
    }
    let cursor = input.cursor.as_deref().map(str::parse).transpose();
    let page = (cursor.map_err(|problem: &str| Error::invalid_field("cursor", problem))?, input.limit.get());
    let load = |ids| candidates(&ctx.store, workspace, &query, input.place(), ids);
    let (hits, more) = Corpus::Docs.of(workspace).search(&ctx, &query, page, load).await?;
    let listed = |Hit { thing: doc, snippet }| ListedDoc { doc, snippet: Some(snippet) };
    Ok(Docs { docs: hits.into_iter().map(listed).collect(), more })
}

async fn candidates(
    store: &Store,
    workspace: WorkspaceId,
    query: &Query,
    place: Option<Option<DocId>>,
    ids: Vec<Uuid>,
) -> Result<Vec<Loaded<Doc>>> {
    let mut docs = store.get_each(ids.into_iter().map(|id| Doc::key(workspace, DocId(id))).collect()).await?;
    docs.retain(|doc| query.passes_filters(None, doc.created_by) && place.is_none_or(|parent| parent == doc.parent_id));
    let bodies = futures::future::try_join_all(docs.iter().map(|doc| doc.body(store, workspace))).await?;
    let loaded = |(doc, body): (Doc, String)| Loaded { id: doc.id.0, text: doc.searchable_text(&body), thing: doc };
    Ok(docs.into_iter().zip(bodies).map(loaded).collect())
}

#[derive(Serialize, JsonSchema)]
struct Folders {
    folders: Vec<Doc>,
    #[serde(flatten)]
    more: More,
}

async fn list_folders(ctx: Ctx, who: Caller, input: List) -> Result<Folders> {
    if input.q.is_some() {
        return Err(Error::invalid_field("q", "searches docs, and not folders"));
    }
    let (folders, more) = input.page(&ctx, &who, DocKind::Folder).await?;
    Ok(Folders { folders, more })
}
