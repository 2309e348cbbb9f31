//! Calling a deployment's operations by name. The catalogue says how, so a new operation needs nothing here.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, RequestBuilder, StatusCode, header::HeaderMap, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use trama_shared::{
    http::file::{Bytes, CONTENT_FIELD},
    ids,
    operation::{Api, Effect, Form, Operation, Route},
    records::credentials::AGENT_PREFIX,
};

use super::{login::Saved, output::cell};

const USUAL_URL: &str = "http://127.0.0.1:8787";
/// A chat turn can take this long.
const TIME_FOR_A_CALL: Duration = Duration::from_secs(900);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Target {
    /// The deployment's address. The default is that of `trama login`, or else this machine's
    #[arg(long, global = true, env = "TRAMA_URL")]
    pub url: Option<String>,
    /// A personal or an agent's token. The default is that of `trama login`
    #[arg(long, global = true, env = "TRAMA_TOKEN", hide_env_values = true)]
    token: Option<SecretString>,
}

/// An address as people type it.
pub fn base_url(typed: Option<&str>) -> String {
    let url = typed.unwrap_or(USUAL_URL).trim().trim_end_matches('/');
    let is_local = matches!(url.split(':').next(), Some("localhost" | "127.0.0.1"));
    match url.contains("://") {
        true => url.into(),
        false => format!("{}://{url}", if is_local { "http" } else { "https" }),
    }
}

impl Target {
    /// The saved token goes only to the deployment that gave it.
    pub fn connect(&self) -> anyhow::Result<Remote> {
        let saved = if self.url.is_some() && self.token.is_some() { None } else { Saved::read()? };
        let url = base_url(self.url.as_deref().or(saved.as_ref().map(|saved| &*saved.url)));
        let token =
            self.token.clone().or_else(|| saved.filter(|saved| saved.url == url).map(|saved| saved.token.into()));
        let token = token.with_context(|| format!("run `trama login {url}`, or set TRAMA_TOKEN"))?;
        Remote::new(url, Some(token))
    }
}

/// The deployment's own no.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    code: String,
    message: String,
    is_passing: bool,
}

impl Refusal {
    pub fn token_has_ended(error: &anyhow::Error) -> bool {
        error.downcast_ref::<Self>().is_some_and(|refusal| refusal.code == "unauthorized")
    }
}

#[derive(Clone)]
pub struct Remote {
    pub url: String,
    token: Option<SecretString>,
    workspace: Option<String>,
    http: Client,
}

/// Its action if it has one, since that takes its fields as they are declared. With none, it is called over MCP.
pub fn route_of(operation: &Operation) -> Option<Route> {
    operation.action_route().or_else(|| {
        operation.routes.iter().find(|route| ![Form::Events, Form::Download].contains(&route.form)).cloned()
    })
}

impl Remote {
    pub fn new(url: String, token: Option<SecretString>) -> anyhow::Result<Self> {
        let http = Client::builder().redirect(redirect::Policy::none()).connect_timeout(Duration::from_secs(10));
        // Loading the system's certificates takes longer than most calls do.
        let http = if url.starts_with("http://") { http.tls_certs_only([]) } else { http };
        Ok(Self { url, token, workspace: None, http: http.build()? })
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    pub fn in_workspace(&self, id: String) -> Self {
        Self { workspace: Some(id), ..self.clone() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token.expose_secret().trim()),
            None => request,
        }
    }

    pub fn is_agent(&self) -> bool {
        self.token.as_ref().is_some_and(|token| token.expose_secret().trim().starts_with(AGENT_PREFIX))
    }

    pub async fn call(&self, name: &str, input: Value) -> anyhow::Result<Value> {
        self.send(name, input, &ids::random().to_string(), TIME_FOR_A_CALL).await
    }

    /// Tries until the deployment answers. One retry key serves all tries, so the call has its effect once.
    pub async fn insist(&self, name: &str, input: Value) -> anyhow::Result<Value> {
        let (key, mut pause) = (ids::random().to_string(), Duration::from_millis(250));
        loop {
            match self.send(name, input.clone(), &key, LONGEST_PAUSE * 2).await {
                Err(error)
                    if error.is::<reqwest::Error>()
                        || error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.is_passing) =>
                {
                    eprintln!("trama: {}; trying again", super::output::printable(&error.to_string()));
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                outcome => return outcome,
            }
        }
    }

    async fn send(&self, name: &str, mut input: Value, key: &str, patience: Duration) -> anyhow::Result<Value> {
        let operation = trama_mcp::operation(name).with_context(|| format!("there is no operation {name}"))?;
        let key =
            input.as_object_mut().and_then(|fields| fields.remove("requestId")).map_or(key.into(), |own| cell(&own));
        ensure!(
            !self.is_agent() || operation.policy.admits_agents,
            "{name} needs a person's token, and this is an agent's"
        );
        let route = route_of(operation).filter(|_| !self.is_agent());
        let mut request = match &route {
            Some(route) => self.by_route(route, input)?,
            None => {
                let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": input}});
                self.request(Method::POST, "/api/mcp").json(&call)
            }
        };
        if let Some(id) = &self.workspace {
            request = request.header("x-workspace-id", id);
        }
        if operation.effect != Effect::Read {
            request = request.header("idempotency-key", key);
        }
        let response = request.header("x-hilos-client", "trama CLI").timeout(patience).send().await;
        let response =
            response.map_err(reqwest::Error::without_url).with_context(|| format!("cannot reach {}", self.url))?;
        let status = response.status();
        let Ok(body) = serde_json::from_slice::<Value>(&response.bytes().await.map_err(reqwest::Error::without_url)?)
        else {
            return Err(self.strange(status));
        };
        let output = body["result"]["content"][0]["text"]
            .as_str()
            .filter(|_| route.is_none())
            .and_then(|text| text.parse().ok());
        let mut body: Value = output.unwrap_or(body);
        if let Some(message) = body["error"]["message"].as_str() {
            let code = cell(&body["error"]["code"]);
            let is_passing = status.as_u16() >= 429 || ["internal", "rate_limited"].contains(&code.as_str());
            let advice = if message.contains("workspace:admin") && !self.is_agent() {
                ". `trama login --scope admin` gives one"
            } else {
                ""
            };
            return Err(Refusal { code, message: format!("{message}{advice}"), is_passing }.into());
        }
        if !status.is_success() {
            return Err(self.strange(status));
        }
        Ok(if route.is_some_and(|route| route.api == Api::Runtime && route.form != Form::Whole) {
            body["data"].take()
        } else {
            body
        })
    }

    fn strange(&self, status: StatusCode) -> anyhow::Error {
        let message = format!("{} answered {status}, and not as Trama does", self.url);
        Refusal { code: String::new(), message, is_passing: status.as_u16() >= 429 }.into()
    }

    fn by_route(&self, route: &Route, input: Value) -> anyhow::Result<RequestBuilder> {
        let (mut path, mut fields, mut headers) = (route.path.clone(), serde_json::Map::new(), HeaderMap::new());
        for (name, value) in input.as_object().into_iter().flatten().map(|(field, value)| (route.spell(field), value)) {
            if route.has_in_path(&name) {
                path = path
                    .replace(&format!("{{{name}}}"), &utf8_percent_encode(&cell(value), NON_ALPHANUMERIC).to_string());
            } else if route.headers.contains(&name.as_str()) {
                headers.insert(name.parse::<reqwest::header::HeaderName>()?, cell(value).parse()?);
            } else {
                fields.insert(name, value.clone());
            }
        }
        if let Some(missing) = path.split(['{', '}']).nth(1) {
            bail!("{}: is required", route.field(missing.into()));
        }
        let method = route.method.name().to_uppercase().parse()?;
        if route.takes_json() {
            return Ok(self.request(method, &path).headers(headers).json(&fields));
        }
        let content = fields.remove(CONTENT_FIELD).map(|content| Bytes::try_from(cell(&content))).transpose();
        let content = content.map_err(|problem| anyhow!("{CONTENT_FIELD}: {problem}; --upload sends a file"))?;
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields.iter().map(|(name, value)| (name, cell(value))))
            .finish();
        Ok(self
            .request(method, &format!("{path}?{query}"))
            .headers(headers)
            .body(content.map(|bytes| bytes.0).unwrap_or_default()))
    }

    /// Every page of a list whose items are in `field`.
    pub async fn all(&self, name: &str, mut input: Value, field: &str) -> anyhow::Result<Vec<Value>> {
        let mut all = Vec::new();
        loop {
            let mut page = self.call(name, input.clone()).await?;
            all.extend(page[field].as_array_mut().map(std::mem::take).unwrap_or_default());
            if page["hasMore"] != true {
                return Ok(all);
            }
            input["cursor"] = page["cursor"].take();
        }
    }
}
