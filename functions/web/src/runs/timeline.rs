//! What a run did, event by event, and its calls of tools.

use std::collections::HashSet;

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{Result, time::Time};

use crate::{
    parts::{badge, code, onward, section},
    view::View,
};

const PAGES: usize = 5;
/// The engine's own book-keeping, which is shown only when all events are asked for.
const ROUTINE: [&str; 7] =
    ["fsm.", "tool.authorization.", "tool.policy.", "tool.output.", "context.", "memory.", "runtime."];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    sequence: u64,
    created_at: Time,
    r#type: String,
    summary: Option<String>,
    payload: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    events: Vec<Event>,
    next_after: u64,
    has_more: bool,
}

pub fn span(from: Time, to: Time) -> String {
    match to.millis() - from.millis() {
        millis @ ..1000 => format!("{millis} ms"),
        millis @ ..120_000 => format!("{:.1} s", millis as f64 / 1000.0),
        millis @ ..7_200_000 => format!("{} min", millis / 60_000),
        millis => format!("{} h", millis / 3_600_000),
    }
}

impl Timeline {
    pub async fn load(view: &View) -> Result<Self> {
        let read = |after: Value| {
            view.read::<Self>("read_run_events", json!({"runId": view.param("run"), "limit": 200, "after": after}))
        };
        let mut all = read(json!(view.param("after"))).await?;
        for _ in 1..PAGES {
            if all.has_more {
                let next = read(json!(all.next_after)).await?;
                all = Self { events: all.events.into_iter().chain(next.events).collect(), ..next };
            }
        }
        Ok(all)
    }

    pub fn calls(&self) -> Markup {
        let of_calls =
            || self.events.iter().filter_map(|event| Some((event.r#type.strip_prefix("tool.call.")?, &event.payload)));
        // A call is requested again once it has been approved.
        let mut seen = HashSet::new();
        let calls = html! {
            @for (_, call) in of_calls().filter(|(stage, call)| *stage == "requested"
                && call["invocationId"].as_str().is_some_and(|id| seen.insert(id))) {
                @let (stage, last) = of_calls()
                    .rfind(|(_, later)| later["invocationId"] == call["invocationId"])
                    .unwrap_or(("requested", call));
                details.fold {
                    summary { code { (call["toolId"].as_str().unwrap_or_default()) } (badge(stage)) }
                    @for (label, part) in
                        [("Input", &call["input"]), ("Output", &last["output"]), ("Error", &last["error"])] {
                        @if !part.is_null() { h3 { (label) } (code(part)) }
                    }
                }
            }
        };
        html! { @if !calls.0.is_empty() { (section("Tool calls", "", calls)) } }
    }

    pub fn draw(&self, view: &View, began: Time) -> Markup {
        let all = view.param("all");
        let shown = self
            .events
            .iter()
            .filter(|event| all.is_some() || !ROUTINE.iter().any(|start| event.r#type.starts_with(start)));
        let body = html! {
            ol.timeline {
                @for event in shown {
                    li id={ "event-" (event.sequence) } { details {
                        summary {
                            span.name { (event.summary.as_ref().unwrap_or(&event.r#type)) }
                            span.quiet { "+" (span(began, event.created_at)) }
                        }
                        (code(&event.payload))
                        p.buttons {
                            span.quiet { "Event " (event.sequence) }
                            button type="button" data-open="fork" data-fill=(json!({"fromSequence": event.sequence})) {
                                "Fork from here"
                            }
                        }
                    } }
                }
            }
            (onward(
                self.has_more.then(|| view.with(&[("all", all), ("after", Some(&self.next_after.to_string()))])),
                "Later events",
            ))
            p {
                a href=(view.with(&[("all", all.xor(Some("1"))), ("after", view.param("after"))])) {
                    @if all.is_some() { "Hide the routine events" } @else { "Show every event" }
                }
            }
        };
        section("Timeline", "", body)
    }
}
