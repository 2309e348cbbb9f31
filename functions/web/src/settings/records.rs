//! What admins look back on: the action record, and jobs that have given up.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use trama_shared::{Result, ids::MemberId, time::Time};

use crate::{
    parts::{act, onward, section, table, time, words},
    view::View,
};

pub async fn actions(view: &View) -> Result<Markup> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Action {
        actor_id: MemberId,
        command: String,
        created_at: Time,
        target: Map<String, Value>,
    }
    let record =
        view.list::<Action>("list_actions", "actions", json!({"limit": 50, "cursor": view.param("cursor")})).await?;
    let names = view.names(Vec::from_iter(record.items.iter().map(|action| action.actor_id))).await?;
    let rows = html! { @for action in &record.items { tr {
        td { (time(action.created_at)) } td { (names.of(action.actor_id)) }
        td.wide {
            (words(&action.command))
            small {
                @for (name, value) in &action.target {
                    (name) ": " @if let Some(text) = value.as_str() { (text) } @else { (value) } br;
                }
            }
        }
    } } };
    Ok(html! {
        (section(
            "Action record",
            "Each change to the workspace's members, agents and settings, newest first.",
            table(&["When", "Who", "What"], "Nothing has been changed yet.", rows),
        ))
        (onward(record.next.map(|cursor| view.with(&[("cursor", Some(&cursor))])), "Older"))
    })
}

pub async fn jobs(view: &View) -> Result<Markup> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Job {
        job_id: String,
        kind: String,
        attempts: u32,
        last_error: Option<String>,
    }
    let jobs: Vec<Job> = view.items("list_parked_jobs", "jobs", json!({})).await?;
    let rows = html! { @for job in &jobs { tr {
        td { (words(&job.kind)) small { (job.attempts) " attempts" } }
        td.wide { (job.last_error.as_deref().unwrap_or_default()) }
        td.end { (act("retry_job", json!({"jobId": job.job_id})).button("Try again")) }
    } } };
    Ok(section(
        "Parked jobs",
        "Background work that kept failing waits here, so that nothing is lost.",
        table(&["Job", "Last error", ""], "No job is parked.", rows),
    ))
}
