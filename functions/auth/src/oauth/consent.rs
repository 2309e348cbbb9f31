//! The pages on which a person signs in and says yes or no. Each form carries what came before it, signed, so there is
//! no cookie for another site to ride on.

use std::time::Duration;

use axum::{
    body::Body,
    extract::{RawQuery, State},
    http::{StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_shared::{
    Ctx, Error, Result,
    ids::{self, CredentialId, Keyring, MemberId, WorkspaceId},
    input::{self, Line, Text},
    records::{
        credentials::{Epoch, Scope},
        workspace::{Affiliation, Member},
    },
    secrets::{Claims, Fingerprint},
};

use super::{
    AUTHORIZE, CONSENT, check_resource,
    clients::{Client, is_loopback},
    fields, form,
};
use crate::account::logins;

const FORM_LIFE: Duration = Duration::from_secs(15 * 60);
const CODE_LIFE: Duration = Duration::from_secs(2 * 60);
const SCOPES: [(Scope, &str, &str); 3] = [
    (Scope::Read, "workspace:read", "Read the rooms, docs and tasks that you can"),
    (Scope::Write, "workspace:write", "Also post and make changes in your name"),
    (Scope::Admin, "workspace:admin", "Also administer and delete, as far as your role allows"),
];

/// A request for a grant, once its client has been checked.
#[derive(Serialize, Deserialize)]
struct Ask {
    /// Chosen at the start, so that one form gives one grant however often it is sent.
    connection: CredentialId,
    client: Fingerprint,
    name: String,
    /// The host that publishes the client's name. A registered client has only its own word for it.
    publisher: Option<String>,
    redirect: String,
    state: Option<String>,
    challenge: String,
    scope: Scope,
    person: Option<(MemberId, Epoch)>,
}

impl Claims for Ask {
    const PURPOSE: &'static str = "oauth-form";
}

/// What an authorization code says.
#[derive(Serialize, Deserialize)]
pub struct Code {
    pub connection: CredentialId,
    pub workspace: WorkspaceId,
    pub member: MemberId,
    pub keyring: Keyring,
    pub scope: Scope,
    pub client: Fingerprint,
    pub name: String,
    pub redirect: String,
    pub challenge: String,
}

impl Claims for Code {
    const PURPOSE: &'static str = "oauth-code";
}

#[derive(Deserialize)]
struct Request {
    response_type: String,
    client_id: Line<4000>,
    redirect_uri: Option<String>,
    code_challenge: Line<43>,
    code_challenge_method: String,
    state: Option<Text<2000>>,
    scope: Option<String>,
    resource: Option<String>,
}

impl Ask {
    async fn new(ctx: &Ctx, request: Request) -> Result<Self> {
        if request.response_type != "code"
            || request.code_challenge_method != "S256"
            || request.code_challenge.len() != 43
        {
            return Err(Error::invalid(
                "The app must ask with `response_type=code`, and with a PKCE challenge by `S256`",
            ));
        }
        check_resource(&ctx.settings, request.resource.as_deref())?;
        let (client, asked) = (Client::find(ctx, &request.client_id).await?, request.scope.unwrap_or_default());
        let scopes = SCOPES.into_iter().filter(|(_, name, _)| asked.split(' ').any(|word| word == *name));
        Ok(Self {
            connection: CredentialId(ids::random()),
            client: Fingerprint::of(&request.client_id),
            name: client.name().into(),
            publisher: Url::parse(&request.client_id).ok().and_then(|url| url.host_str().map(Into::into)),
            redirect: client.redirect(request.redirect_uri.as_deref())?.into(),
            state: request.state.map(Into::into),
            challenge: request.code_challenge.into(),
            // The admin scope is never chosen for a person.
            scope: scopes.map(|(scope, ..)| scope).max().unwrap_or(Scope::Write).min(Scope::Write),
            person: None,
        })
    }

    fn read(ctx: &Ctx, form: &Value) -> Result<Self> {
        let ask = ctx.signer.verify(form["ask"].as_str().unwrap_or_default(), ctx.now());
        ask.map(|(ask, _)| ask).map_err(|_| expired())
    }

    fn field(&self, ctx: &Ctx) -> Result<Markup> {
        Ok(html! { input type="hidden" name="ask" value=(ctx.signer.sign(self, ctx.now() + FORM_LIFE)?); })
    }

    fn destination(&self) -> Result<Url> {
        Url::parse(&self.redirect).map_err(Error::internal)
    }

    fn introduction(&self) -> Result<Markup> {
        let url = self.destination()?;
        Ok(html! {
            p {
                strong { bdi { (self.name) } } " asks to use Trama as you. "
                @match &self.publisher {
                    Some(host) => { "That name is published by " strong { (host) } "." }
                    None => { "It chose that name itself." }
                }
            }
            p {
                "Access would go to "
                @match url.scheme() {
                    "https" => strong { (url.host_str().unwrap_or_default()) },
                    _ if is_loopback(&url) => { strong { "a program on this computer" } ", at " (url.host_str().unwrap_or_default()) }
                    scheme => { "the app that opens " strong { (scheme) ":" } " links" }
                }
                ". Go on only if you began this there."
            }
        })
    }

    fn sign_in_form(&self, ctx: &Ctx, problem: Option<String>) -> Result<Markup> {
        Ok(html! {
            (self.introduction()?)
            p role="alert" { (problem.unwrap_or_default()) }
            form method="post" action=(AUTHORIZE) {
                (self.field(ctx)?)
                label { "E-mail address" input name="email" type="email" required autofocus autocomplete="username"; }
                label { "Password" input name="password" type="password" required autocomplete="current-password"; }
                button { "Sign in" }
            }
        })
    }
}

fn expired() -> Error {
    Error::invalid("This page has expired. Begin again from the app")
}

/// A fault is shown here and not sent on: anyone can register a client, so its address is nowhere to send people unasked.
fn page(content: Result<Markup>) -> Response {
    let (status, content) = content.map(|content| (200, content)).unwrap_or_else(|error| {
        error.report();
        (error.kind.wire().status, html! { p role="alert" { (error.public_message()) } })
    });
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta name="color-scheme" content="light dark";
            title { "Connect to Trama" }
            style { (PreEscaped(include_str!("consent.css"))) }
            main { h1 { "Connect to Trama" } (content) }
        }
    };
    // It has no `form-action`, which browsers would apply to the redirect as well.
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'",
        ),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    (StatusCode::from_u16(status).unwrap_or_default(), headers, document.into_string()).into_response()
}

pub async fn begin(State(ctx): State<Ctx>, RawQuery(query): RawQuery) -> Response {
    page(async { Ask::new(&ctx, fields(query.unwrap_or_default().as_bytes())?).await?.sign_in_form(&ctx, None) }.await)
}

pub async fn sign_in(State(ctx): State<Ctx>, body: Body) -> Response {
    page(async { consent_form(&ctx, form(body).await?).await }.await)
}

async fn consent_form(ctx: &Ctx, form: Value) -> Result<Markup> {
    let mut ask = Ask::read(ctx, &form)?;
    let (account, forgiveness) = match async { logins::authenticate(ctx, input::read(&form)?).await }.await {
        Ok(found) => found,
        Err(error) if error.kind.wire().status >= 500 => return Err(error),
        Err(error) => return ask.sign_in_form(ctx, Some(error.public_message())),
    };
    ctx.store.commit(vec![forgiveness]).await?;
    ask.person = Some((account.id, account.epoch));
    let workspaces = Affiliation::all(&ctx.store, account.id).await?;
    if workspaces.is_empty() {
        return Err(Error::forbidden("This account is in no workspace"));
    }
    Ok(html! {
        (ask.introduction()?)
        form method="post" action=(CONSENT) {
            (ask.field(ctx)?)
            label {
                "Workspace"
                select name="workspace" { @for (workspace, _) in workspaces { option value=(workspace.id) { (workspace.name) } } }
            }
            fieldset {
                legend { "It may" }
                @for (scope, name, meaning) in SCOPES {
                    label { input type="radio" name="scope" value=(name) checked[scope == ask.scope]; " " (meaning) }
                }
            }
            p { "It becomes one of the connections of " (account.email) ", which you can revoke at any time." }
            button name="decision" value="allow" { "Allow" }
            button name="decision" value="deny" { "Deny" }
        }
    })
}

pub async fn decide(State(ctx): State<Ctx>, body: Body) -> Response {
    match async { answer_url(&ctx, form(body).await?).await }.await {
        Ok(url) => Redirect::to(url.as_str()).into_response(),
        Err(error) => page(Err(error)),
    }
}

#[derive(Deserialize)]
struct Consent {
    workspace: WorkspaceId,
    scope: Scope,
}

async fn answer_url(ctx: &Ctx, form: Value) -> Result<Url> {
    let ask = Ask::read(ctx, &form)?;
    let (person, mut url, state) = (ask.person.ok_or_else(expired)?, ask.destination()?, ask.state.clone());
    let answer = match form["decision"] == json!("allow") {
        true => ("code", code(ctx, ask, person, input::read(&form)?).await?),
        false => ("error", "access_denied".into()),
    };
    let echoes = state.map(|state| ("state", state)).into_iter().chain([("iss", ctx.settings.public_url.clone())]);
    url.query_pairs_mut().extend_pairs([answer].into_iter().chain(echoes));
    Ok(url)
}

async fn code(ctx: &Ctx, ask: Ask, (member, epoch): (MemberId, Epoch), consent: Consent) -> Result<String> {
    let (Consent { workspace, scope }, Ask { connection, client, name, redirect, challenge, .. }) = (consent, ask);
    if ctx.store.get(Epoch::key(member)).await?.map(|row| row.data).unwrap_or_default() != epoch {
        return Err(expired());
    }
    let keyring =
        Member::find(&ctx.store, workspace, member).await?.ok_or_else(|| Error::not_found("Workspace"))?.keyring;
    let code = Code { connection, workspace, member, keyring, scope, client, name, redirect, challenge };
    ctx.signer.sign(&code, ctx.now() + CODE_LIFE)
}
