//! Making a doc, and replacing its text.

use schemars::JsonSchema;
use serde::Deserialize;
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, DocId},
    operation::{Change, Method, Operation, Route},
    principal::{Caller, Principal},
    records::workspace::Member,
    search::{Corpus, Note},
    store::{Row, Write},
    time::Time,
};

use super::{Body, DOC_PATH, Doc, DocKind, PATH, Title, WholeDoc, revisions::Revision, tree};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write("create_doc", "Write a new doc in Markdown.", create)
            .additive()
            .route(Route::workspace(Method::Post, PATH).status(201))
            .for_all_clients()
            .agent_tool()
            .trace("doc", &["id"]),
        Operation::write("update_doc", "Replace a doc's text or title. Earlier revisions are kept.", update)
            .route(Route::workspace(Method::Patch, DOC_PATH))
            .for_all_clients()
            .provided("The caller is a person, or an agent that has been the doc's only writer.")
            .trace("doc", &["id", "revision"]),
    ]
}

/// The commit that makes `body` the doc's next revision, and the doc as it then is.
pub async fn revise(
    ctx: &Ctx,
    who: &Principal,
    over: Option<&Row<Doc>>,
    mut doc: Doc,
    body: String,
) -> Result<Change<WholeDoc>> {
    let workspace = who.workspace.id;
    doc.revision += 1;
    let mut commit = Commit::of(doc.save(workspace, over));
    commit.write(Write::create(Doc::texts(workspace, doc.id).key(doc.revision), &body));
    commit.write(Revision::record(workspace, &doc, &body));
    let author = Member::byline_of(&ctx.store, workspace, doc.created_by).await?;
    let note = Note::new(doc.id.0, doc.made(), &doc.searchable_text(&body), None, author);
    Corpus::Docs.of(workspace).note(&mut commit, &note);
    Ok(Change { output: WholeDoc { doc, body }, commit })
}

/// The commit that adds a doc at the top level.
pub async fn begin(ctx: &Ctx, who: &Principal, id: DocId, title: &str, body: String) -> Result<Commit> {
    let doc = Doc::new(id, DocKind::Doc, title.into(), who.member.id, ctx.now());
    Ok(revise(ctx, who, None, doc, body).await?.commit)
}

/// Refuses with the doc as it is now, so that the caller can merge without another read.
pub async fn check_unchanged(ctx: &Ctx, who: &Principal, doc: &Doc, expected: Option<Time>) -> Result<()> {
    if expected.is_none_or(|expected| expected == doc.updated_at) {
        return Ok(());
    }
    let current = WholeDoc { body: doc.body(&ctx.store, who.workspace.id).await?, doc: doc.clone() };
    let message =
        format!("The doc has changed: it was last updated at {}. Its current state is in `details`", doc.updated_at);
    Err(Error::conflict(message).details(&current))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Create {
    title: Title,
    body: Option<Body>,
    /// The folder or doc to put it in.
    parent_id: Option<DocId>,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<WholeDoc>> {
    let mut doc = Doc::new(DocId(ids::random()), DocKind::Doc, input.title.into(), who.member.id, ctx.now());
    let holds = tree::place(&ctx, &who, &mut doc, input.parent_id).await?;
    let mut change = revise(&ctx, &who, None, doc, input.body.unwrap_or_default().0).await?;
    change.commit.write_all(holds.into_iter().take(1));
    Ok(change)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Update {
    doc_id: DocId,
    title: Option<Title>,
    body: Option<Body>,
    /// The `updated_at` that was read. If the doc has changed since, the answer is a 409 with the doc as it is.
    expected_updated_at: Option<Time>,
}

async fn update(ctx: Ctx, who: Caller, input: Update) -> Result<Change<WholeDoc>> {
    if input.title.is_none() && input.body.is_none() {
        return Err(Error::invalid_field("body", "is required, unless there is a title"));
    }
    let old = Doc::find(&ctx, &who, input.doc_id, DocKind::Doc).await?;
    if who.is_agent() && [old.created_by, old.updated_by] != [who.member.id; 2] {
        return Err(Error::forbidden("An agent changes others' work by propose_doc_edit, for a person to accept"));
    }
    check_unchanged(&ctx, &who, &old, input.expected_updated_at).await?;
    let mut doc = old.changed_by(who.member.id, ctx.now());
    doc.title = input.title.map_or(doc.title, Into::into);
    let body = match input.body {
        Some(body) => body.0,
        None => old.body(&ctx.store, who.workspace.id).await?,
    };
    revise(&ctx, &who, Some(&old), doc, body).await
}
