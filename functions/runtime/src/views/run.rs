//! A run's status and result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_shared::{
    Ctx, Result,
    doorbell::{Topic, Vigil},
    ids::{MemberId, RunId},
    input::Wait,
    operation::{Method, Operation},
    principal::Caller,
    records::runs::RunStatus,
    time::Time,
};

use super::{Sight, invocation::ToolResult, load, run_route, session_id, sight_again};
use crate::{
    engine::{Failure, Phase, Run, State, Task, stages},
    external::External,
    history,
    hosted::Answer,
    usage::Usage,
};

pub fn operation() -> Operation {
    Operation::read("get_run", "A run's status and result. It can wait until the run has ended or needs someone.", get)
        .route(run_route(Method::Get, ""))
}

#[derive(Deserialize, JsonSchema)]
struct GetRun {
    #[serde(rename = "runId")]
    run: RunId,
    #[serde(default)]
    wait_ms: Wait,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunView {
    id: RunId,
    run_id: RunId,
    user_id: MemberId,
    session_id: String,
    domain_pack_ref: Value,
    workflow_ref: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_ref: Option<Value>,
    /// The member of the workspace that runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_id: Option<MemberId>,
    /// `react`, `chat`, `agent`, `tool`, `workflow` or `fsm`.
    kind: &'static str,
    status: RunStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_run_id: Option<RunId>,
    /// For a specialist's run.
    #[serde(skip_serializing_if = "Option::is_none")]
    manager_run_id: Option<RunId>,
    usage: Usage,
    /// What its model calls count for against budgets, in billionths of a US dollar.
    charge_nano_usd: u64,
    /// Whether its input and output are left out, as they hold what only its user may read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    withheld: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
    created_at: Time,
    updated_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<Time>,
}

async fn get(ctx: Ctx, who: Caller, input: GetRun) -> Result<RunView> {
    let mut vigil = Vigil::start(&*ctx.doorbell, Topic::RunRest(input.run), input.wait_ms.get());
    let (mut run, mut sight) = load(&ctx, &who, input.run).await?;
    if !run.state.is_settled() && !input.wait_ms.get().is_zero() {
        run.follow(&ctx.store, &mut vigil, State::is_settled).await?;
        sight = sight_again(&ctx, &who, &run).await?;
    }
    Ok(RunView::of(&run, sight))
}

/// What a run that ends in this state has produced, with its text passed through `shape`.
pub fn output(run: RunId, state: &State, shape: impl Fn(&str) -> String) -> Option<Value> {
    let (id, content, usage) = (history::answer_id(run), || shape(&state.said()), state.spending.usage);
    Some(match &state.spec.task {
        Task::Chat(_) => json!({"messageId": id, "content": content(), "usage": usage}),
        Task::Tool(call) => {
            let shaped = shape(&ToolResult::output_of(state, 0)?.to_string());
            json!({"tool": call.name, "output": shaped.parse().unwrap_or(Value::String(shaped))})
        }
        Task::Workflow(_) => json!({"executionId": run, "status": "completed"}),
        Task::External(_) => json!({"content": content()}),
        Task::Process(_) => json!({"terminalState": state.fsm_state()}),
        Task::React(_) | Task::Answer(_) => {
            let (reply, model) = state.reply.as_ref().zip(state.spec.model.as_ref())?;
            json!({
                "id": id, "model": model.name, "provider": model.provider, "role": "assistant",
                "content": content(), "finishReason": reply.finish_reason, "usage": usage,
            })
        }
    })
}

pub fn final_output(run: &Run, sight: Sight) -> Option<Value> {
    (run.state.phase == Phase::Completed && sight == Sight::Whole).then(|| output(run.id, &run.state, str::to_owned))?
}

impl RunView {
    pub fn of(run: &Run, sight: Sight) -> Self {
        let (state, spec) = (&run.state, &run.state.spec);
        let (kind, input) = match &spec.task {
            Task::React(_) => ("react", None),
            Task::Chat(chat) => ("chat", Some(json!({"message": chat.message}))),
            Task::Answer(Answer { summons, .. }) | Task::External(External { summons, .. }) => {
                ("agent", Some(json!({"channelId": summons.message.place().room, "messageId": summons.message})))
            }
            Task::Tool(call) => ("tool", Some(json!({"tool": call.name, "params": call.input()}))),
            Task::Workflow(_) => ("workflow", None),
            Task::Process(_) => ("fsm", None),
        };
        let labels = &spec.labels;
        Self {
            id: run.id,
            run_id: run.id,
            user_id: spec.user,
            session_id: session_id(spec),
            domain_pack_ref: labels.pack.as_ref().map_or_else(|| json!({"id": "default"}), |pack| json!(pack)),
            workflow_ref: labels
                .workflow
                .as_ref()
                .map_or_else(|| json!({"id": stages::ID, "version": stages::VERSION}), |workflow| json!(workflow)),
            agent_ref: labels.agent.as_ref().map(|id| json!({"id": id})),
            agent_id: spec.agent.or(spec.summons().map(|summons| summons.agent)),
            kind,
            status: state.status(),
            parent_run_id: spec
                .fork
                .as_ref()
                .map(|fork| fork.parent)
                .or(spec.brief.as_ref().map(|brief| brief.manager)),
            manager_run_id: spec.brief.as_ref().map(|brief| brief.manager),
            usage: state.spending.usage,
            charge_nano_usd: state.spending.charge,
            withheld: sight == Sight::Outline,
            input: input.or_else(|| labels.input.clone()).filter(|_| sight == Sight::Whole),
            metadata: labels.metadata.clone(),
            output: final_output(run, sight),
            error: if let Phase::Failed(failure) = &state.phase { Some(failure.clone()) } else { None },
            created_at: run.created_at,
            updated_at: run.head.at,
            completed_at: state.has_ended().then_some(run.head.at),
        }
    }

    /// Without what can be large.
    pub fn brief(run: &Run) -> Self {
        Self { withheld: false, metadata: None, ..Self::of(run, Sight::Outline) }
    }
}
