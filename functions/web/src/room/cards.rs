//! What a message shows: its text, or the card that it carries.

use maud::{Markup, html};
use serde_json::json;
use trama_channels::messages::cards::RunGraph;
use trama_shared::{
    ids::{MemberId, RunId},
    records::runs::RunStatus,
};

use crate::{
    markdown,
    model::{Message, Report},
    parts::{act, badge, icon},
    runs::approvals::Request,
    view::{Names, View},
};

/// Those whose names its card shows.
pub fn named(message: &Message) -> impl Iterator<Item = MemberId> {
    let deciders = [
        message.approval.as_ref().and_then(|card| card.decided_by),
        message.report.as_ref().and_then(|report| Some(report.decision.as_ref()?.user_id)),
    ];
    deciders
        .into_iter()
        .flatten()
        .chain(message.run_graph.iter().flat_map(|graph| &graph.specialists).map(|node| node.agent_id))
}

fn console(view: &View, run: Option<RunId>, label: &str) -> Markup {
    html! {
        @if let Some(run) = run.filter(|_| !view.is_guest()) {
            a href=(view.url(format_args!("/runs/{run}"))) { (label) }
        }
    }
}

pub fn body(view: &View, message: &Message, names: &Names) -> Markup {
    let text = || markdown::message(&message.body);
    match message {
        Message { progress: Some(card), .. } => html! {
            .progress {
                (badge(card.status))
                @if matches!(card.status, RunStatus::Running | RunStatus::Queued) { (text()) }
                (console(view, message.run_id, "Open the run"))
            }
        },
        Message { approval: Some(card), run_id: Some(run), .. } => Request::of_card(*run, card).draw(view, names),
        Message { run_graph: Some(graph), .. } => {
            html! { .card { h3 { (icon("run")) "Plan" } (text()) (specialists(view, graph, names)) } }
        }
        Message { report: Some(report), .. } => {
            html! { .card { h3 { (icon("task")) "Review" } (text()) (review(view, message, report, names)) } }
        }
        Message { task_id: Some(task), .. } if !view.is_guest() => {
            html! { (text()) a href=(view.url(format_args!("/tasks/{task}"))) { "Open the task" } }
        }
        _ => text(),
    }
}

fn specialists(view: &View, graph: &RunGraph, names: &Names) -> Markup {
    html! {
        ul.nodes {
            @for node in &graph.specialists {
                li { (console(view, Some(node.run_id), names.of(node.agent_id))) (badge(node.status)) }
            }
        }
    }
}

fn review(view: &View, message: &Message, report: &Report, names: &Names) -> Markup {
    let choices = html! {
        input name="note" placeholder="Add a note" aria-label="A note";
        p.error role="alert" {}
        .buttons {
            // First, so that Enter in the note never approves.
            button data-input=(json!({"kind": "changes"})) { "Ask for changes" }
            button.primary data-input=(json!({"kind": "approved"})) { "Approve" }
            button.danger data-input=(json!({"kind": "rejected"})) { "Reject" }
        }
    };
    html! {
        @if let Some(decision) = &report.decision {
            p {
                (badge(&decision.kind))
                " by " (names.of(decision.user_id))
                @if let Some(note) = &decision.note { ": " (note) }
            }
        } @else if view.may("decide_report") && message.author_id != view.me() {
            (act("decide_report", json!({"messageId": message.id})).bare_form("stack", choices))
        } @else { (badge("pending")) }
    }
}
