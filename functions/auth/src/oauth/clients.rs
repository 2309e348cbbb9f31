//! Who a client says that it is: in a document at its id, or in an id that Trama has signed. Neither is stored, so
//! strangers who register fill nothing up.

use std::time::Duration;

use axum::{body::Body, extract::State, response::Response};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_shared::{
    Ctx, Error, Result,
    http::request,
    input::{self, Line},
    secrets::Claims,
    throttle::Throttle,
    time::DAY,
};

use super::{GRANT_TYPES, answer};

const MAX_DOCUMENT_BYTES: usize = 16 * 1024;
/// In all, since they are part of a registered client's id, which has to fit in a URL.
const MAX_REDIRECT_BYTES: usize = 2000;
const FETCHES: Throttle =
    Throttle { what: "sign-ins for this client's host", limit: 120, window: Duration::from_secs(60) };
/// A browser would run or show these itself, and not hand them to an app.
const BROWSERS_SCHEMES: [&str; 9] = ["javascript", "vbscript", "data", "blob", "file", "about", "ftp", "ws", "wss"];

#[derive(Serialize, Deserialize)]
pub struct Client {
    client_name: Option<Line<80>>,
    redirect_uris: Vec<String>,
}

impl Claims for Client {
    const PURPOSE: &'static str = "oauth-client";
}

pub fn is_loopback(url: &Url) -> bool {
    url.scheme() == "http" && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

fn safe_redirect(text: &str) -> Option<Url> {
    let is_safe = |url: &Url| (url.scheme() != "http" || is_loopback(url)) && !BROWSERS_SCHEMES.contains(&url.scheme());
    Url::parse(text).ok().filter(|url| is_safe(url) && url.fragment().is_none() && url.username().is_empty())
}

impl Client {
    pub async fn find(ctx: &Ctx, id: &str) -> Result<Self> {
        let unknown = |problem: &str| Error::invalid_field("client_id", problem);
        let Some(url) = Url::parse(id).ok().filter(|url| url.scheme() == "https" || is_loopback(url)) else {
            let registered = ctx.signer.verify(id, ctx.now()).map(|(client, _)| client);
            return registered.map_err(|_| unknown("is not known here; remove the connector, and add it again"));
        };
        FETCHES.count(ctx, url.host_str().unwrap_or_default()).await?;
        let document: Value =
            serde_json::from_slice(&ctx.download("client_id", id, MAX_DOCUMENT_BYTES).await?).unwrap_or_default();
        if document["client_id"] != id {
            return Err(unknown("leads to no JSON document with that same `client_id`"));
        }
        input::read(&document)
    }

    pub fn name(&self) -> &str {
        self.client_name.as_deref().unwrap_or("An unnamed app")
    }

    /// An app on the person's own machine listens on whichever port is free.
    pub fn redirect(&self, asked: Option<&str>) -> Result<Url> {
        let only = self.redirect_uris.first().filter(|_| self.redirect_uris.len() == 1).map(String::as_str);
        let comparable = |mut url: Url| {
            if is_loopback(&url) {
                let _ = url.set_port(None);
            }
            url
        };
        let mut own = self.redirect_uris.iter().filter_map(|text| safe_redirect(text)).map(comparable);
        let found = asked.or(only).and_then(safe_redirect).filter(|url| own.any(|own| own == comparable(url.clone())));
        found.ok_or_else(|| Error::invalid_field("redirect_uri", "is not one of this client's"))
    }
}

pub async fn register(State(ctx): State<Ctx>, body: Body) -> Response {
    let registration = async {
        let metadata = request::json_body(body).await?.unwrap_or(json!({}));
        let client: Client = input::read(&metadata).map_err(|error| error.code("invalid_client_metadata"))?;
        let uris = &client.redirect_uris;
        if uris.is_empty()
            || uris.concat().len() > MAX_REDIRECT_BYTES
            || !uris.iter().all(|uri| safe_redirect(uri).is_some())
        {
            let problem = format!(
                "must be https, loopback or an app's own URLs, without fragments, and of up to {MAX_REDIRECT_BYTES} bytes in all"
            );
            return Err(Error::invalid_field("redirect_uris", problem).code("invalid_redirect_uri"));
        }
        Ok(json!({
            "client_id": ctx.signer.sign(&client, ctx.now() + DAY * 365 * 100)?,
            "client_id_issued_at": ctx.now().seconds(),
            "client_name": client.name(),
            "redirect_uris": uris,
            "grant_types": GRANT_TYPES,
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
        }))
    };
    answer(201, registration.await)
}
