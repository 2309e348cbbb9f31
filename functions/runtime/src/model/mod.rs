//! Conversations with a model, in terms that no provider owns.

mod openai;

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trama_shared::{
    Ctx, Error, Kind, Result,
    settings::{ModelName, Provider, Settings},
    time::Time,
};

use crate::engine::Failure;

/// For one call, its retries included.
pub const TIMEOUT: Duration = Duration::from_secs(300);
const ALIASES: [&str; 4] = ["default", "default-chat", "default-fast", "default-reasoning"];

pub const HOW_TO_CONFIGURE: &str = "No model is configured. The operator sets `TRAMA_MODEL=openai/<model name>`, with \
    `OPENAI_API_KEY` for OpenAI or `OPENAI_BASE_URL` for another compatible server, and starts Trama again.";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    System(String),
    User(String),
    Assistant {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        calls: Vec<ToolCall>,
    },
    ToolResult {
        call: String,
        text: String,
    },
}

/// The bytes of text in these turns.
pub(crate) fn size(turns: &[Turn]) -> usize {
    let size = |(Turn::System(text)
                | Turn::User(text)
                | Turn::Assistant { text, .. }
                | Turn::ToolResult { text, .. }): &Turn| text.len();
    turns.iter().map(size).sum()
}

/// The start of `text`, in at most `bytes`, with an ellipsis where it was cut.
pub(crate) fn excerpt(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))])
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON at all.
    pub arguments: String,
}

impl ToolCall {
    pub fn input(&self) -> Option<Map<String, Value>> {
        serde_json::from_str(&self.arguments).ok()
    }
}

pub struct ToolDefinition {
    pub name: &'static str,
    pub description: &'static str,
    pub parameters: Arc<Map<String, Value>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    pub finish_reason: String,
    pub usage: Usage,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
}

impl Usage {
    pub fn plus(self, other: Usage) -> Usage {
        Usage {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            total_tokens: self.total_tokens.saturating_add(other.total_tokens),
        }
    }
}

/// The model that a request means. Members choose only among those that the operator has configured.
pub fn choose(settings: &Settings, asked: Option<&str>) -> Result<ModelName> {
    let unknown = |message: String| Error::new(Kind::NotFound, message).code("MODEL_NOT_FOUND");
    let default = settings.default_model.clone().ok_or_else(|| unknown(HOW_TO_CONFIGURE.into()))?;
    let full_name = default.to_string();
    let means_default = |asked: &str| {
        ALIASES.into_iter().chain([&*default.name, &*full_name]).any(|name| name.eq_ignore_ascii_case(asked))
    };
    match asked {
        Some(asked) if !means_default(asked) => {
            Err(unknown(format!("The model {asked} is not configured; {full_name} is")))
        }
        _ => Ok(default),
    }
}

/// The inner error is the provider's, and is the call's outcome. The outer one is ours, and worth a retry.
pub(crate) async fn complete(
    ctx: &Ctx,
    model: &ModelName,
    turns: &[Turn],
    tools: &[ToolDefinition],
    deadline: Option<Time>,
) -> Result<Result<Reply, Failure>> {
    let client = ctx.http_client().await?;
    let call = match model.provider {
        Provider::OpenAi => openai::complete(client, &ctx.settings, &model.name, turns, tools),
    };
    let time_left =
        deadline.map(|deadline| Duration::from_millis((deadline.millis() - ctx.now().millis()).max(0) as u64));
    let (limit, overrun) = match time_left.filter(|left| *left < TIMEOUT) {
        Some(left) => (left, Failure::past_deadline()),
        None => (TIMEOUT, failed(format!("The model did not answer within {} seconds", TIMEOUT.as_secs()))),
    };
    Ok(tokio::time::timeout(limit, call).await.unwrap_or(Err(overrun)))
}

fn failed(message: impl Into<String>) -> Failure {
    Failure::new("model_error", message)
}
