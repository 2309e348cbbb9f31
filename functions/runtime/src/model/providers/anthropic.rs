//! Anthropic's Messages API, which llama.cpp serves too.

use reqwest::{Client, Method, RequestBuilder, header::HeaderValue};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use trama_shared::models::Endpoint;

use super::{Prompt, body, function_name, tool_list};
use crate::model::{ToolCall, Turn, draft::Draft, fit};

/// The API requires a limit, and every current model allows this one.
const USUAL_MAX_TOKENS: usize = 8192;

fn to(client: &Client, endpoint: &Endpoint, method: Method, path: &str) -> RequestBuilder {
    // The base has no `/v1`, unlike OpenAI's, which is easily missed.
    let url = format!("{}/v1/{path}", endpoint.base_url.trim_end_matches("/v1"));
    let key = endpoint.key.as_ref().and_then(|key| HeaderValue::from_str(key.expose_secret()).ok());
    key.into_iter().fold(client.request(method, url).header("anthropic-version", "2023-06-01"), |request, mut key| {
        key.set_sensitive(true);
        request.header("x-api-key", key)
    })
}

pub fn probe(client: &Client, endpoint: &Endpoint) -> RequestBuilder {
    to(client, endpoint, Method::GET, "models")
}

pub fn request(client: &Client, endpoint: &Endpoint, prompt: &Prompt) -> RequestBuilder {
    let (max_tokens, system) = (fit::room_for_output(&prompt.facts).unwrap_or(USUAL_MAX_TOKENS), prompt.system());
    let max_tokens = prompt.affordable.map_or(max_tokens, |affordable| affordable.min(max_tokens));
    let mut messages = prompt.alternating(blocks);
    if prompt.cache.is_some()
        && let Some(last) = messages.last_mut().and_then(|message| message["content"].as_array_mut()?.last_mut())
    {
        last["cache_control"] = json!({"type": "ephemeral", "ttl": if prompt.caches_long() { "1h" } else { "5m" }});
    }
    let mut fields = json!({"model": prompt.model.name, "stream": true, "max_tokens": max_tokens});
    fields["messages"] = messages.into();
    if !system.is_empty() {
        fields["system"] = system.join("\n\n").into();
    }
    let tools = tool_list(prompt, |name, description, schema| {
        format!(r#"{{"name":{name},"description":{description},"input_schema":{schema}}}"#)
    });
    to(client, endpoint, Method::POST, "messages").body(body(&fields, tools.map(|tools| ("tools", tools))))
}

fn blocks(turn: &Turn) -> Vec<Value> {
    let said = |text: &str| (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
    let call = |call: &ToolCall| json!({"type": "tool_use", "id": call.id, "name": function_name(&call.name), "input": call.input().unwrap_or_default()});
    match turn {
        Turn::System(_) | Turn::Background(_) => Vec::new(),
        Turn::User(text) => said(text).into_iter().collect(),
        Turn::Assistant { text, calls, thoughts } => {
            thoughts.iter().cloned().chain(said(text)).chain(calls.iter().map(call)).collect()
        }
        Turn::ToolResult { call, text } => vec![json!({"type": "tool_result", "tool_use_id": call, "content": text})],
    }
}

pub fn absorb(draft: &mut Draft, event: &Value) {
    let (index, block, delta, none) = (&event["index"], &event["content_block"], &event["delta"], &Value::Null);
    let kind = event["type"].as_str().unwrap_or_default();
    match (kind, block["type"].as_str().or(delta["type"].as_str()).unwrap_or_default()) {
        ("content_block_start", "text") => draft.say(&block["text"]),
        ("content_block_start", "tool_use") => draft.call(index, &block["id"], &block["name"], none),
        ("content_block_start", "thinking" | "redacted_thinking") => draft.think(index, &[], block),
        ("content_block_delta", "text_delta") => draft.say(&delta["text"]),
        ("content_block_delta", "input_json_delta") => draft.call(index, none, none, &delta["partial_json"]),
        ("content_block_delta", "thinking_delta") => draft.think(index, &["thinking"], &delta["thinking"]),
        ("content_block_delta", "signature_delta") => draft.think(index, &["signature"], &delta["signature"]),
        ("message_delta", _) => draft.stop(&delta["stop_reason"]),
        ("message_stop", _) => draft.is_closed = true,
        _ => {}
    }
    let usage = event.get("usage").unwrap_or(&event["message"]["usage"]);
    let counts = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    draft.count(counts.map(|count| usage[count].as_u64()));
}
