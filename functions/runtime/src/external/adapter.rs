//! Turns what a coding agent prints into events and an answer. Each of these prints a JSON object on each line, if asked.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_channels::messages::MAX_BODY;
use trama_shared::{input::clip, redaction::redact, store::to_json};

use super::Report;

/// In characters. A whole report then fits a request.
const MAX_FIELD: usize = 4000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Claude,
    Codex,
    Cursor,
    OpenCode,
    /// Any other, whose whole output is its answer.
    Text,
}

impl Runtime {
    pub fn of_program(name: &str) -> Self {
        match name {
            "claude" => Self::Claude,
            "codex" => Self::Codex,
            "cursor-agent" | "agent" => Self::Cursor,
            "opencode" => Self::OpenCode,
            _ => Self::Text,
        }
    }
}

pub struct Adapter {
    runtime: Runtime,
    /// The lines that were no events.
    text: String,
    /// What it has said since it last called a tool.
    answer: Option<String>,
    failure: Option<String>,
    pub events: Vec<Report>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Secrets go first, since half of one would no longer be recognised.
fn brief(value: &Value) -> Value {
    let text = value.as_str().map_or_else(|| to_json(value), Into::into);
    if text.len() <= MAX_FIELD { value.clone() } else { clip(&redact(&text), MAX_FIELD).into() }
}

impl Adapter {
    pub fn new(runtime: Runtime) -> Self {
        Self { runtime, text: String::new(), answer: None, failure: None, events: Vec::new() }
    }

    pub fn read(&mut self, line: &str) {
        let event = serde_json::from_str::<Value>(line).ok().filter(|event| event["type"].is_string());
        match (self.runtime, event) {
            (Runtime::Claude | Runtime::Cursor, Some(event)) => self.read_claude_or_cursor(&event),
            (Runtime::Codex, Some(event)) => self.read_codex(&event),
            (Runtime::OpenCode, Some(event)) => self.read_opencode(&event),
            _ if self.text.len() < 4 * MAX_BODY => self.text.extend([line.trim_end_matches(['\r', '\n']), "\n"]),
            _ => {}
        }
    }

    /// The answer, or why the agent says that it has none.
    pub fn outcome(self) -> Result<String, Option<String>> {
        let answer = self.answer.unwrap_or(self.text);
        match self.failure {
            None if !answer.trim().is_empty() => Ok(clip(&redact(answer.trim()), MAX_BODY)),
            failure => Err(failure),
        }
    }

    fn add(&mut self, r#type: &'static str, mut payload: Value) {
        payload.as_object_mut().into_iter().flatten().for_each(|(_, field)| *field = brief(field));
        self.events.push(Report::new(r#type, payload));
    }

    fn say(&mut self, text: &Value) {
        self.answer.get_or_insert_default().push_str(text.as_str().unwrap_or_default());
        self.add("model.call.completed", json!({"content": text}));
    }

    fn call(&mut self, id: &Value, tool: &Value, input: &Value) {
        self.answer = Some(String::new());
        self.add("tool.call.requested", json!({"callId": id, "toolId": tool, "input": input}));
    }

    fn end_call(&mut self, id: &Value, output: &Value, has_failed: bool) {
        let (r#type, field) =
            if has_failed { ("tool.call.failed", "error") } else { ("tool.call.completed", "output") };
        self.add(r#type, json!({"callId": id, field: output}));
    }

    fn change(&mut self, path: &Value) {
        if path.is_string() {
            self.add("file.changed", json!({"path": path}));
        }
    }

    /// The input's tokens are in parts where cached ones are counted apart.
    fn count(&mut self, inputs: &[&Value], output: &Value, dollars: &Value) {
        if let Some(input) = inputs.iter().filter_map(|part| part.as_u64()).reduce(u64::saturating_add) {
            self.add("usage.recorded", json!({"inputTokens": input, "outputTokens": output, "costUsd": dollars}));
        }
    }

    fn fail(&mut self, message: &Value) {
        // Codex passes a provider's whole body on.
        let inner = message.as_str().and_then(|text| text.parse::<Value>().ok()).unwrap_or_default();
        self.failure =
            Some(inner["error"]["message"].as_str().or(message.as_str()).unwrap_or("It gave no reason").into());
    }

    /// The two differ only in how they print calls of tools.
    fn read_claude_or_cursor(&mut self, event: &Value) {
        for block in items(&event["message"]["content"]) {
            match block["type"].as_str() {
                Some("text") if event["type"] == "assistant" && event["error"].is_null() => self.say(&block["text"]),
                Some("tool_use") => self.call(&block["id"], &block["name"], &block["input"]),
                Some("tool_result") => {
                    self.end_call(&block["tool_use_id"], &block["content"], block["is_error"] == true)
                }
                _ => {}
            }
        }
        if event["tool_use_result"]["structuredPatch"].is_array() {
            self.change(&event["tool_use_result"]["filePath"]);
        }
        let calls = event["tool_call"].as_object().into_iter().flatten();
        for (tool, call) in calls.filter_map(|(name, call)| Some((name.strip_suffix("ToolCall")?, call))) {
            let has_failed = call["result"].get("success").is_none();
            if event["subtype"] == "started" {
                self.call(&event["call_id"], &json!(tool), &call["args"]);
            } else {
                self.end_call(&event["call_id"], &call["result"], has_failed);
            }
            if !has_failed && ["write", "edit", "delete"].contains(&tool) {
                self.change(&call["args"]["path"]);
            }
        }
        if event["type"] == "result" {
            let inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
                .map(|part| &event["usage"][part]);
            self.count(&inputs, &event["usage"]["output_tokens"], &event["total_cost_usd"]);
            match (event["is_error"] == true, event["result"].as_str()) {
                (true, _) => self.fail(event.get("result").unwrap_or(&event["subtype"])),
                // Cursor's result joins all that it said, before its calls too.
                (_, Some(result)) if self.runtime == Runtime::Claude || self.answer.is_none() => {
                    self.answer = Some(result.into())
                }
                _ => {}
            }
        }
    }

    fn read_codex(&mut self, event: &Value) {
        let (item, usage) = (&event["item"], &event["usage"]);
        match (event["type"].as_str().unwrap_or_default(), item["type"].as_str().unwrap_or_default()) {
            ("item.started", "command_execution") => {
                self.call(&item["id"], &json!("shell"), &json!({"command": item["command"]}))
            }
            ("item.started", "mcp_tool_call") => self.call(&item["id"], &item["tool"], &item["arguments"]),
            ("item.completed", "command_execution" | "mcp_tool_call") => self.end_call(
                &item["id"],
                item.get("aggregated_output").unwrap_or(&item["result"]),
                item["status"] != "completed",
            ),
            ("item.completed", "file_change") => {
                let has_failed = item["status"] != "completed";
                self.call(&item["id"], &json!("apply_patch"), &item["changes"]);
                self.end_call(&item["id"], &item["status"], has_failed);
                items(&item["changes"]).filter(|_| !has_failed).for_each(|change| self.change(&change["path"]));
            }
            ("item.completed", "agent_message") => {
                self.answer = None;
                self.say(&item["text"]);
            }
            ("turn.completed", _) => self.count(&[&usage["input_tokens"]], &usage["output_tokens"], &Value::Null),
            ("turn.failed", _) => self.fail(&event["error"]["message"]),
            _ => {}
        }
    }

    fn read_opencode(&mut self, event: &Value) {
        let (part, state) = (&event["part"], &event["part"]["state"]);
        match event["type"].as_str().unwrap_or_default() {
            "text" => self.say(&part["text"]),
            "tool_use" => {
                let has_failed = state["status"] != "completed";
                self.call(&part["callID"], &part["tool"], &state["input"]);
                self.end_call(&part["callID"], &state[if has_failed { "error" } else { "output" }], has_failed);
                if !has_failed && (part["tool"] == "write" || part["tool"] == "edit") {
                    self.change(&state["input"]["filePath"]);
                }
            }
            "step_finish" => {
                let tokens = &part["tokens"];
                self.count(
                    &[&tokens["input"], &tokens["cache"]["read"], &tokens["cache"]["write"]],
                    &tokens["output"],
                    &part["cost"],
                );
                // What it said before a call may be printed after it.
                if part["reason"] == "tool-calls" {
                    self.answer = Some(String::new());
                }
            }
            "error" => self.fail(&event["error"]["data"]["message"]),
            _ => {}
        }
    }
}
