//! One call to a model, with its retries.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use trama_shared::{
    Ctx, Result,
    models::{Facts, ModelName},
    time::Time,
};

use super::{
    Cache, Reply, ToolDefinition, Turn,
    fit::{self, fit},
    providers::Prompt,
    transport::{self, Trouble},
};
use crate::engine::Failure;

/// For one call, its retries included.
pub const TIMEOUT: Duration = Duration::from_secs(600);
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Request<'a> {
    pub model: &'a ModelName,
    pub turns: Vec<Turn>,
    pub tools: &'a [ToolDefinition<'a>],
    /// Whether the call may go without them, where the model cannot take them.
    pub tools_are_optional: bool,
    pub cache: Option<&'a Cache>,
    pub deadline: Option<Time>,
    /// The most tokens of output that the budget pays for.
    pub affordable: Option<usize>,
    /// Counts the tries that the provider may bill, and that gave no reply.
    pub broken: &'a AtomicU64,
    /// Is given the reply's text as it comes. Once it has had some, the call is not tried again.
    pub listener: Option<&'a mut (dyn FnMut(&str) + Send)>,
}

/// The inner error is the provider's, and is the call's outcome. The outer one is ours, and worth a retry.
pub async fn complete(ctx: &Ctx, request: Request<'_>) -> Result<Result<Reply, Failure>> {
    let client = ctx.http_client().await?;
    let time_left =
        request.deadline.map(|deadline| Duration::from_millis((deadline.millis() - ctx.now().millis()).max(0) as u64));
    let (limit, overrun) = match time_left.filter(|left| *left < TIMEOUT) {
        Some(left) => (left, Failure::new(Failure::PAST_DEADLINE, "The run passed its deadline")),
        None => (TIMEOUT, failed(format!("The model did not finish within {} seconds", TIMEOUT.as_secs()))),
    };
    Ok(tokio::time::timeout(limit, persist(ctx, client, request)).await.unwrap_or(Err(overrun)))
}

fn failed(message: String) -> Failure {
    Failure::new("model_error", message)
}

/// It counts as it is dropped, so also when a deadline cuts it off.
struct Try<'a> {
    broken: &'a AtomicU64,
    is_billed: bool,
}

impl Drop for Try<'_> {
    fn drop(&mut self) {
        self.broken.fetch_add(self.is_billed.into(), Ordering::Relaxed);
    }
}

async fn persist(ctx: &Ctx, client: &reqwest::Client, request: Request<'_>) -> Result<Reply, Failure> {
    let Request { model, turns, tools, tools_are_optional, cache, affordable, broken, mut listener, .. } = request;
    let (models, mut pauses) = (&ctx.settings.models, PAUSES.into_iter());
    let mut prompt = Prompt { model, facts: models.facts(model), turns, tools, cache, affordable };
    if tools.is_empty() || (tools_are_optional && !suit(&prompt.facts, tools)) {
        drop_tools(&mut prompt);
    }
    if let Some(room) = fit::room_for_prompt(&prompt.facts) {
        fit(&mut prompt.turns, room.saturating_sub(fit::tokens_of_tools(prompt.tools)));
    }
    loop {
        let (mut attempt, mut has_written) = (Try { broken, is_billed: false }, false);
        let mut tell = |piece: &str| {
            has_written = true;
            listener.iter_mut().for_each(|listener| listener(piece));
        };
        let outcome = transport::exchange(client, &models.providers, &prompt, &mut attempt.is_billed, &mut tell).await;
        // A short budget pays for one answer, and a listener cannot unhear one.
        let is_last_try = (has_written && listener.is_some()) || (attempt.is_billed && affordable.is_some());
        match outcome {
            Ok(draft) => {
                attempt.is_billed = false;
                return Ok(draft.into_reply(&prompt));
            }
            Err(Trouble::Passing { message, retry_after }) => match pauses.next() {
                Some(pause) if !is_last_try && retry_after <= Some(LONGEST_PAUSE) => {
                    tokio::time::sleep(retry_after.unwrap_or(pause.mul_f64(0.5 + fastrand::f64()))).await;
                }
                _ => return Err(failed(message)),
            },
            Err(Trouble::Refused(_)) if is_last_try => {
                return Err(failed("The model stopped partway, and refused to go on".into()));
            }
            Err(Trouble::Refused(message)) => ask_for_less(&mut prompt, tools_are_optional, message)?,
            Err(Trouble::Final(message)) => return Err(failed(message)),
        }
    }
}

/// Whether the model can be given tools that it could do without.
fn suit(facts: &Facts, tools: &[ToolDefinition]) -> bool {
    facts.calls_tools && fit::room_for_prompt(facts).is_none_or(|room| fit::tokens_of_tools(tools) <= room / 2)
}

/// How many tokens of a chat's history there is room for, beside its tools, its opening and what its tools may return.
pub fn room_for_recall(facts: &Facts, tools: &[ToolDefinition], opening: &[Turn]) -> usize {
    let Some(room) = fit::room_for_prompt(facts) else { return fit::room_for_history(facts) };
    let for_tools = if suit(facts, tools) { fit::tokens_of_tools(tools) + room / 8 } else { 0 };
    room.saturating_sub(for_tools + fit::tokens(opening)).min(fit::room_for_history(facts))
}

/// Providers refuse a prompt that has calls in it and no tools.
fn drop_tools(prompt: &mut Prompt) {
    prompt.tools = &[];
    let is_of_a_tool = |turn: &Turn| {
        matches!(turn, Turn::ToolResult { .. }) || matches!(turn, Turn::Assistant { calls, .. } if !calls.is_empty())
    };
    let question = prompt.turns.iter().rposition(|turn| matches!(turn, Turn::User(_))).unwrap_or(0);
    let current = prompt.turns.split_off(question);
    prompt.turns.retain(|turn| !is_of_a_tool(turn));
    prompt.turns.extend(current);
}

/// No two servers word a refusal alike, or give it a code. Any that is about something else ends the call.
fn ask_for_less(prompt: &mut Prompt, tools_are_optional: bool, refusal: String) -> Result<(), Failure> {
    let mentions = |words: &[&str]| words.iter().any(|word| refusal.to_lowercase().contains(word));
    // Signed thoughts hold only after the prompt that they were made with, and history or tools may have changed since.
    if mentions(&["thinking"]) && prompt.turns.iter().any(Turn::has_thoughts) {
        prompt.turns.iter_mut().for_each(Turn::forget_thoughts);
        return Ok(());
    }
    let effort = &mut prompt.facts.reasoning_effort_with_tools;
    if mentions(&["reasoning_effort"]) && effort.is_none() && !prompt.tools.is_empty() {
        *effort = Some("none".into());
        return Ok(());
    }
    let is_too_long = mentions(&[
        "context length",
        "context_length",
        "context size",
        "context window",
        "context limit",
        "too long",
        "too large",
        "too many tokens",
        "token limit",
        "maximum length",
    ]);
    let can_drop_tools =
        tools_are_optional && !prompt.tools.is_empty() && matches!(prompt.turns.last(), Some(Turn::User(_)));
    let size = fit::tokens(&prompt.turns);
    // What was said matters more than tools, so they go first unless they are the smaller part.
    let are_tools_at_fault = if is_too_long { fit::tokens_of_tools(prompt.tools) >= size } else { mentions(&["tool"]) };
    if is_too_long && !(can_drop_tools && are_tools_at_fault) {
        fit(&mut prompt.turns, size / 2);
        if fit::tokens(&prompt.turns) < size {
            return Ok(());
        }
    }
    if can_drop_tools && (are_tools_at_fault || is_too_long) {
        tracing::info!(model = %prompt.model, refusal, "a chat turn goes on without tools");
        drop_tools(prompt);
        return Ok(());
    }
    Err(if is_too_long { Failure::new(Failure::TOO_LONG, refusal) } else { failed(refusal) })
}
