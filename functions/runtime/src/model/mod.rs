//! Conversations with a model, in terms that no provider owns.

mod call;
mod draft;
mod fit;
mod providers;
mod quote;
mod transport;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

pub use call::TIMEOUT;
pub(crate) use call::{Request, complete, room_for_recall};
pub(crate) use fit::{BYTES_PER_TOKEN, excerpt};
pub use fit::{fit, room_for_history, tokens};
pub(crate) use quote::Quote;
pub use transport::probe;

use trama_shared::records::budgets::UNPRICED_TOKEN;

use crate::usage::{Cost, Usage};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    System(String),
    /// Part of the system prompt, whose middle lines are left out where it does not fit.
    Background(String),
    User(String),
    Assistant {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        calls: Vec<ToolCall>,
        /// The provider's own signed blocks, which it wants back, untouched, with the calls' results.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        thoughts: Vec<Value>,
    },
    ToolResult {
        call: String,
        text: String,
    },
}

impl Turn {
    pub fn assistant(text: String) -> Self {
        Turn::Assistant { text, calls: Vec::new(), thoughts: Vec::new() }
    }

    pub fn is_prompt(&self) -> bool {
        matches!(self, Turn::System(_) | Turn::Background(_))
    }

    /// The system prompt, and all that follows it.
    pub fn split_prompt(turns: &[Turn]) -> (&[Turn], &[Turn]) {
        turns.split_at(turns.iter().take_while(|turn| turn.is_prompt()).count())
    }

    pub fn last_question(turns: &[Turn]) -> &str {
        turns
            .iter()
            .rev()
            .find_map(|turn| if let Turn::User(text) = turn { Some(text.as_str()) } else { None })
            .unwrap_or_default()
    }

    pub fn has_thoughts(&self) -> bool {
        matches!(self, Turn::Assistant { thoughts, .. } if !thoughts.is_empty())
    }

    /// Signed thoughts hold only for the model, and after the very prompt, that they were made with.
    pub fn forget_thoughts(&mut self) {
        if let Turn::Assistant { thoughts, .. } = self {
            thoughts.clear();
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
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

pub struct ToolDefinition<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub parameters: &'a RawValue,
}

/// Asks the provider to keep the prompt, so that the session's next call costs less.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cache {
    /// Calls with different keys share nothing.
    pub key: String,
    /// For an hour, where there is a choice, and not five minutes.
    pub is_long: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub thoughts: Vec<Value>,
    /// In OpenAI's words: `stop`, `length`, `tool_calls` or `content_filter`.
    pub finish_reason: String,
    pub usage: Usage,
    /// What it cost at the prices of the time, if the model had any.
    pub cost: Option<Cost>,
}

impl Reply {
    /// What it counts for against budgets.
    pub fn charge(&self) -> u64 {
        self.cost.map_or(self.usage.total_tokens * UNPRICED_TOKEN, Cost::total)
    }
}
