//! A workspace's connection to GitHub, and its links' state there. Asking again is free while nothing has changed.

use std::time::Duration;

use futures::future::try_join_all;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, StatusCode, header};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trama_shared::{
    Commit, Context, Ctx, Kind, Result,
    ids::WorkspaceId,
    input::{Line, Nothing, clip},
    operation::{Change, Done, Operation},
    outbound,
    principal::Caller,
    secrets::{self, Sealed},
    store::{Key, Row, Write},
    time::Time,
};

use super::{Link, Target, webhook};

const FRESH_FOR: Duration = Duration::from_secs(60);
const ASKED_AT_ONCE: usize = 10;
const TIME_TO_ANSWER: Duration = Duration::from_secs(4);
pub(super) const MAX_ANSWER_BYTES: usize = 1024 * 1024;

pub fn operations() -> Vec<Operation> {
    let description = "Give links their live state, and get the URL and secret for GitHub's webhook. It replaces an earlier token and secret.";
    vec![
        Operation::write("connect_github", description, connect)
            .action()
            .for_admins()
            .audit("github", &[])
            .shown_once(&["webhookSecret"]),
        Operation::write("disconnect_github", "Forget GitHub's token and the webhook's secret.", disconnect)
            .action()
            .for_admins()
            .audit("github", &[]),
    ]
}

#[derive(Serialize, Deserialize)]
pub struct Connection {
    token: Option<Sealed>,
    pub webhook_secret: Sealed,
}

impl Connection {
    pub fn key(workspace: WorkspaceId) -> Key<Connection> {
        Key::alone(format!("github#{workspace}"))
    }

    pub fn token(&self, ctx: &Context, workspace: WorkspaceId) -> Option<SecretString> {
        ctx.signer.open(&workspace, self.token.as_ref()?)
    }
}

/// `path` follows `/repos/`.
pub(super) async fn request(
    ctx: &Context,
    method: Method,
    path: &str,
    token: Option<&SecretString>,
) -> Result<RequestBuilder> {
    let request = (ctx.http_client().await?.request(method, format!("{}/repos/{path}", ctx.settings.github_api_url)))
        .header(header::ACCEPT, "application/vnd.github+json")
        .header("x-github-api-version", "2022-11-28");
    Ok(token.into_iter().fold(request, |request, token| request.bearer_auth(token.expose_secret())))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Connect {
    /// One that can read the repositories' contents and pull requests, and write them if agents are to open any.
    token: Option<Line<1000>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Connected {
    webhook_url: String,
    webhook_secret: String,
}

async fn connect(ctx: Ctx, who: Caller, input: Connect) -> Result<Change<Connected>> {
    let (workspace, secret) = (who.workspace.id, secrets::mint("", &[]).expose_secret().to_owned());
    let token = input.token.map(|token| ctx.signer.seal(&workspace, &token)).transpose()?;
    let connection = Connection { token, webhook_secret: ctx.signer.seal(&workspace, &secret)? };
    let output = Connected {
        webhook_url: format!("{}{}/{workspace}", ctx.settings.public_url, webhook::PATH),
        webhook_secret: secret,
    };
    Ok(Change { output, commit: Commit::of([Write::overwrite(Connection::key(workspace), &connection)]) })
}

async fn disconnect(_: Ctx, who: Caller, _: Nothing) -> Result<Change<Done>> {
    Ok(Change::done(Commit::of([Write::discard(Connection::key(who.workspace.id))])))
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LinkState")]
pub struct Live {
    /// A pull request is `open`, `draft`, `merged` or `closed`; a repository `active` or `archived`; a branch `active`.
    state: Option<String>,
    title: Option<String>,
    url: Option<String>,
    head_sha: Option<String>,
    pub updated_at: Option<Time>,
    /// Why GitHub could not be asked. The rest is then as it was before.
    error: Option<String>,
    pub checked_at: Time,
    etag: Option<String>,
}

impl Live {
    /// From GitHub's own object, which is the same in its API and in its webhooks.
    pub fn of(target: &Target, object: &Value, checked_at: Time) -> Self {
        let text = |pointer: &str| object.pointer(pointer).and_then(Value::as_str).map(|text| clip(text, 500));
        let state = match target {
            Target::Pr { .. } if object["merged"] == true => "merged",
            Target::Pr { .. } if object["state"] == "closed" => "closed",
            Target::Pr { .. } if object["draft"] == true => "draft",
            Target::Pr { .. } => "open",
            _ if object["archived"] == true => "archived",
            _ => "active",
        };
        Self {
            state: Some(state.into()),
            title: text("/title").or_else(|| text("/description")),
            url: text("/html_url").or_else(|| text("/_links/html")),
            head_sha: text("/head/sha").or_else(|| text("/commit/sha")),
            updated_at: text("/updated_at").and_then(|time| time.parse().ok()),
            error: None,
            checked_at,
            etag: None,
        }
    }
}

/// The links, after asking about those that have gone longest without.
pub async fn refreshed(ctx: &Context, workspace: WorkspaceId, mut rows: Vec<Row<Link>>) -> Result<Vec<Link>> {
    let checked_at = |row: &Row<Link>| row.live.as_ref().map(|live| live.checked_at).unwrap_or_default();
    rows.sort_by_key(checked_at);
    let stale = rows.iter().take(ASKED_AT_ONCE).take_while(|row| checked_at(row) + FRESH_FOR <= ctx.now()).count();
    if stale > 0
        && let Some(connection) = ctx.store.get(Connection::key(workspace)).await?
    {
        let token = connection.token(ctx, workspace);
        let refresh = async |row: &mut Row<Link>| {
            row.data.live = Some(ask(ctx, row, token.as_ref()).await?);
            match ctx.store.commit(vec![Write::replace(row, &row.data)]).await {
                // Someone else has as good an answer.
                Err(error) if error.kind == Kind::Contended => Ok(()),
                outcome => outcome,
            }
        };
        try_join_all(rows[..stale].iter_mut().map(refresh)).await?;
    }
    Ok(rows.into_iter().map(|row| row.data).collect())
}

async fn ask(ctx: &Context, link: &Link, token: Option<&SecretString>) -> Result<Live> {
    let known = Live { checked_at: ctx.now(), error: None, ..link.live.clone().unwrap_or_default() };
    let rest = match &link.target {
        Target::Repo => String::new(),
        Target::Branch { branch } => format!("/branches/{}", utf8_percent_encode(branch, NON_ALPHANUMERIC)),
        Target::Pr { pr_number } => format!("/pulls/{pr_number}"),
    };
    let path = format!("{}{rest}", link.repo_full_name.0);
    let mut request = request(ctx, Method::GET, &path, token).await?.timeout(TIME_TO_ANSWER);
    if let Some(etag) = &known.etag {
        request = request.header(header::IF_NONE_MATCH, etag);
    }
    let answer = async {
        let response = request.send().await.map_err(outbound::problem)?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(known.clone());
        }
        let etag = response.headers().get(header::ETAG).and_then(|etag| etag.to_str().ok()).map(Into::into);
        let object = serde_json::from_slice(&outbound::body_of(response, MAX_ANSWER_BYTES).await?)
            .map_err(|_| "sent no JSON")?;
        Ok::<_, String>(Live { etag, ..Live::of(&link.target, &object, known.checked_at) })
    };
    Ok(answer.await.unwrap_or_else(|problem| Live { error: Some(format!("GitHub {problem}")), ..known }))
}
