//! Answers a well-formed `tools/call` directly. rmcp starts a service for each stateless request, which costs half as
//! much again as a post does. Whatever is unusual in any way is still left to it, so every refusal is its own.

use std::io::Write;

use axum::{
    http::{HeaderMap, header::ORIGIN},
    response::Response,
};
use serde_json::{Map, Value};
use trama_shared::{
    Error, Result,
    http::response,
    principal::{Notes, Proof},
};

use super::{Outcome, Tools};

const STATELESS_REVISION: &str = "2026-07-28";
const EARLIER_REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

pub struct Shortcut {
    id: Value,
    name: String,
    arguments: Map<String, Value>,
    is_stateless: bool,
}

impl Shortcut {
    /// Leaves the message as it is unless it takes it.
    pub fn of(headers: &HeaderMap, message: &mut Value, tools: &Tools) -> Option<Self> {
        let (params, header) =
            (&message["params"], |name| headers.get(name).map(|value| value.to_str().unwrap_or_default()));
        let (name, meta) = (params["name"].as_str().filter(|name| tools.has(name))?.to_owned(), &params["_meta"]);
        let (revision, claimed) = (header("mcp-protocol-version"), &meta["io.modelcontextprotocol/protocolVersion"]);
        let is_stateless = revision == Some(STATELESS_REVISION)
            && claimed == STATELESS_REVISION
            && meta["io.modelcontextprotocol/clientCapabilities"].is_object()
            && (header("mcp-method"), header("mcp-name")) == (Some("tools/call"), Some(&name));
        let is_earlier = claimed.is_null() && revision.is_none_or(|revision| EARLIER_REVISIONS.contains(&revision));
        let is_plain = message["jsonrpc"] == "2.0"
            && message["method"] == "tools/call"
            && (message["id"].is_i64() || message["id"].is_string())
            && params.as_object()?.iter().all(|(field, value)| match field.as_str() {
                "arguments" | "_meta" => value.is_object(),
                other => other == "name",
            });
        (is_plain && (is_stateless || is_earlier) && !headers.contains_key(ORIGIN)).then(|| Self {
            id: message["id"].take(),
            arguments: message["params"]["arguments"].as_object_mut().map(std::mem::take).unwrap_or_default(),
            name,
            is_stateless,
        })
    }

    pub async fn serve(self, tools: &Tools, proof: Proof, notes: Notes) -> Result<Response> {
        let Outcome { json, is_error } = Outcome::of(tools.call(&self.name, self.arguments, proof, notes).await)?;
        let about = if self.is_stateless { r#""resultType":"complete","# } else { "" };
        // The output is sent twice, as text and as JSON, so it is written straight into one buffer.
        let mut body = Vec::with_capacity(json.len() * 5 / 2 + 200);
        let written =
            write!(body, r#"{{"jsonrpc":"2.0","id":{},"result":{{{about}"content":[{{"type":"text","text":"#, self.id)
                .and_then(|()| Ok(serde_json::to_writer(&mut body, &json)?))
                .and_then(|()| match json.len() > super::tools::MOST_SENT_TWICE {
                    true => write!(body, r#"}}],"isError":{is_error}}}}}"#),
                    false => write!(body, r#"}}],"structuredContent":{json},"isError":{is_error}}}}}"#),
                });
        written.map_err(Error::internal)?;
        Ok(response::json(200, String::from_utf8(body).map_err(Error::internal)?))
    }
}
