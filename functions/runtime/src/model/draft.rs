//! A reply as it arrives, piece by piece, from any provider.

use std::collections::HashSet;

use serde_json::Value;
use trama_shared::{ids, redaction::redact};

use super::{
    Reply, ToolCall, Turn, fit,
    providers::{Prompt, function_name},
};
use crate::usage::Usage;

#[derive(Default)]
pub struct Draft {
    pub text: String,
    /// These two hold the index that the provider gave each.
    calls: Vec<(u64, ToolCall)>,
    thoughts: Vec<(u64, Value)>,
    thought_bytes: usize,
    /// With none, the reply is not whole.
    pub finish_reason: Option<String>,
    /// Uncached input, output, and what was read from and written to the cache. A provider counts them as it goes.
    counts: [Option<u64>; 4],
    /// The provider has said that nothing follows.
    pub is_closed: bool,
}

fn append(to: &mut Value, piece: &Value) {
    match (to, piece) {
        (Value::String(text), Value::String(piece)) => text.push_str(piece),
        (to @ Value::Null, piece) => *to = piece.clone(),
        _ => {}
    }
}

impl Draft {
    pub fn say(&mut self, piece: &Value) {
        self.text += piece.as_str().unwrap_or_default();
    }

    /// Some servers give every call the index 0, so it is a new id that begins a new call.
    pub fn call(&mut self, index: &Value, id: &Value, name: &Value, arguments: &Value) {
        let (index, id) = (index.as_u64().unwrap_or(0), id.as_str().unwrap_or_default());
        let at = self.calls.iter().rposition(|(known, call)| *known == index && (id.is_empty() || call.id == id));
        let at = at.unwrap_or_else(|| {
            self.calls.push((index, ToolCall { id: id.into(), ..ToolCall::default() }));
            self.calls.len() - 1
        });
        let call = &mut self.calls[at].1;
        if call.name.is_empty() {
            call.name = name.as_str().unwrap_or_default().into();
        }
        match arguments {
            Value::String(piece) => call.arguments += piece,
            Value::Null => {}
            whole => call.arguments += &whole.to_string(),
        }
    }

    /// Adds a piece to the field at `path` of a block of reasoning.
    pub fn think(&mut self, index: &Value, path: &[&str], piece: &Value) {
        if piece.is_null() {
            return;
        }
        self.thought_bytes += piece.as_str().map_or_else(|| piece.to_string().len(), str::len);
        let index = index.as_u64().unwrap_or(0);
        if self.thoughts.last().is_none_or(|(known, _)| *known != index) {
            self.thoughts.push((index, Value::Null));
        }
        if let Some((_, block)) = self.thoughts.last_mut() {
            append(path.iter().fold(block, |block, field| &mut block[field]), piece);
        }
    }

    pub fn count(&mut self, counts: [Option<u64>; 4]) {
        self.counts = std::array::from_fn(|n| counts[n].or(self.counts[n]));
    }

    /// Takes any provider's reason, and keeps it in OpenAI's words.
    pub fn stop(&mut self, reason: &Value) {
        let Some(reason) = reason.as_str() else { return };
        if matches!(reason, "tool_use" | "tool_calls") {
            // Many send no arguments at all for a tool that is called with none.
            self.calls
                .iter_mut()
                .filter(|(_, call)| call.arguments.is_empty())
                .for_each(|(_, call)| call.arguments = "{}".into());
        }
        let reason = match reason {
            "end_turn" | "stop_sequence" => "stop",
            "tool_use" => "tool_calls",
            "max_tokens" | "model_context_window_exceeded" => "length",
            "refusal" | "guardrail_intervened" | "content_filtered" => "content_filter",
            other => other,
        };
        self.finish_reason = Some(reason.into());
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
            + self.thought_bytes
            + self.calls.iter().map(|(_, call)| 100 + call.arguments.len()).sum::<usize>()
    }

    pub fn into_reply(self, prompt: &Prompt) -> Reply {
        let usage = match self.counts {
            [Some(fresh), Some(output), hit, written] => {
                Usage::new(fresh, output, hit.unwrap_or(0), written.unwrap_or(0))
            }
            _ => {
                let input = fit::tokens(&prompt.turns) + fit::tokens_of_tools(prompt.tools);
                Usage {
                    estimated: true,
                    ..Usage::new(input as u64, self.bytes().div_ceil(fit::BYTES_PER_TOKEN) as u64 + 1, 0, 0)
                }
            }
        };
        let call = |(_, ToolCall { id, name, arguments }): (u64, ToolCall)| {
            let offered = prompt.tools.iter().find(|tool| function_name(tool.name) == name);
            ToolCall { id, name: offered.map_or(name, |tool| tool.name.into()), arguments: redact(&arguments).into() }
        };
        // What a provider has withdrawn is not acted on, however whole it looks.
        let stands = self.finish_reason.as_deref() != Some("content_filter");
        let mut calls = Vec::from_iter(self.calls.into_iter().filter(|_| stands).map(call));
        name_calls(&prompt.turns, &mut calls);
        Reply {
            text: redact(&self.text).into(),
            thoughts: self.thoughts.into_iter().filter(|_| !calls.is_empty()).map(|(_, block)| block).collect(),
            calls,
            finish_reason: self.finish_reason.unwrap_or_default(),
            cost: prompt.facts.price.map(|price| usage.cost(price, prompt.caches_long())),
            usage,
        }
    }
}

/// Some servers give no ids, or the same ones in every turn. A session may move on to a provider that refuses those.
fn name_calls(earlier: &[Turn], calls: &mut [ToolCall]) {
    let answered = |turn: &Turn| if let Turn::ToolResult { call, .. } = turn { Some(call.clone()) } else { None };
    let mut taken: HashSet<_> = earlier.iter().filter_map(answered).collect();
    for call in calls {
        let is_plain = call.id.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c));
        if !is_plain || !(1..=40).contains(&call.id.len()) || !taken.insert(call.id.clone()) {
            call.id = format!("call_{}", ids::random().simple());
        }
    }
}
