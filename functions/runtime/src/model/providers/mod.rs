//! What each provider is sent, and how its events add up to a reply.

mod anthropic;
mod bedrock;
mod openai;

use std::{borrow::Cow, collections::BTreeMap};

use reqwest::{Client, RequestBuilder, header::CONTENT_TYPE};
use serde_json::{Value, json, value::RawValue};
use trama_shared::{
    models::{Facts, ModelName, Provider, Providers},
    redaction::without,
    secrets::sha256_hex,
    store::to_json,
};

use super::{Cache, ToolDefinition, Turn, draft::Draft, fit, transport::Trouble};

pub struct Prompt<'a> {
    pub model: &'a ModelName,
    pub facts: Facts,
    pub turns: Vec<Turn>,
    pub tools: &'a [ToolDefinition<'a>],
    pub cache: Option<&'a Cache>,
    pub affordable: Option<usize>,
}

impl Prompt<'_> {
    /// Whether what it writes to the cache is charged at the price for an hour.
    pub fn caches_long(&self) -> bool {
        self.cache.is_some_and(|cache| cache.is_long)
            && (self.model.provider == Provider::Anthropic || bedrock::is_claude(self.model))
    }

    /// None for a model whose own is not known, since it may refuse any other, unless the budget is short.
    fn output_limit(&self) -> Option<usize> {
        self.affordable.or(self.facts.max_output_tokens.and(fit::room_for_output(&self.facts)))
    }

    /// For the providers that take it apart from the messages. Their caches go by content alone, so a cache's key
    /// is made part of the content.
    fn system(&self) -> Vec<String> {
        let texts = self.turns.iter().filter_map(|turn| match turn {
            Turn::System(text) | Turn::Background(text) => Some(text.clone()),
            _ => None,
        });
        self.cache.map(|cache| format!("Conversation {}", cache.key)).into_iter().chain(texts).collect()
    }

    /// Messages of `blocks`, which begin with the user's and then alternate, as Anthropic and Bedrock require.
    fn alternating(&self, blocks: impl Fn(&Turn) -> Vec<Value>) -> Vec<Value> {
        let mut messages = Vec::<(&str, Vec<Value>)>::new();
        for turn in &self.turns {
            let (role, content) =
                (if matches!(turn, Turn::Assistant { .. }) { "assistant" } else { "user" }, blocks(turn));
            match messages.last_mut() {
                _ if content.is_empty() => {}
                Some((last, earlier)) if *last == role => earlier.extend(content),
                _ => messages.push((role, content)),
            }
        }
        if messages.first().is_none_or(|(role, _)| *role != "user") {
            messages.insert(0, ("user", blocks(&Turn::User("Begin.".into()))));
        }
        messages.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
    }
}

/// A function's name has up to 64 letters, digits and underscores, since Nova stumbles on hyphens. No two tools get the same.
pub fn function_name(tool: &str) -> String {
    let Some((group, name)) = tool.split_once('.') else { return tool.into() };
    let joined = format!("{group}{}{name}", if group == "utility" { "_" } else { "__" });
    let mut function = joined.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if function != joined || function.len() > 64 {
        function.truncate(function.floor_char_boundary(55));
        function += &format!("_{}", &sha256_hex(tool.as_bytes())[..8]);
    }
    function
}

/// A request's JSON. Tools' schemas are most of it, and are kept as text, so they are joined on as text.
fn body(fields: &Value, tools: Option<(&str, String)>) -> String {
    let mut body = to_json(fields);
    if let Some((name, tools)) = tools {
        body.replace_range(body.len() - 1.., &format!(",\"{name}\":{tools}}}"));
    }
    body
}

/// Providers refuse alternatives at a schema's top, and Nova most other keywords there. Calls are checked against all of it.
fn acceptable<'a>(model: &ModelName, schema: &'a str) -> Cow<'a, str> {
    const ALTERNATIVES: [&str; 3] = ["oneOf", "anyOf", "allOf"];
    let is_nova = model.provider == Provider::Bedrock && model.name.contains("nova");
    if !is_nova && !schema.contains("Of\"") {
        return schema.into();
    }
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(schema).unwrap_or_default();
    fields.retain(|key, _| match is_nova {
        true => ["type", "properties", "required", "$defs", "definitions"].contains(&key.as_str()),
        false => !ALTERNATIVES.contains(&key.as_str()),
    });
    to_json(&fields).into()
}

/// The JSON list of the tools, each as `shape` has it given its name, its description and its schema as JSON.
fn tool_list(prompt: &Prompt, shape: impl Fn(&str, &str, &str) -> String) -> Option<String> {
    let one = |tool: &ToolDefinition| {
        shape(
            &to_json(&function_name(tool.name)),
            &to_json(tool.description),
            &acceptable(prompt.model, tool.parameters.get()),
        )
    };
    (!prompt.tools.is_empty()).then(|| format!("[{}]", Vec::from_iter(prompt.tools.iter().map(one)).join(",")))
}

pub async fn request(client: &Client, all: &Providers, prompt: &Prompt<'_>) -> Result<RequestBuilder, Trouble> {
    let request = match prompt.model.provider {
        Provider::OpenAi => openai::request(client, &all.openai, prompt),
        Provider::Anthropic => anthropic::request(client, &all.anthropic, prompt),
        Provider::Bedrock => bedrock::request(client, all, prompt).await?,
    };
    Ok(request.header(CONTENT_TYPE, "application/json"))
}

pub async fn probe(client: &Client, all: &Providers, provider: Provider) -> Result<RequestBuilder, Trouble> {
    match provider {
        Provider::OpenAi => Ok(openai::probe(client, &all.openai)),
        Provider::Anthropic => Ok(anthropic::probe(client, &all.anthropic)),
        Provider::Bedrock => bedrock::probe(client, all).await,
    }
}

pub fn absorb(provider: Provider, draft: &mut Draft, event: &Value) {
    match provider {
        Provider::OpenAi => openai::absorb(draft, event),
        Provider::Anthropic => anthropic::absorb(draft, event),
        Provider::Bedrock => bedrock::absorb(draft, event),
    }
}

/// What says where the provider is, and what says who is calling it.
pub fn settings(provider: Provider) -> (&'static str, &'static str) {
    match provider {
        Provider::OpenAi => ("`OPENAI_BASE_URL`", "`OPENAI_API_KEY`"),
        Provider::Anthropic => ("`ANTHROPIC_BASE_URL`", "`ANTHROPIC_API_KEY`"),
        Provider::Bedrock => ("`AWS_REGION`", "the role's access to this model in Bedrock"),
    }
}

pub fn without_keys(all: &Providers, text: &str) -> String {
    without(text, [&all.openai.key, &all.anthropic.key].into_iter().flatten())
}
