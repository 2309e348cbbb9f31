//! OpenAI's chat completions, which Ollama, vLLM and llama.cpp serve too.

use reqwest::{Client, Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use trama_shared::models::Endpoint;

use super::{Prompt, body, function_name, tool_list};
use crate::model::{ToolCall, Turn, draft::Draft};

fn to(client: &Client, endpoint: &Endpoint, method: Method, path: &str) -> RequestBuilder {
    let request = client.request(method, format!("{}/{path}", endpoint.base_url));
    endpoint.key.iter().fold(request, |request, key| request.bearer_auth(key.expose_secret()))
}

pub fn probe(client: &Client, endpoint: &Endpoint) -> RequestBuilder {
    to(client, endpoint, Method::GET, "models")
}

pub fn request(client: &Client, endpoint: &Endpoint, prompt: &Prompt) -> RequestBuilder {
    let mut fields = json!({"model": prompt.model.name, "stream": true, "stream_options": {"include_usage": true}});
    fields["messages"] = messages(&prompt.turns).into();
    if let Some(limit) = prompt.output_limit() {
        fields["max_completion_tokens"] = limit.into();
    }
    if let Some(effort) = prompt.facts.reasoning_effort_with_tools.as_deref().filter(|_| !prompt.tools.is_empty()) {
        fields["reasoning_effort"] = effort.into();
    }
    if let Some(cache) = prompt.cache {
        fields["prompt_cache_key"] = cache.key.clone().into();
    }
    let tools = tool_list(prompt, |name, description, schema| {
        format!(
            r#"{{"type":"function","function":{{"name":{name},"description":{description},"parameters":{schema}}}}}"#
        )
    });
    to(client, endpoint, Method::POST, "chat/completions").body(body(&fields, tools.map(|tools| ("tools", tools))))
}

fn messages(turns: &[Turn]) -> Vec<Value> {
    let call = |call: &ToolCall| {
        // Servers that parse earlier calls refuse the whole request over one that is not JSON. It was never run.
        let arguments = call.input().map_or("{}", |_| &call.arguments);
        json!({"id": call.id, "type": "function", "function": {"name": function_name(&call.name), "arguments": arguments}})
    };
    let mut messages = Vec::<Value>::new();
    for turn in turns {
        let mut message = match turn {
            Turn::System(text) | Turn::Background(text) => json!({"role": "system", "content": text}),
            Turn::User(text) => json!({"role": "user", "content": text}),
            Turn::Assistant { text, calls, .. } if calls.is_empty() => json!({"role": "assistant", "content": text}),
            Turn::Assistant { text, calls, .. } => {
                json!({"role": "assistant", "content": text, "tool_calls": Vec::from_iter(calls.iter().map(call))})
            }
            Turn::ToolResult { call, text } => json!({"role": "tool", "tool_call_id": call, "content": text}),
        };
        // Many models' templates take only one system message.
        if let Turn::System(text) | Turn::Background(text) = turn
            && let Some(system) = messages.pop_if(|last| last["role"] == "system")
        {
            message["content"] = format!("{}\n\n{text}", system["content"].as_str().unwrap_or_default()).into();
        }
        messages.push(message);
    }
    messages
}

pub fn absorb(draft: &mut Draft, event: &Value) {
    if event.is_null() {
        draft.is_closed = true;
        return;
    }
    let (choice, usage) = (&event["choices"][0], &event["usage"]);
    let delta = choice.get("delta").unwrap_or(&choice["message"]);
    draft.say(&delta["content"]);
    draft.say(&delta["refusal"]);
    for (place, call) in delta["tool_calls"].as_array().into_iter().flatten().enumerate() {
        draft.call(
            call.get("index").unwrap_or(&place.into()),
            &call["id"],
            &call["function"]["name"],
            &call["function"]["arguments"],
        );
    }
    let reason = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty());
    draft.stop(&reason.or(choice.get("message").map(|_| "stop")).into());
    let [hit, written] =
        ["cached_tokens", "cache_write_tokens"].map(|count| usage["prompt_tokens_details"][count].as_u64());
    // Here the prompt's count includes those two.
    let fresh = usage["prompt_tokens"]
        .as_u64()
        .map(|all| all.saturating_sub(hit.unwrap_or(0)).saturating_sub(written.unwrap_or(0)));
    draft.count([fresh, usage["completion_tokens"].as_u64(), hit, written]);
}
