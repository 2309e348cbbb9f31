//! Moving a custom FSM along one of its edges.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Kind, Result,
    ids::RunId,
    input::{Line, Text},
    operation::{Method, Operation},
    principal::{Caller, Principal},
    redaction::redact,
    secrets::Fingerprint,
    store::retry,
};

use super::{Guard, GuardContext, ProcessFact, Refusal, Transition, process::StateId};
use crate::{
    control::{Disposition, Steered, required_key},
    engine::{
        Fact, State, Task,
        steer::{conflict, steer},
    },
    views::{FsmView, chronicle::Chronicle, missing, run_route},
};

/// A ledger is read whole.
const MAX_REVISION: u64 = 10_000;

pub fn operation() -> Operation {
    let description = "Move a run of a custom FSM along one of its edges. It needs an Idempotency-Key header.";
    Operation::of_a_run("transition_run", description, |ctx: Ctx, who: Caller, input: Move| async move {
        retry(|| transition(&ctx, &who, &input)).await
    })
    .route(run_route(Method::Post, "/fsm/transitions").code(Kind::Invalid, "INVALID_SESSION_COMMAND"))
    .not_for_guests()
    .provided("Only the run's own user may.")
    .trace("run", &["runId"])
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Move {
    run_id: RunId,
    process_id: Line<200>,
    process_version: Line<50>,
    expected_state: StateId,
    expected_run_revision: u64,
    target_state: StateId,
    reason: Text<2000>,
    /// Each part that is left out is the run's own.
    guard_context: Option<GuardContext>,
}

#[derive(Serialize, JsonSchema)]
struct Moved {
    #[serde(flatten)]
    steered: Steered,
    view: FsmView,
}

async fn transition(ctx: &Ctx, who: &Principal, input: &Move) -> Result<Moved> {
    let (key, request, mut earlier) = (required_key(who)?, Fingerprint::of(input), None);
    let watch = |fact: &Fact, step| match fact {
        Fact::Process(ProcessFact::Asked(asked)) if asked.key == key => earlier = Some((step, asked.clone())),
        _ => {}
    };
    let chronicle = Chronicle::load_watching(ctx, who, input.run_id, watch).await?;
    if chronicle.run.state.spec.user != who.member.id {
        return Err(missing());
    }
    let (chronicle, step, asked, disposition) = match earlier {
        Some((_, asked)) if asked.request != request => {
            return Err(crate::control::key_reused());
        }
        Some((step, asked)) => (chronicle, step, asked, Disposition::Reused),
        None => {
            let (guard, refusal) = judge(&chronicle.run.state, chronicle.run.head.seq, input)?;
            let (to, reason) = (input.target_state.to_string(), redact(&input.reason).into());
            let asked = Box::new(Transition { to, guard, reason, by: who.member.id, key, request, refusal });
            let (run, commit) =
                steer(ctx, chronicle.run, vec![Fact::Process(ProcessFact::Asked(asked.clone()))]).await?;
            commit.apply(ctx).await?;
            (Chronicle::load(ctx, who, run.id).await?, run.head.seq, asked, Disposition::Applied)
        }
    };
    match asked.refusal {
        Some(refusal) => Err(refusal.error(&input.expected_state, &asked)),
        None => Ok(Moved { steered: Steered::of(&chronicle, step, disposition), view: FsmView::of(&chronicle) }),
    }
}

/// The guard that decided, and why the move is refused if it is. A request that is not about the run as it stands is an
/// error, and leaves no record.
fn judge(state: &State, revision: u64, input: &Move) -> Result<(Option<String>, Option<Refusal>)> {
    let current = state.fsm_state();
    if state.has_ended() {
        return Err(conflict("The run has ended"));
    }
    let Task::Process(process) = &state.spec.task else {
        return Err(conflict("Only the engine moves a run of the harness FSM").code("FSM_TRANSITION_NOT_ALLOWED"));
    };
    if (&process.id, &process.version) != (&input.process_id, &input.process_version) {
        return Err(conflict(format!("The run follows {} {}", &*process.id, &*process.version))
            .code("RUNTIME_PROCESS_MISMATCH"));
    }
    if !state.is_parked || revision >= MAX_REVISION {
        return Err(conflict(format!("The run has not started yet, or has had its {MAX_REVISION} revisions")));
    }
    if (revision, current.as_str()) != (input.expected_run_revision, &input.expected_state) {
        return Err(conflict(format!("The run is at revision {revision}, in the state {current}")));
    }
    let (labels, mut context) = (&state.spec.labels, input.guard_context.clone().unwrap_or_default());
    if context.input.is_null() {
        context.input = labels.input.clone().unwrap_or_default();
    }
    if context.metadata.is_empty() {
        context.metadata =
            labels.metadata.as_ref().and_then(|metadata| metadata.as_object()).cloned().unwrap_or_default();
    }
    let edges = Vec::from_iter(process.edges_from(&current).filter(|edge| edge.to == input.target_state));
    let holds = |guard: &Option<String>| {
        guard.as_deref().unwrap_or_default().parse().is_ok_and(|guard: Guard| guard.holds(&context))
    };
    Ok(match (edges.first(), edges.iter().find(|edge| holds(&edge.guard))) {
        (None, _) => (None, Some(Refusal::NoEdge)),
        _ if state.awaits_a_person() => (None, Some(Refusal::AwaitsApproval)),
        (_, Some(edge)) => (edge.guard.clone(), None),
        (Some(edge), None) => (edge.guard.clone(), Some(Refusal::Guard)),
    })
}

impl Refusal {
    pub fn error(self, from: &str, Transition { to, guard, .. }: &Transition) -> Error {
        match self {
            Refusal::NoEdge => {
                conflict(format!("The FSM has no transition from {from} to {to}")).code("FSM_TRANSITION_NOT_ALLOWED")
            }
            Refusal::AwaitsApproval => {
                conflict(format!("The state {from} waits for its human task")).code("FSM_TRANSITION_NOT_ALLOWED")
            }
            Refusal::Guard => conflict(format!("The guard `{}` does not hold", guard.as_deref().unwrap_or_default()))
                .code("FSM_GUARD_REJECTED"),
        }
    }
}
