//! A workspace's own emoji: small pictures with names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    http::file::{Bytes, File},
    ids::{MemberId, WorkspaceId},
    input::{Line, Paging},
    operation::{Change, Done, Form, Method, Operation, Route},
    principal::Caller,
    schema,
    store::{Key, More, Partition, Row, Write},
};

use super::glyph_named;

/// As base64 it still fits in an item.
const MAX_PICTURE_BYTES: usize = 128 * 1024;
const PATH: &str = "/api/v1/emoji";

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_emoji", "The workspace's own emoji.", list)
            .route(Route::workspace(Method::Get, PATH))
            .action(),
        Operation::write("create_emoji", "Add an emoji: a PNG, JPEG, GIF, WebP or AVIF of up to 128 KB.", create)
            .route(Route::workspace(Method::Post, PATH).form(Form::Upload).status(201))
            .action()
            .not_for_guests()
            .audit("emoji", &["emoji"]),
        Operation::read("get_emoji", "An emoji's picture.", picture)
            .route(Route::workspace(Method::Get, "/api/v1/emoji/{name}").form(Form::Download)),
        Operation::write("delete_emoji", "Remove an emoji. Reactions keep its name.", delete)
            .action()
            .not_for_guests()
            .provided("The caller added it, or is an admin with the admin scope.")
            .audit("emoji", &["name"]),
    ]
}

#[derive(Serialize, Deserialize)]
#[serde(try_from = "Line<70>")]
pub struct Name(pub String);
schema!(for Name: {"type": "string", "pattern": "^:?[A-Za-z0-9_+-]{1,64}:?$"});

impl TryFrom<Line<70>> for Name {
    type Error = &'static str;

    fn try_from(text: Line<70>) -> Result<Self, Self::Error> {
        let name = text.trim_matches(':').to_ascii_lowercase();
        let is_valid =
            (1..=64).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_+-".contains(&c));
        is_valid.then_some(Self(name)).ok_or("must be 1 to 64 of the letters a to z, digits, `_`, `+` and `-`")
    }
}

impl Name {
    pub fn token(&self) -> String {
        format!(":{}:", self.0)
    }

    fn picture(&self, workspace: WorkspaceId) -> Key<Bytes> {
        Key::alone(format!("emoji-picture#{workspace}#{}", self.0))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Custom {
    name: Name,
    creator: MemberId,
}

fn all(workspace: WorkspaceId) -> Partition<Custom> {
    Partition::new(format!("emoji#{workspace}"))
}

pub async fn find(ctx: &Ctx, workspace: WorkspaceId, name: &Name) -> Result<Option<Row<Custom>>> {
    ctx.store.get(all(workspace).key(&name.0)).await
}

#[derive(Serialize, JsonSchema)]
struct EmojiView {
    /// Its `:name:`.
    emoji: String,
    url: String,
    created_by: MemberId,
}

fn view(ctx: &Ctx, Custom { name, creator }: Custom) -> EmojiView {
    EmojiView { emoji: name.token(), url: format!("{}{PATH}/{}", ctx.settings.public_url, name.0), created_by: creator }
}

#[derive(Serialize, JsonSchema)]
struct EmojiList {
    emoji: Vec<EmojiView>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, paging: Paging) -> Result<EmojiList> {
    let (found, more) = ctx.store.list(&all(who.workspace.id), paging.range()).await?.split();
    Ok(EmojiList { emoji: found.into_iter().map(|custom| view(&ctx, custom)).collect(), more })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    name: Name,
    content: Bytes,
}

async fn create(ctx: Ctx, who: Caller, Create { name, content }: Create) -> Result<Change<EmojiView>> {
    let workspace = who.workspace.id;
    if !content.is_picture() || content.len() > MAX_PICTURE_BYTES {
        return Err(Error::invalid_field("content", "must be a PNG, JPEG, GIF, WebP or AVIF of at most 128 KB"));
    }
    if glyph_named(&name.0).is_some() || find(&ctx, workspace, &name).await?.is_some() {
        return Err(Error::conflict(format!("The emoji {} already exists", name.token())));
    }
    let (picture, custom) =
        (Write::overwrite(name.picture(workspace), &content), Custom { name, creator: who.member.id });
    let commit = Commit::of([picture, Write::create(all(workspace).key(&custom.name.0), &custom)]);
    Ok(Change { output: view(&ctx, custom), commit })
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: Name,
}

async fn picture(ctx: Ctx, who: Caller, Named { name }: Named) -> Result<File> {
    let content = ctx.store.get(name.picture(who.workspace.id)).await?.ok_or_else(|| Error::not_found("Emoji"))?.data;
    Ok(File { name: name.0, content })
}

async fn delete(ctx: Ctx, who: Caller, Named { name }: Named) -> Result<Change<Done>> {
    let custom = find(&ctx, who.workspace.id, &name).await?.ok_or_else(|| Error::not_found("Emoji"))?;
    who.require_admin_unless(custom.creator == who.member.id, "the one who added it")?;
    Ok(Change::done(Commit::of([Write::delete(&custom), Write::discard(name.picture(who.workspace.id))])))
}
