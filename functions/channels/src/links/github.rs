//! A workspace's connection to GitHub.

use reqwest::{Method, RequestBuilder, header};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Context, Ctx, Result,
    ids::WorkspaceId,
    input::{Line, Nothing},
    operation::{Change, Done, Operation},
    principal::Caller,
    secrets::{self, Sealed},
    store::{Key, Write},
    time::Time,
};

use super::webhook;

pub(super) const MAX_ANSWER_BYTES: usize = 1024 * 1024;
pub(super) const MOVED: &str = "says that the repository has moved; link its new name";
/// GitHub serves it until 10 March 2028.
const API_VERSION: &str = "2022-11-28";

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

#[derive(Clone, Serialize, Deserialize)]
pub struct Connection {
    pub(super) token: Option<Sealed>,
    pub webhook_secret: Sealed,
    /// GitHub has refused more requests until then.
    pub limited_until: Option<Time>,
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
        .header("x-github-api-version", API_VERSION);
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
    let connection = Connection { token, webhook_secret: ctx.signer.seal(&workspace, &secret)?, limited_until: None };
    let output = Connected {
        webhook_url: format!("{}{}/{workspace}", ctx.settings.public_url, webhook::PATH),
        webhook_secret: secret,
    };
    Ok(Change { output, commit: Commit::of([Write::overwrite(Connection::key(workspace), &connection)]) })
}

async fn disconnect(_: Ctx, who: Caller, _: Nothing) -> Result<Change<Done>> {
    Ok(Change::done(Commit::of([Write::discard(Connection::key(who.workspace.id))])))
}
