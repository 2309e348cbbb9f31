//! A browser's session is an ordinary sign-in, whose two tokens are kept in cookies that no script can read.
//!
//! Only the pages take those cookies, and the API never does. Whatever changes something also needs the page's CSRF token.

use axum::{
    extract::{Request, State},
    http::{
        HeaderMap,
        header::{COOKIE, SET_COOKIE},
    },
    response::Response,
};
use cookie::{Cookie, SameSite, time::Duration};
use serde::Deserialize;
use serde_json::json;
use trama_shared::{
    Context, Error, Kind, Result,
    http::{request, response},
    ids::WorkspaceId,
    input,
    operation::{Api, Call},
    principal::Proof,
    secrets::Fingerprint,
};

use crate::view::App;

const CSRF_HEADER: &str = "x-csrf-token";
const ACCESS: &str = "trama-access";
const REFRESH: &str = "trama-refresh";
const LIFE: Duration = Duration::days(7);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    access_token: String,
    refresh_token: String,
}

pub struct Session {
    pub proof: Proof,
    renewed: Option<Tokens>,
}

fn is_secure(ctx: &Context) -> bool {
    ctx.settings.public_url.starts_with("https://")
}

/// The prefix keeps other hosts of the same domain from setting it.
pub fn cookie_name(name: &str, is_secure: bool) -> String {
    format!("{}{name}", if is_secure { "__Host-" } else { "" })
}

pub fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let jar = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(Cookie::split_parse);
    jar.flatten().find(|cookie| cookie.name() == name).map(|cookie| cookie.value().into())
}

fn signed_out() -> Error {
    Error::new(Kind::Unauthorized, "Your session has ended; sign in again")
}

fn sign_in(ctx: &Context, token: &str, workspace: Option<WorkspaceId>) -> Option<Proof> {
    Proof::from_bearer(ctx, token, workspace).ok().filter(Proof::is_sign_in)
}

impl Tokens {
    /// Empty ones remove the cookies.
    pub fn store(&self, ctx: &Context, response: &mut Response) {
        for (name, value) in [(ACCESS, &self.access_token), (REFRESH, &self.refresh_token)] {
            let cookie = Cookie::build((cookie_name(name, is_secure(ctx)), value))
                .path("/")
                .http_only(true)
                .secure(is_secure(ctx));
            let cookie = cookie.same_site(SameSite::Lax).max_age(if value.is_empty() { Duration::ZERO } else { LIFE });
            response.headers_mut().extend(cookie.to_string().try_into().ok().map(|cookie| (SET_COOKIE, cookie)));
        }
    }
}

impl Session {
    pub async fn resume(app: &App, headers: &HeaderMap, workspace: Option<WorkspaceId>) -> Result<Self> {
        let value = |name| cookie(headers, &cookie_name(name, is_secure(&app.ctx)));
        if let Some(proof) = value(ACCESS).and_then(|token| sign_in(&app.ctx, &token, workspace)) {
            return Ok(Self { proof, renewed: None });
        }
        // Under one retry key, tabs that renew at the same moment do not end each other's sign-in.
        let input = input::read(&json!({"refreshToken": value(REFRESH).ok_or_else(signed_out)?}))?;
        let tokens: Tokens =
            app.read("refresh", Call { input, retry_key: Some("browser".into()), ..Call::default() }).await?;
        Ok(Self {
            proof: sign_in(&app.ctx, &tokens.access_token, workspace).ok_or_else(signed_out)?,
            renewed: Some(tokens),
        })
    }

    pub fn csrf_token(&self, ctx: &Context) -> String {
        ctx.signer.fingerprint(&("csrf", self.proof.credential)).as_str().into()
    }

    pub fn check_csrf(&self, ctx: &Context, headers: &HeaderMap) -> Result<()> {
        // Their hashes are compared, so that the time that it takes says nothing.
        match Fingerprint::of(&own_header(headers)?) == Fingerprint::of(&self.csrf_token(ctx)) {
            true => Ok(()),
            false => Err(Error::forbidden("This page is from another sign-in; load it again")),
        }
    }

    pub fn keep(&self, ctx: &Context, mut response: Response) -> Response {
        self.renewed.iter().for_each(|tokens| tokens.store(ctx, &mut response));
        response
    }
}

/// No other site can send cookies together with a header of its own choice, since CORS allows it no credentials.
fn own_header(headers: &HeaderMap) -> Result<&str> {
    let is_own = headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin");
    let token = headers.get(CSRF_HEADER).and_then(|token| token.to_str().ok()).filter(|_| is_own);
    token.ok_or_else(|| Error::forbidden("This call is only for Trama's own pages"))
}

/// Takes the tokens that the sign-in page has just been given by the API.
pub async fn begin(State(app): State<App>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let begun = async {
        own_header(&parts.headers)?;
        let tokens: Tokens = input::read(&request::json_body(body).await?.unwrap_or_default())?;
        sign_in(&app.ctx, &tokens.access_token, None).ok_or_else(signed_out)?.verify(&app.ctx, Vec::new()).await?;
        let mut response = response::json(200, "{}".into());
        tokens.store(&app.ctx, &mut response);
        Ok(response)
    };
    begun.await.unwrap_or_else(|error| response::failure(Api::Workspace, error))
}
