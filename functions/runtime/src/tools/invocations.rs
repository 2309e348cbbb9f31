//! Calling a tool directly, and reading, approving and cancelling any run's calls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trama_shared::{
    Ctx, Error, Kind, Result,
    doorbell::{Topic, Vigil},
    ids::RunId,
    input::{Line, Text},
    operation::{Form, Method, Operation, Route},
    principal::{Caller, Principal},
    store::{retry, to_json},
};

use super::Reach;
use crate::{
    control::{self, LONGEST_WAIT},
    documents,
    engine::{self, Phase, Run, State, Task, reviews::Status, steer::conflict},
    model::ToolCall,
    sessions::{Session, SessionName, Submission},
    views::{
        Part,
        invocation::{InvocationStatus, InvocationView, ToolResult},
    },
};

pub fn operations() -> Vec<Operation> {
    let route = |method, rest| {
        Route::runtime(method, &format!("/api/v1/tool-{rest}")).code(Kind::NotFound, "TOOL_INVOCATION_NOT_FOUND")
    };
    let direct = Route::runtime(Method::Post, "/api/v1/tools/execute").form(Form::Whole).or_pending();
    let changes = [
        Operation::of_a_run("cancel_tool_invocation", "Cancel a call that has not ended, and its run with it.", cancel)
            .route(route(Method::Post, "invocations/{id}/cancel"))
            .not_for_guests(),
        Operation::of_a_run(
            "approve_tool_invocation",
            "Approve a waiting call, and wait up to 25 seconds for its result.",
            |ctx, who, input| decide(ctx, who, input, Status::Approved),
        )
        .route(route(Method::Post, "approvals/{id}/approve").or_pending())
        .for_admins(),
        Operation::of_a_run(
            "reject_tool_invocation",
            "Reject a waiting call, which fails its run.",
            |ctx, who, input| decide(ctx, who, input, Status::Rejected),
        )
        .route(route(Method::Post, "approvals/{id}/reject").or_pending())
        .for_admins(),
    ];
    let others = [
        Operation::of_a_run(
            "execute_tool",
            "Call a tool, as a run of its own, and wait up to 25 seconds for its output.",
            execute,
        )
        .route(direct.field_code("name", "MISSING_TOOL_NAME"))
        .not_for_guests()
        .trace("run", &["name", "runId"]),
        Operation::read("get_tool_invocation", "One call of a tool, in any run.", get)
            .route(route(Method::Get, "invocations/{id}"))
            .not_for_guests(),
    ];
    changes.map(|operation| operation.audit("invocation", &["id"])).into_iter().chain(others).collect()
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Execute {
    pub name: Line<2200>,
    pub params: Option<Map<String, Value>>,
    pub session_id: Option<SessionName>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Executed {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pending: bool,
    run_id: RunId,
    invocation_id: Part,
    /// The tool's output, or while it is pending `{tool, status, reason}`.
    data: Value,
}

pub async fn execute(ctx: Ctx, who: Caller, input: Execute) -> Result<Executed> {
    let call = ToolCall {
        id: "direct".into(),
        name: input.name.to_string(),
        arguments: to_json(input.params.as_ref().unwrap_or(&Map::new())),
    };
    documents::check_no_secret("params", &call.arguments)?;
    let session = Session::of(&who, input.session_id.as_deref().unwrap_or("tools"));
    let mut submission = Submission::new(&who, session, &input, Task::Tool(call));
    submission.spec.tools = vec![input.name.to_string()];
    // What may outlast the request is left to a worker, since Lambda stops a function once it has answered.
    let is_quick = crate::toolbox().find(&ctx, &input.name).is_ok_and(|tool| tool.reach != Reach::Outside);
    let (run_id, mut vigil) =
        (submission.run, Vigil::start(&*ctx.doorbell, Topic::RunRest(submission.run), LONGEST_WAIT));
    submission.submit(&ctx, is_quick.then(|| engine::handler(None)).as_ref()).await?;
    let mut run = Run::require(&ctx.store, who.workspace.id, run_id).await?;
    run.follow(&ctx.store, &mut vigil, State::is_at_rest).await?;

    let failed = |message: &str| Err(Error::invalid(message).code("TOOL_EXECUTION_ERROR").of_run(run_id));
    let data = match (&run.state.phase, run.state.reviews.pending().next()) {
        (Phase::Failed(failure), _) => {
            return failed(&failure.message).map_err(|error| error.details(&json!({"code": failure.code})));
        }
        (Phase::Cancelled, _) => return failed("The call was cancelled"),
        (Phase::Completed, _) => ToolResult::output_of(&run.state, 0).unwrap_or_default(),
        (_, Some((_, review))) => {
            json!({"tool": input.name, "status": "human_review_required", "reason": review.request.reason})
        }
        _ => json!({"tool": input.name, "status": "running"}),
    };
    Ok(Executed { pending: !run.state.has_ended(), run_id, invocation_id: Part { run: run_id, number: 0 }, data })
}

#[derive(Deserialize, JsonSchema)]
struct AnInvocation {
    id: Part,
    /// For a rejection or a cancellation.
    reason: Option<Text<2000>>,
}

async fn get(ctx: Ctx, who: Caller, input: AnInvocation) -> Result<InvocationView> {
    InvocationView::load(&ctx, &who, input.id).await.map(|(_, view)| view)
}

async fn result(ctx: &Ctx, who: &Principal, id: Part) -> Result<ToolResult> {
    Ok(InvocationView::load(ctx, who, id).await?.1.into_result())
}

async fn cancel(ctx: Ctx, who: Caller, AnInvocation { id, reason }: AnInvocation) -> Result<ToolResult> {
    match InvocationView::load(&ctx, &who, id).await?.1 {
        view if view.status == InvocationStatus::Cancelled => return Ok(view.into_result()),
        view if view.has_ended() => return Err(conflict("The call has ended")),
        _ => control::cancel(&ctx, &who, id.run, reason.as_deref()).await?,
    };
    result(&ctx, &who, id).await
}

async fn decide(
    ctx: Ctx,
    who: Caller,
    AnInvocation { id, reason }: AnInvocation,
    status: Status,
) -> Result<ToolResult> {
    let mut vigil = Vigil::start(&*ctx.doorbell, Topic::RunStep(id.run), LONGEST_WAIT);
    let attempt = || async {
        let (run, _) = InvocationView::load(&ctx, &who, id).await?;
        let review = run.state.calls.all[id.number].review.map(|number| (number, run.state.reviews.all[number].status));
        match review {
            Some((number, Status::Pending)) => {
                control::decide(&ctx, &who, run, number, status, reason.as_deref(), None).await
            }
            Some((_, earlier)) if earlier == status => Ok(run),
            _ => Err(conflict("The call does not wait for approval").code("TOOL_INVOCATION_NOT_WAITING_APPROVAL")),
        }
    };
    // A direct call's run has nothing more to do, so its caller expects to find that ended too.
    let is_settled = |state: &State| {
        state.is_at_rest()
            || (!matches!(state.spec.task, Task::Tool(_)) && state.calls.all[id.number].outcome().is_some())
    };
    retry(attempt).await?.follow(&ctx.store, &mut vigil, is_settled).await?;
    result(&ctx, &who, id).await
}
