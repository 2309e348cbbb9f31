//! A request for approval, wherever it is shown: in a thread, in the inbox and in a run's console.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_channels::messages::cards::ApprovalCard;
use trama_shared::{
    Result,
    ids::{MemberId, RunId},
    records::runs::ReviewStatus,
};

use crate::{
    parts::{act, badge, code, icon, section},
    view::{Names, View},
};

/// A human task.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    task_id: String,
    run_id: RunId,
    subject_hash: String,
    revision: u32,
    status: ReviewStatus,
    reason: Option<String>,
    requested_by: MemberId,
    allowed_decision_scopes: Vec<String>,
    decided_by: Option<MemberId>,
    metadata: Call,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call {
    tool_id: Option<String>,
    #[serde(default)]
    input: Value,
}

impl Request {
    pub fn of_card(run_id: RunId, card: &ApprovalCard) -> Self {
        let ApprovalCard {
            task_id,
            subject_hash,
            revision,
            tool_id,
            input,
            needs_admin,
            status,
            requested_by,
            decided_by,
        } = card.clone();
        let allowed_decision_scopes = (!needs_admin).then(|| "user".into()).into_iter().collect();
        let metadata = Call { tool_id, input };
        Self {
            task_id,
            run_id,
            subject_hash,
            revision,
            status,
            reason: None,
            requested_by,
            allowed_decision_scopes,
            decided_by,
            metadata,
        }
    }

    fn needs_admin(&self) -> bool {
        !self.allowed_decision_scopes.iter().any(|scope| scope == "user")
    }

    pub fn draw(&self, view: &View, names: &Names) -> Markup {
        let decide = |decision, always| {
            act(
                "decide_human_task",
                json!({
                    "runId": self.run_id, "taskId": self.task_id, "decision": decision, "alwaysAllow": always,
                    "expectedRevision": self.revision, "expectedSubjectHash": self.subject_hash,
                }),
            )
        };
        let (Call { tool_id, input }, is_admin, is_pending) =
            (&self.metadata, view.who.acts_as_admin(), self.status == ReviewStatus::Pending);
        // Nobody approves a call that they have not been shown.
        let is_shown = tool_id.is_none() || !input.is_null();
        let console = view.url(format_args!("/runs/{}", self.run_id));
        html! {
            .card.waiting[is_pending] {
                h3 {
                    (icon("shield"))
                    @if let Some(tool) = tool_id { "Use " code { (tool) } } @else { "Go on" }
                    (badge(self.status))
                }
                @if let Some(reason) = &self.reason {
                    p.quiet { (reason) "." " For " (names.of(self.requested_by)) "." }
                }
                @if !is_shown {
                    p { "Its input is too long to show here. Open the run to read it." }
                } @else if tool_id.is_some() {
                    (code(input))
                }
                @if let Some(decider) = self.decided_by { p.quiet { "Decided by " (names.of(decider)) "." } }
                @if is_pending && !view.manages(Some(self.requested_by)) {
                    p.quiet { "The one who asked, or an admin, decides this." }
                }
                @else if is_pending && view.may("decide_human_task") {
                    .buttons {
                        @if self.needs_admin() && !is_admin {
                            span.quiet { "An admin has to approve this." }
                        } @else if is_shown {
                            (decide("approved", false).primary("Approve"))
                        }
                        (decide("rejected", false).danger("Reject"))
                        @if is_admin && is_shown && tool_id.is_some() {
                            (decide("approved", true)
                                .asking("Approve this, and stop asking about this tool?")
                                .button("Always allow"))
                        }
                        @if view.path != console { a href=(console) { "Open the run" } }
                    }
                }
            }
        }
    }
}

async fn draw_all(view: &View, title: &str, requests: Vec<Request>) -> Result<Markup> {
    let names = view
        .names(Vec::from_iter(
            requests.iter().flat_map(|request| [request.decided_by, Some(request.requested_by)]).flatten(),
        ))
        .await?;
    Ok(html! {
        @if !requests.is_empty() {
            (section(title, "", html! {
                @for request in &requests { div id={ "task-" (request.task_id) } { (request.draw(view, &names)) } }
            }))
        }
    })
}

/// Those that the person can decide. It is empty if there are none.
pub async fn waiting(view: &View) -> Result<Markup> {
    let mut pending: Vec<Request> =
        if view.is_guest() { Vec::new() } else { view.items("list_human_tasks", "data", json!({})).await? };
    pending.retain(|request| view.who.acts_as_admin() || (request.requested_by == view.me() && !request.needs_admin()));
    pending.truncate(20);
    draw_all(view, "Waiting for your approval", pending).await
}

pub async fn of_run(view: &View, run: Value) -> Result<Markup> {
    draw_all(view, "Approvals", view.read("list_run_human_tasks", run).await?).await
}
