//! Finding and deciding human tasks. No agent or model ever decides one: these are no tools, and take no agent's token.

use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_shared::{
    Ctx, Error, Kind, Result,
    ids::{MemberId, RunId},
    input::{Choice, Limit, Line, ListCursor, Text},
    operation::{Form, Method, Operation, Route},
    principal::{Caller, Principal},
    redaction::redact,
    store::{Write, retry},
    time::Time,
};

use super::required_key;
use crate::{
    engine::{
        Fact, Run, Task,
        listing::List,
        reviews::{Review, Status, Subject, Verdict},
        steer::{conflict, steer},
    },
    shelf::Listed,
    tools::policy::Policies,
    views::{self, Part, run_route},
};

pub fn operations() -> Vec<Operation> {
    let handler =
        |ctx: Ctx, who: Caller, input: Decide| async move { retry(|| decide_exactly(&ctx, &who, &input)).await };
    vec![
        Operation::read(
            "list_human_tasks",
            "The pending human tasks of the runs that the caller can see, oldest run first.",
            list,
        )
        .route(Route::runtime(Method::Get, "/api/v1/runtime/human-tasks").form(Form::Whole))
        .not_for_guests(),
        Operation::read("list_run_human_tasks", "A run's human tasks, decided or not.", list_of_run)
            .route(run_route(Method::Get, "/human-tasks")),
        Operation::of_a_run(
            "decide_human_task",
            "Approve or reject exactly this revision of a human task. It needs an Idempotency-Key header.",
            handler,
        )
        .route(run_route(Method::Post, "/human-tasks/{taskId}/decision").code(Kind::Invalid, "INVALID_SESSION_COMMAND"))
        .not_for_guests()
        .provided("Only the run's user or an admin may, and only an admin where the tool's policy says so.")
        .audit("human_task", &["taskId", "status", "alwaysAllow"]),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct HumanTask {
    task_id: Part,
    run_id: RunId,
    state_id: String,
    state_attempt: u32,
    /// `tool`, `execution` for a call that may have been made, or `policy`.
    kind: &'static str,
    subject_ref: String,
    subject_hash: String,
    status: Status,
    revision: u32,
    requested_by: MemberId,
    /// `user` for the run's own, and `admin`.
    allowed_decision_scopes: Vec<&'static str>,
    requested_at: Time,
    reason: String,
    expires_at: Time,
    /// For a call, its `invocationId`, `toolId`, `sideEffectLevel` and exact `input`.
    metadata: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    decided_by: Option<MemberId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decided_at: Option<Time>,
}

impl HumanTask {
    fn of(run: &Run, number: usize, now: Time) -> Self {
        let (state, review @ Review { request, verdict, .. }) = (&run.state, &run.state.reviews.all[number]);
        let call = review.call().map(|number| (Part { run: run.id, number }, &state.calls.all[number]));
        let status =
            if review.status == Status::Pending && request.expires_at <= now { Status::Expired } else { review.status };
        Self {
            task_id: Part { run: run.id, number },
            run_id: run.id,
            state_id: request.fsm_state.clone(),
            state_attempt: request.state_attempt,
            kind: match request.subject {
                Subject::Call(_) => "tool",
                Subject::LostCall(_) => "execution",
                Subject::Limit(_) | Subject::State => "policy",
            },
            subject_ref: call.map_or_else(|| format!("run:{}", run.id), |(_, made)| format!("tool:{}", made.call.name)),
            subject_hash: request.hash.clone(),
            status,
            revision: status.revision(),
            requested_by: state.spec.user,
            allowed_decision_scopes: if request.needs_admin { vec!["admin"] } else { vec!["user", "admin"] },
            requested_at: request.at,
            reason: request.reason.clone(),
            expires_at: request.expires_at,
            metadata: call.map_or(json!({}), |(id, made)| {
                json!({"invocationId": id, "toolId": made.call.name, "sideEffectLevel": made.terms.as_ref().map(|terms| terms.level), "input": made.call.input()})
            }),
            decided_by: verdict.as_ref().and_then(|verdict| verdict.by),
            decided_at: verdict.as_ref().map(|verdict| verdict.at),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    /// Counts runs. A page can be short, or empty, and still have a cursor.
    #[serde(default)]
    limit: Limit<100, 200>,
    cursor: Option<ListCursor>,
}

async fn list(ctx: Ctx, who: Caller, page: Page) -> Result<Listed<HumanTask>> {
    let range = page.limit.ascending(page.cursor);
    let (listings, more) = ctx.store.list(&List::Waiting.of(who.workspace.id), range).await?.split();
    let visible = views::visible(&ctx, &who, listings).await?;
    let runs =
        try_join_all(visible.iter().map(|listing| Run::require(&ctx.store, who.workspace.id, listing.run))).await?;
    let tasks = runs
        .iter()
        .flat_map(|run| run.state.reviews.pending().map(|(number, _)| HumanTask::of(run, number, ctx.now())));
    Ok(Listed { data: tasks.filter(|task| task.status == Status::Pending).collect(), more })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OfRun {
    run_id: RunId,
}

async fn list_of_run(ctx: Ctx, who: Caller, input: OfRun) -> Result<Vec<HumanTask>> {
    let (run, _) = views::load(&ctx, &who, input.run_id).await?;
    // The runtime API's clients find a direct call's approval by its invocation.
    let listed = if matches!(run.state.spec.task, Task::Tool(_)) { 0 } else { run.state.reviews.all.len() };
    Ok((0..listed).map(|number| HumanTask::of(&run, number, ctx.now())).collect())
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Answer {
    #[serde(alias = "approve")]
    Approved,
    #[serde(alias = "reject")]
    Rejected,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Decide {
    run_id: RunId,
    task_id: Part,
    decision: Choice<Answer>,
    expected_revision: std::num::NonZeroU32,
    expected_subject_hash: Line<100>,
    reason: Option<Text<2000>>,
    /// For admins, with an approval of a call: this agent need not ask for this tool again. For any other run, nobody need.
    #[serde(default)]
    always_allow: bool,
}

async fn decide_exactly(ctx: &Ctx, who: &Principal, input: &Decide) -> Result<HumanTask> {
    let (key, number) = (required_key(who)?, input.task_id.number);
    let (run, _) = views::load(ctx, who, input.run_id).await?;
    let review = run.state.reviews.all.get(number).filter(|_| input.task_id.run == run.id);
    let review = review.ok_or_else(|| Error::not_found("Human task").code("HUMAN_TASK_NOT_FOUND"))?;
    let (task, status) = (
        HumanTask::of(&run, number, ctx.now()),
        if let Answer::Approved = input.decision.0 { Status::Approved } else { Status::Rejected },
    );
    if !task.subject_hash.eq_ignore_ascii_case(&input.expected_subject_hash) {
        return Err(
            conflict("expectedSubjectHash is not the hash of this task's subject").code("HUMAN_TASK_SUBJECT_MISMATCH")
        );
    }
    match &review.verdict {
        Some(verdict) if (verdict.key.as_ref(), verdict.by) == (Some(&key), Some(who.member.id)) => {
            match verdict.status == status {
                true => Ok(task),
                false => Err(Error::conflict("This Idempotency-Key was already used with another decision")),
            }
        }
        _ if task.status != Status::Pending || input.expected_revision.get() != task.revision => {
            Err(conflict(format!("The task is {}, at revision {}", json!(task.status), task.revision))
                .code("HUMAN_TASK_REVISION_CONFLICT"))
        }
        _ => {
            let along =
                if input.always_allow { Some(always_allow(ctx, who, &run, review, status).await?) } else { None };
            let run = decide(ctx, who, run, number, status, input.reason.as_deref(), along).await?;
            Ok(HumanTask::of(&run, number, ctx.now()))
        }
    }
}

async fn always_allow(ctx: &Ctx, who: &Principal, run: &Run, review: &Review, status: Status) -> Result<Write> {
    match review.request.subject {
        _ if !who.acts_as_admin() => Err(Error::forbidden("Only an admin may always allow a tool")),
        Subject::Call(call) if status == Status::Approved => {
            Policies::always_allow(&ctx.store, run, &run.state.calls.all[call].call.name).await
        }
        _ => Err(Error::invalid_field("alwaysAllow", "goes only with the approval of a call")),
    }
}

/// Decides a pending task of a run that the caller can see. The run checks the call again before it makes it.
pub async fn decide(
    ctx: &Ctx,
    who: &Principal,
    run: Run,
    number: usize,
    status: Status,
    reason: Option<&str>,
    along: Option<Write>,
) -> Result<Run> {
    let (request, is_by_admin, at) = (&run.state.reviews.all[number].request, who.acts_as_admin(), ctx.now());
    let is_own = run.state.spec.user == who.member.id;
    // Anyone may say no to their own run.
    if !is_by_admin && (!is_own || (request.needs_admin && status == Status::Approved)) {
        return Err(Error::forbidden(if is_own {
            "Only an admin may approve this"
        } else {
            "Only the run's user or an admin may decide this"
        }));
    }
    if request.expires_at <= at {
        return Err(conflict("The task has expired").code("HUMAN_TASK_REVISION_CONFLICT"));
    }
    let (reason, key) = (reason.map(|reason| redact(reason).into()), who.notes.retry_key.clone());
    let verdict = Verdict { status, by: Some(who.member.id), is_by_admin, reason, key, at };
    let (run, mut commit) = steer(ctx, run, vec![Fact::ReviewDecided(number, verdict.into())]).await?;
    commit.write_all(along);
    commit.apply(ctx).await.map(|()| run)
}
