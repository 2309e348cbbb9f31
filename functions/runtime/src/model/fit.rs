//! Fitting a conversation into a model's context window.
//!
//! Tokens are estimated, since every model counts its own way. Where the estimate is too low the provider refuses, and
//! the call is tried again with less.

use trama_shared::models::Facts;

use super::{ToolDefinition, Turn};

/// How much history is read for a model whose window is not known.
const ASSUMED_WINDOW: usize = 32_768;
/// However large the window, every turn pays for its history again.
const MOST_HISTORY: usize = 200_000;
pub(super) const MOST_OUTPUT: usize = 32_000;
const TOKENS_PER_TURN: usize = 4;
pub(crate) const BYTES_PER_TOKEN: usize = 3;
/// A tool's result is never cut below this.
const LEAST_RESULT_BYTES: usize = 200;

/// English takes about four bytes for a token, code three, and Chinese three for each of its characters.
pub(super) fn estimate(text: &str) -> usize {
    text.len().div_ceil(BYTES_PER_TOKEN)
}

pub fn tokens(turns: &[Turn]) -> usize {
    let of_turn = |turn: &Turn| match turn {
        Turn::System(text) | Turn::Background(text) | Turn::User(text) | Turn::ToolResult { text, .. } => {
            estimate(text)
        }
        Turn::Assistant { text, calls, .. } => {
            estimate(text) + calls.iter().map(|call| estimate(&call.arguments)).sum::<usize>()
        }
    };
    turns.iter().map(|turn| TOKENS_PER_TURN + of_turn(turn)).sum()
}

pub(super) fn tokens_of_tools(tools: &[ToolDefinition]) -> usize {
    tools.iter().map(|tool| estimate(tool.description) + estimate(tool.parameters.get())).sum()
}

/// What is kept free for the answer.
pub(super) fn room_for_output(facts: &Facts) -> Option<usize> {
    let limits = [facts.max_output_tokens, facts.context_window.map(|window| window / 4)];
    limits.into_iter().flatten().min().map(|limit| limit.min(MOST_OUTPUT))
}

pub(super) fn room_for_prompt(facts: &Facts) -> Option<usize> {
    facts.context_window.map(|window| window - room_for_output(facts).unwrap_or(0))
}

pub fn room_for_history(facts: &Facts) -> usize {
    facts.context_window.unwrap_or(ASSUMED_WINDOW).min(MOST_HISTORY)
}

/// The start of `text`, in at most `bytes`, with an ellipsis where it was cut.
pub(crate) fn excerpt(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))])
    }
}

/// Brings the turns within `budget` as far as it can, by leaving out earlier exchanges, then background, and then the
/// ends of tools' results. Instructions and the last question stay whole, and no call is parted from its result.
pub fn fit(turns: &mut Vec<Turn>, budget: usize) {
    let (mut excess, mut first_kept) = (tokens(turns).saturating_sub(budget), 0);
    turns.iter_mut().filter(|_| excess > 0).for_each(Turn::forget_thoughts);
    for question in (0..turns.len()).filter(|at| matches!(turns[*at], Turn::User(_))) {
        if excess == 0 {
            break;
        }
        let dropped = turns[first_kept..question].chunks(1).filter(|turn| !turn[0].is_prompt());
        (excess, first_kept) = (excess.saturating_sub(dropped.map(tokens).sum()), question);
    }
    let mut places = 0..;
    turns.retain(|turn| places.next() >= Some(first_kept) || turn.is_prompt());

    let mut excess = excess * BYTES_PER_TOKEN;
    let mut shorten = |text: &mut String, cut: fn(&str, usize) -> String| {
        let shorter = cut(text, text.len().saturating_sub(excess));
        excess = excess.saturating_sub(text.len() - shorter.len());
        *text = shorter;
    };
    for turn in turns.iter_mut() {
        if let Turn::Background(text) = turn {
            shorten(text, outer_lines);
        }
    }
    for turn in turns.iter_mut() {
        if let Turn::ToolResult { text, .. } = turn {
            shorten(text, |text, bytes| excerpt(text, bytes.max(LEAST_RESULT_BYTES)));
        }
    }
    turns.retain(|turn| !matches!(turn, Turn::Background(text) if text.is_empty()));
}

/// Whole lines from both ends, within `bytes`. The first is a heading, without which the rest is not shown.
fn outer_lines(text: &str, mut bytes: usize) -> String {
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let mut is_kept = vec![false; lines.len()];
    for at in (0..lines.len()).map(|n| if n % 2 == 0 { n / 2 } else { lines.len() - 1 - n / 2 }) {
        is_kept[at] = lines[at].len() <= bytes && (at == 0 || is_kept[0]);
        bytes -= if is_kept[at] { lines[at].len() } else { 0 };
    }
    lines.into_iter().zip(is_kept).filter_map(|(line, is_kept)| is_kept.then_some(line)).collect()
}
