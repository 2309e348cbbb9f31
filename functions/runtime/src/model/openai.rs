//! OpenAI's chat completions, which Ollama, vLLM and llama.cpp serve too.

use std::time::Duration;

use reqwest::{Client, Response, StatusCode, header};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{input::clip, secrets::redact, settings::Settings};

use super::{Reply, ToolCall, ToolDefinition, Turn, Usage, failed};
use crate::engine::Failure;

const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: usize = 1024 * 1024;

/// Why a try failed, in words that are safe to post in a room.
enum Trouble {
    Passing { message: String, retry_after: Option<Duration> },
    Final(String),
    Refused(String),
}

pub async fn complete(
    client: &Client,
    settings: &Settings,
    model: &str,
    turns: &[Turn],
    tools: &[ToolDefinition],
) -> Result<Reply, Failure> {
    let mut body = json!({"model": model, "messages": Vec::from_iter(turns.iter().map(message))});
    if !tools.is_empty() {
        body["tools"] = tools.iter().map(function).collect();
    }
    let mut pauses = PAUSES.into_iter();
    loop {
        match (send(client, settings, &body).await, pauses.next()) {
            (Ok(completion), _) => return completion.into_reply(tools).map_err(failed),
            (Err(Trouble::Passing { retry_after, .. }), Some(pause)) if retry_after <= Some(LONGEST_PAUSE) => {
                tokio::time::sleep(retry_after.unwrap_or(pause)).await;
            }
            (Err(Trouble::Passing { message, .. } | Trouble::Final(message)), _) => return Err(failed(message)),
            (Err(Trouble::Refused(message)), _) => return Err(Failure::new(Failure::REFUSED, message)),
        }
    }
}

/// A function's name may not hold a dot.
fn function_name(tool: &str) -> String {
    tool.replace('.', "_")
}

fn function(tool: &ToolDefinition) -> Value {
    let name = function_name(tool.name);
    json!({"type": "function", "function": {"name": name, "description": tool.description, "parameters": tool.parameters}})
}

fn message(turn: &Turn) -> Value {
    let call = |call: &ToolCall| {
        // Servers that parse earlier calls refuse the whole request over one that is not JSON.
        let arguments = call.input().map_or("{}", |_| &call.arguments);
        json!({"id": call.id, "type": "function", "function": {"name": function_name(&call.name), "arguments": arguments}})
    };
    match turn {
        Turn::System(text) => json!({"role": "system", "content": text}),
        Turn::User(text) => json!({"role": "user", "content": text}),
        Turn::Assistant { text, calls } if calls.is_empty() => json!({"role": "assistant", "content": text}),
        Turn::Assistant { text, calls } => {
            json!({"role": "assistant", "content": text, "tool_calls": Vec::from_iter(calls.iter().map(call))})
        }
        Turn::ToolResult { call, text } => json!({"role": "tool", "tool_call_id": call, "content": text}),
    }
}

async fn send(client: &Client, settings: &Settings, body: &Value) -> Result<Completion, Trouble> {
    let mut request = client.post(format!("{}/chat/completions", settings.openai_base_url)).json(body);
    if let Some(key) = &settings.openai_api_key {
        request = request.bearer_auth(key.expose_secret());
    }
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    let retry_after = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let bytes = read_bounded(response).await?;
    if status.is_success() {
        return serde_json::from_slice(&bytes)
            .map_err(|_| Trouble::Final("The model server's answer is not a chat completion".into()));
    }
    let message = format!("The model server answered {status}{}", explanation(settings, status, &bytes));
    Err(match status.as_u16() {
        408 | 409 | 429 | 500.. => Trouble::Passing { message, retry_after: retry_after.map(Duration::from_secs) },
        400 | 413 | 422 => Trouble::Refused(message),
        _ => Trouble::Final(message),
    })
}

/// The server's address is the operator's business, so it reaches neither the room nor the log.
fn unreachable(error: reqwest::Error) -> Trouble {
    tracing::warn!(error = format!("{:#}", anyhow::Error::from(error.without_url())), "a model call failed");
    let message = "The model server could not be reached; the operator should check `OPENAI_BASE_URL`".into();
    Trouble::Passing { message, retry_after: None }
}

async fn read_bounded(mut response: Response) -> Result<Vec<u8>, Trouble> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_RESPONSE_BYTES {
            return Err(Trouble::Final("The model server's answer is larger than 1 MB".into()));
        }
    }
    Ok(bytes)
}

fn explanation(settings: &Settings, status: StatusCode, body: &[u8]) -> String {
    // These answers tend to quote part of the key.
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        return "; the operator should check `OPENAI_API_KEY`".into();
    }
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let Some(said) = [&body["error"]["message"], &body["error"], &body["message"]].into_iter().find_map(Value::as_str)
    else {
        return String::new();
    };
    let said =
        settings.openai_api_key.as_ref().map_or(said.into(), |key| said.replace(key.expose_secret(), "[redacted]"));
    format!(": {}", clip(&redact(&said), 300))
}

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    usage: Option<TokenCounts>,
}

#[derive(Deserialize)]
struct Choice {
    message: Message,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<String>,
    refusal: Option<String>,
    tool_calls: Option<Vec<Call>>,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenCounts {
    prompt_tokens: u64,
    completion_tokens: u64,
}

impl Completion {
    fn into_reply(self, tools: &[ToolDefinition]) -> Result<Reply, String> {
        let Choice { message, finish_reason } =
            self.choices.into_iter().next().ok_or("The model server's answer has no choices")?;
        let TokenCounts { prompt_tokens: input_tokens, completion_tokens: output_tokens } =
            self.usage.unwrap_or_default();
        let call = |Call { id, function }| {
            let offered = tools.iter().find(|tool| function_name(tool.name) == function.name);
            ToolCall {
                id,
                name: offered.map_or(function.name, |tool| tool.name.into()),
                arguments: redact(&function.arguments).into(),
            }
        };
        Ok(Reply {
            text: redact(&message.content.or(message.refusal).unwrap_or_default()).into(),
            calls: message.tool_calls.into_iter().flatten().map(call).collect(),
            finish_reason: finish_reason.unwrap_or("stop".into()),
            usage: Usage { input_tokens, output_tokens, total_tokens: input_tokens.saturating_add(output_tokens) },
        })
    }
}
