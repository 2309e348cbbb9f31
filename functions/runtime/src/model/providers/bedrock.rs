//! Amazon Bedrock's ConverseStream, signed with the process's own role.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use trama_shared::models::{AwsIdentity, ModelName, Provider, Providers};

use super::{Prompt, body, function_name, tool_list};
use crate::model::{ToolCall, Turn, draft::Draft, transport::Trouble};

const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn is_claude(model: &ModelName) -> bool {
    model.provider == Provider::Bedrock && model.name.contains("anthropic.")
}

/// Its base URL, and an identity that has credentials.
async fn locate(all: &Providers) -> Result<(String, &AwsIdentity), Trouble> {
    let missing = || {
        Trouble::Final(
            "There is no AWS region or there are no credentials for Bedrock; the operator should set them".into(),
        )
    };
    let aws = all.aws.as_ref().ok_or_else(missing)?;
    aws.credentials().await.map_err(|error| {
        tracing::warn!(error = format!("{error:#}"), "a model call failed");
        missing()
    })?;
    let url =
        all.bedrock_url.clone().unwrap_or_else(|| format!("https://bedrock-runtime.{}.amazonaws.com", aws.region));
    Ok((url, aws))
}

/// The runtime has no call that is free, so this shows only that there are credentials and that it answers.
pub async fn probe(client: &Client, all: &Providers) -> Result<RequestBuilder, Trouble> {
    Ok(client.get(locate(all).await?.0))
}

pub async fn request(client: &Client, all: &Providers, prompt: &Prompt<'_>) -> Result<RequestBuilder, Trouble> {
    let (base, aws) = locate(all).await?;
    let url = format!("{base}/model/{}/converse-stream", utf8_percent_encode(&prompt.model.name, IN_A_PATH));
    let request = aws.request(client, "bedrock", Method::POST, &url, converse(prompt)).await;
    request.map_err(|_| Trouble::Final("The request to Bedrock could not be signed".into()))
}

fn converse(prompt: &Prompt) -> String {
    let mut messages = prompt.alternating(blocks);
    // Other models refuse a cache point, and Nova refuses one after a tool's result.
    let takes_one = is_claude(prompt.model)
        || (prompt.model.name.contains("amazon.nova") && matches!(prompt.turns.last(), Some(Turn::User(_))));
    if prompt.cache.is_some()
        && takes_one
        && let Some(content) = messages.last_mut().and_then(|message| message["content"].as_array_mut())
    {
        let point =
            if prompt.caches_long() { json!({"type": "default", "ttl": "1h"}) } else { json!({"type": "default"}) };
        content.push(json!({"cachePoint": point}));
    }
    let (mut fields, system) = (json!({}), prompt.system());
    fields["messages"] = messages.into();
    if !system.is_empty() {
        fields["system"] = json!([{"text": system.join("\n\n")}]);
    }
    if let Some(limit) = prompt.output_limit() {
        fields["inferenceConfig"] = json!({"maxTokens": limit});
    }
    let tools = tool_list(prompt, |name, description, schema| {
        format!(r#"{{"toolSpec":{{"name":{name},"description":{description},"inputSchema":{{"json":{schema}}}}}}}"#)
    });
    body(&fields, tools.map(|tools| ("toolConfig", format!(r#"{{"tools":{tools}}}"#))))
}

fn blocks(turn: &Turn) -> Vec<Value> {
    let said = |text: &str| (!text.trim().is_empty()).then(|| json!({"text": text}));
    let call = |call: &ToolCall| json!({"toolUse": {"toolUseId": call.id, "name": function_name(&call.name), "input": call.input().unwrap_or_default()}});
    match turn {
        Turn::System(_) | Turn::Background(_) => Vec::new(),
        Turn::User(text) => said(text).into_iter().collect(),
        Turn::Assistant { text, calls, thoughts } => {
            thoughts.iter().cloned().chain(said(text)).chain(calls.iter().map(call)).collect()
        }
        Turn::ToolResult { call, text } => {
            vec![json!({"toolResult": {"toolUseId": call, "content": [{"text": text}]}})]
        }
    }
}

pub fn absorb(draft: &mut Draft, event: &Value) {
    let Some((kind, event)) = event.as_object().and_then(|event| event.iter().next()) else { return };
    let (index, start, delta, none) =
        (&event["contentBlockIndex"], &event["start"]["toolUse"], &event["delta"], &Value::Null);
    match kind.as_str() {
        "contentBlockStart" if start.is_object() => draft.call(index, &start["toolUseId"], &start["name"], none),
        "contentBlockDelta" if delta["toolUse"].is_object() => {
            draft.call(index, none, none, &delta["toolUse"]["input"])
        }
        "contentBlockDelta" => {
            let reasoning = &delta["reasoningContent"];
            draft.say(&delta["text"]);
            draft.think(index, &["reasoningContent", "redactedContent"], &reasoning["redactedContent"]);
            if reasoning["text"].is_string() || reasoning["signature"].is_string() {
                // The text is required, even of reasoning that is not shown.
                draft.think(
                    index,
                    &["reasoningContent", "reasoningText", "text"],
                    reasoning.get("text").unwrap_or(&"".into()),
                );
                draft.think(index, &["reasoningContent", "reasoningText", "signature"], &reasoning["signature"]);
            }
        }
        "messageStop" => draft.stop(&event["stopReason"]),
        "metadata" => {
            let counts = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"];
            draft.count(counts.map(|count| event["usage"][count].as_u64()));
            draft.is_closed = true;
        }
        _ => {}
    }
}
