//! Folders, and what is in what.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, DocId},
    input::Patch,
    operation::{Change, Done, Operation},
    principal::{Caller, Principal},
    store::{Range, Row, Write},
};

use super::{Doc, DocKind, Title};

const MAX_DEPTH: usize = 20;

pub fn operations() -> Vec<Operation> {
    let common = |operation: Operation| operation.for_all_clients().seldom_used().trace("doc", &["id", "folderId"]);
    vec![
        common(Operation::write("create_doc_folder", "Make a folder for docs.", create)),
        common(Operation::write("rename_doc_folder", "Give a folder another name.", rename)),
        common(Operation::write("move_doc_folder", "Move a folder with all that is in it.", move_folder)),
        common(Operation::write("delete_doc_folder", "Delete a folder that is empty.", delete)),
        common(Operation::write("move_doc", "Move a doc into a folder or another doc, or to the top.", move_doc)),
    ]
}

/// Puts `doc` in `parent`. Gives a write of each ancestor as it is, nearest first: committed with the doc's own, the
/// first keeps the parent from being deleted meanwhile, and all of them keep two moves from making a cycle.
pub async fn place(ctx: &Ctx, who: &Principal, doc: &mut Doc, parent: Option<DocId>) -> Result<Vec<Write>> {
    let (mut holds, mut next) = (Vec::new(), parent);
    while let Some(id) = next {
        if id == doc.id {
            return Err(Error::invalid_field("parentId", "is this itself, or inside it, which would make a cycle"));
        }
        if holds.len() == MAX_DEPTH {
            return Err(Error::invalid_field("parentId", format!("is nested more than {MAX_DEPTH} deep")));
        }
        let ancestor =
            ctx.store.get(Doc::key(who.workspace.id, id)).await?.ok_or_else(|| Error::not_found("Parent"))?;
        next = ancestor.parent_id;
        holds.push(Write::replace(&ancestor, &ancestor.data));
    }
    doc.parent_id = parent;
    Ok(holds)
}

/// The writes that take a doc or a folder out of the tree, if nothing is in it.
pub async fn uproot(ctx: &Ctx, who: &Principal, doc: &Row<Doc>) -> Result<Commit> {
    for kind in [DocKind::Doc, DocKind::Folder] {
        if !ctx.store.query(&kind.list(who.workspace.id, Some(Some(doc.id))), Range::first(1)).await?.rows.is_empty() {
            return Err(Error::conflict("There are docs or folders in it; move or delete them first"));
        }
    }
    Ok(Commit::of(doc.listings(who.workspace.id).into_iter().map(Write::discard).chain([Write::delete(doc)])))
}

#[derive(Serialize, JsonSchema)]
struct Folder {
    /// The same as `id`.
    #[serde(rename = "folderId")]
    folder_id: DocId,
    #[serde(flatten)]
    folder: Doc,
}

impl From<Doc> for Folder {
    fn from(folder: Doc) -> Self {
        Self { folder_id: folder.id, folder }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Create {
    #[serde(alias = "name")]
    title: Title,
    parent_id: Option<DocId>,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<Folder>> {
    let mut folder = Doc::new(DocId(ids::random()), DocKind::Folder, input.title.into(), who.member.id, ctx.now());
    let holds = place(&ctx, &who, &mut folder, input.parent_id).await?;
    let commit = Commit::of(holds.into_iter().take(1).chain(folder.save(who.workspace.id, None)));
    Ok(Change { output: folder.into(), commit })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Rename {
    folder_id: DocId,
    #[serde(alias = "name")]
    title: Title,
}

async fn rename(ctx: Ctx, who: Caller, input: Rename) -> Result<Change<Folder>> {
    let old = Doc::find(&ctx, &who, input.folder_id, DocKind::Folder).await?;
    let folder = Doc { title: input.title.into(), ..old.changed_by(who.member.id, ctx.now()) };
    Ok(Change { commit: Commit::of(folder.save(who.workspace.id, Some(&old))), output: folder.into() })
}

async fn relocate(ctx: &Ctx, who: &Principal, id: DocId, kind: DocKind, parent: Patch<DocId>) -> Result<Change<Doc>> {
    let old = Doc::find(ctx, who, id, kind).await?;
    let mut doc = old.data.clone();
    let mut commit = Commit::of(place(ctx, who, &mut doc, parent.value()).await?);
    commit.write_all(doc.save(who.workspace.id, Some(&old)));
    Ok(Change { output: doc, commit })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct MoveFolder {
    folder_id: DocId,
    /// Without it, to the top.
    #[serde(default)]
    parent_id: Patch<DocId>,
}

async fn move_folder(ctx: Ctx, who: Caller, input: MoveFolder) -> Result<Change<Doc>> {
    relocate(&ctx, &who, input.folder_id, DocKind::Folder, input.parent_id).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct MoveDoc {
    doc_id: DocId,
    /// Without it, to the top.
    #[serde(default)]
    parent_id: Patch<DocId>,
}

async fn move_doc(ctx: Ctx, who: Caller, input: MoveDoc) -> Result<Change<Doc>> {
    relocate(&ctx, &who, input.doc_id, DocKind::Doc, input.parent_id).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AFolder {
    folder_id: DocId,
}

async fn delete(ctx: Ctx, who: Caller, input: AFolder) -> Result<Change<Done>> {
    uproot(&ctx, &who, &Doc::find(&ctx, &who, input.folder_id, DocKind::Folder).await?).await.map(Change::done)
}
