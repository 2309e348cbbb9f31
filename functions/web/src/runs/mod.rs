//! The list of runs, and the console of one.

pub mod approvals;
mod graph;
mod timeline;

use std::sync::Arc;

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{
    Result,
    ids::{MemberId, RunId},
    records::runs::RunStatus,
    time::Time,
};

use crate::{
    markdown,
    page::Page,
    parts::{
        act, badge, check, code, dialog, dollars, empty, field, hinted, onward, section, table, tabs, time, words,
    },
    view::{Names, View},
};
use timeline::Timeline;

const FILTERS: [(&str, Option<&str>); 4] = [
    ("All", None),
    ("Under way", Some("queued,running")),
    ("Need approval", Some("waiting_human")),
    ("Failed", Some("failed")),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    id: RunId,
    user_id: MemberId,
    agent_id: Option<MemberId>,
    kind: String,
    status: RunStatus,
    parent_run_id: Option<RunId>,
    manager_run_id: Option<RunId>,
    usage: Usage,
    charge_nano_usd: u64,
    #[serde(default)]
    input: Value,
    #[serde(default)]
    output: Value,
    #[serde(default)]
    error: Value,
    created_at: Time,
    completed_at: Option<Time>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    total_tokens: u64,
}

impl Run {
    fn named(&self) -> impl Iterator<Item = MemberId> {
        self.agent_id.into_iter().chain([self.user_id])
    }

    fn title(&self, names: &Names) -> String {
        match (self.agent_id, self.kind.as_str()) {
            (Some(agent), _) => names.of(agent).into(),
            (_, "react") => "Agent loop".into(),
            (_, "fsm") => "State machine".into(),
            (_, kind) => words(kind),
        }
    }

    fn duration(&self) -> String {
        self.completed_at.map_or("—".into(), |end| timeline::span(self.created_at, end))
    }
}

pub async fn list(view: Arc<View>) -> Result<Page> {
    let status = view.param("status");
    let runs = view
        .list::<Run>(
            "list_runs",
            "data",
            json!({"all": true, "limit": 30, "status": status, "cursor": view.param("cursor")}),
        )
        .await?;
    let names = view.names(Vec::from_iter(runs.items.iter().flat_map(Run::named))).await?;
    let rows = html! {
        @for run in &runs.items {
            tr {
                td { a href=(view.url(format_args!("/runs/{}", run.id))) { (run.title(&names)) } }
                td { (badge(run.status)) }
                td { (names.of(run.user_id)) }
                td { (time(run.created_at)) }
                td { (run.duration()) }
                td { (dollars(run.charge_nano_usd)) }
            }
        }
    };
    let body = html! {
        (tabs("Status", FILTERS.map(|(name, filter)| (name, view.with(&[("status", filter)]), filter == status))))
        @if runs.items.is_empty() {
            (empty("run", "No runs here", "Mention an agent in a room, and each step that it takes is kept here."))
        }
        @else { (table(&["Run", "Status", "Asked by", "Began", "Took", "Cost"], "", rows)) }
        (onward(runs.next.map(|cursor| view.with(&[("status", status), ("cursor", Some(&cursor))])), "Older"))
    };
    Ok(Page::plain("Runs", html! {}, body))
}

fn controls(view: &View, run: &Run) -> Markup {
    let (id, next) = (json!({"runId": run.id}), view.url("/runs/{runId}"));
    let may_steer = view.manages(Some(run.user_id));
    let fork = html! {
        p.quiet { "A fork begins with all that this run had done by then. It posts nothing in a room." }
        (hinted("From event", "Leave it empty to begin at the first model call.", html! {
            input type="number" name="fromSequence" min="1";
        }))
        (field("Another model", html! { input name="model" placeholder="provider/name, or an alias"; }))
        (field("Another question", html! { textarea name="message" rows="2" {} }))
        (field("Another system prompt", html! { textarea name="systemPrompt" rows="2" {} }))
        (check("repeatSideEffects", None, false, "Let it write again without asking", ""))
    };
    html! {
        @if may_steer && run.completed_at.is_none() {
            (act("cancel_run", id.clone()).asking("Cancel this run?").danger("Cancel"))
        }
        @if may_steer && run.kind == "agent" && run.manager_run_id.is_none() &&
            matches!(run.status, RunStatus::Failed | RunStatus::Cancelled) {
            (act("retry_run", id.clone()).then(next.clone()).primary("Retry"))
        }
        button type="button" data-open="fork" { "Fork" }
        (dialog("fork", "Fork this run", act("fork_run", id).then(next).form("Start the fork", fork)))
    }
}

pub async fn console(view: Arc<View>) -> Result<Page> {
    let id = json!({"runId": view.param("run")});
    let (run, fsm, timeline, requests): (Run, graph::Fsm, _, _) = futures::try_join!(
        view.read("get_run", id.clone()),
        view.read("get_run_fsm", id.clone()),
        Timeline::load(&view),
        approvals::of_run(&view, id.clone()),
    )?;
    let names = view.names(Vec::from_iter(run.named())).await?;
    let fact = |name, value: Markup| html! { div { dt { (name) } dd { (value) } } };
    let body = html! {
        @if run.completed_at.is_none() { i hidden data-poll="2" {} }
        dl.facts {
            (fact("Status", badge(run.status)))
            (fact("Asked by", html! { (names.of(run.user_id)) }))
            (fact("Began", time(run.created_at)))
            (fact("Took", html! { (run.duration()) }))
            (fact("Tokens", html! { (run.usage.total_tokens) }))
            (fact("Cost", html! { (dollars(run.charge_nano_usd)) }))
        }
        p.links {
            @if let (Some(room), Some(message), "agent") =
                (run.input["channelId"].as_str(), run.input["messageId"].as_str(), run.kind.as_str()) {
                a href=(view.url(format_args!("/c/{room}?t={message}"))) { "Open its thread" }
            }
            @if let Some(parent) = run.parent_run_id {
                a href=(view.url(format_args!("/runs/{parent}"))) { "The run that it came from" }
            }
        }
        .console {
            div {
                @if let Some(message) = run.error["message"].as_str() { p.alarm { (message) } }
                (requests)
                @if !run.output.is_null() {
                    (section(
                        "Result",
                        "",
                        run.output["content"].as_str().map_or_else(|| code(&run.output), markdown::message),
                    ))
                }
                (timeline.calls())
                (timeline.draw(&view, run.created_at))
            }
            (section("Path", "", fsm.draw()))
        }
    };
    Ok(Page::wide(&format!("Run · {}", run.title(&names)), controls(&view, &run), html! { .column.broad { (body) } }))
}
