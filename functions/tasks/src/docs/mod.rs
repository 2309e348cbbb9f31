//! Docs and their folders. Everyone but guests reads them all.
//!
//! A doc's record is small and is copied into its lists. Each version of its text is an item of its own.

pub(crate) mod deletion;
mod memory;
mod proposals;
mod read;
mod revisions;
mod tree;
mod write;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{DocId, MemberId, WorkspaceId},
    input::Line,
    log::Head,
    operation::Operation,
    principal::Principal,
    schema,
    store::{Key, Partition, Row, Store, Write, contended},
    time::Time,
};

pub use memory::memory;
pub use write::begin;

const PATH: &str = "/api/v1/docs";
const DOC_PATH: &str = "/api/v1/docs/{doc_id}";
const MAX_BODY_BYTES: usize = 2 * 1024 * 1024;

pub(crate) fn operations() -> Vec<Operation> {
    let groups = [
        deletion::operations(),
        proposals::operations(),
        read::operations(),
        revisions::operations(),
        tree::operations(),
        write::operations(),
    ];
    groups
        .into_iter()
        .flatten()
        .map(Operation::beyond_a_room)
        .chain(memory::operations())
        .map(Operation::not_for_guests)
        .collect()
}

type Title = Line<300>;

/// Markdown, which may be empty.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
struct Body(String);
schema!(for Body: {"type": "string", "description": "Markdown, up to 2 MB."});

impl TryFrom<String> for Body {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        (text.len() <= MAX_BODY_BYTES).then_some(Self(text)).ok_or("must be at most 2 MB")
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum DocKind {
    Doc,
    Folder,
}

impl DocKind {
    /// All of this kind, or with a place those directly in it, in the order of their last change.
    fn list(self, workspace: WorkspaceId, place: Option<Option<DocId>>) -> Partition<Doc> {
        let kind = if self == DocKind::Doc { "doc" } else { "folder" };
        let place = place.map_or("all".into(), |parent| parent.map_or("top".into(), |id| id.to_string()));
        Partition::new(format!("{kind}-list#{workspace}#{place}"))
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Doc {
    id: DocId,
    kind: DocKind,
    title: String,
    /// The folder or doc that it is in.
    parent_id: Option<DocId>,
    /// From 1. A folder has none, and this is 0.
    revision: u64,
    created_by: MemberId,
    created_at: Time,
    updated_by: MemberId,
    /// It is later after every change of title or text, so it names one revision.
    updated_at: Time,
}

impl Doc {
    fn key(workspace: WorkspaceId, id: DocId) -> Key<Doc> {
        Key::alone(format!("doc#{workspace}#{id}"))
    }

    /// Its revisions' texts by their numbers, and its proposals' by their ids.
    fn texts(workspace: WorkspaceId, id: DocId) -> Partition<String> {
        Partition::new(format!("doc-texts#{workspace}#{id}"))
    }

    fn new(id: DocId, kind: DocKind, title: String, author: MemberId, now: Time) -> Self {
        let (created_by, updated_by) = (author, author);
        Self { id, kind, title, parent_id: None, revision: 0, created_by, created_at: now, updated_by, updated_at: now }
    }

    fn changed_by(&self, author: MemberId, now: Time) -> Self {
        Self { updated_by: author, updated_at: now.max(self.updated_at + Duration::from_millis(1)), ..self.clone() }
    }

    async fn find(ctx: &Ctx, who: &Principal, id: DocId, kind: DocKind) -> Result<Row<Doc>> {
        let found = ctx.store.get(Self::key(who.workspace.id, id)).await?.filter(|doc| doc.kind == kind);
        found.ok_or_else(|| Error::not_found(if kind == DocKind::Doc { "Doc" } else { "Folder" }))
    }

    async fn body(&self, store: &Store, workspace: WorkspaceId) -> Result<String> {
        Ok(store.get(Self::texts(workspace, self.id).key(self.revision)).await?.ok_or_else(contended)?.data)
    }

    fn made(&self) -> Head {
        Head { seq: 0, at: self.created_at }
    }

    fn searchable_text(&self, body: &str) -> String {
        format!("{}\n{body}", self.title)
    }

    fn listings(&self, workspace: WorkspaceId) -> Vec<Key<Doc>> {
        let key = |place| self.kind.list(workspace, place).key(format_args!("{}#{}", self.updated_at, self.id));
        vec![key(None), key(Some(self.parent_id))]
    }

    /// Its record and the copies in its lists.
    fn save(&self, workspace: WorkspaceId, over: Option<&Row<Doc>>) -> Vec<Write> {
        let mut writes =
            Write::relist(over.map(|old| old.listings(workspace)).unwrap_or_default(), self.listings(workspace), self);
        writes.push(Write::save(Self::key(workspace, self.id), over, self));
        writes
    }
}

#[derive(Serialize, JsonSchema)]
struct WholeDoc {
    #[serde(flatten)]
    doc: Doc,
    body: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ADoc {
    doc_id: DocId,
}
