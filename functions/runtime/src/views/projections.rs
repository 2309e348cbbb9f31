//! The FSM, replay, audit and regression views. Each is a fold of the run's events and nothing else.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_shared::{
    Ctx,
    ids::RunId,
    operation::{Method, Operation},
    principal::Caller,
    records::runs::RunStatus,
};

use super::{
    Sight,
    chronicle::{Chronicle, EventView, MAX_EVENTS},
    invocation::standing,
    run::final_output,
    run_route,
};
use crate::engine::{Task, stages};

const POLICY: &[&str] = &["tool.policy."];
const MEMORY_WRITES: &[&str] = &["memory.write.committed"];
const DECISIONS: &[&str] = &["reasoning."];
const ACTIVATIONS: &[&str] = &["skill.selected"];

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ARun {
    run_id: RunId,
}

pub fn operations() -> [Operation; 4] {
    fn projection<O: Serialize + JsonSchema + 'static>(
        name: &'static str,
        suffix: &str,
        description: &'static str,
        project: fn(&Chronicle) -> O,
    ) -> Operation {
        let handler = move |ctx: Ctx, who: Caller, input: ARun| async move {
            Ok(project(&Chronicle::load(&ctx, &who, input.run_id).await?))
        };
        Operation::read(name, description, handler).route(run_route(Method::Get, suffix))
    }
    [
        projection("get_run_fsm", "/fsm", "Where a run is in its FSM, and where it can go.", FsmView::of),
        projection("get_run_replay", "/replay", "A run's path, and its events by their kinds.", Replay::of),
        projection("get_run_audit", "/audit", "Counts of what a run did, and its policy decisions.", Audit::of),
        projection("get_run_regression", "/regression", "What to compare between two runs.", Regression::of),
    ]
}

fn state_path(chronicle: &Chronicle) -> Vec<Value> {
    let mut path = Vec::from_iter(
        chronicle.of_types(&["fsm.state.entered"]).take(1).map(|event| event.payload["stateId"].clone()),
    );
    path.extend(chronicle.of_types(&["fsm.transition.accepted"]).map(|event| event.payload["to"].clone()));
    path
}

fn views(chronicle: &Chronicle, starts: &[&str]) -> Vec<EventView> {
    chronicle.of_types(starts).take(MAX_EVENTS).map(|event| event.view(&chronicle.run, chronicle.sight)).collect()
}

fn ids(chronicle: &Chronicle, starts: &[&str]) -> Vec<String> {
    chronicle.of_types(starts).map(|event| event.id(chronicle.run.id)).collect()
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FsmView {
    run_id: RunId,
    process_id: String,
    process_version: String,
    run_revision: u64,
    run_status: RunStatus,
    current_state: String,
    state_path: Vec<Value>,
    state_attempt: u32,
    terminal_states: Value,
    allowed_transitions: Vec<Value>,
    /// The FSM's edges, each from a state to a state. Of the harness, only those of a run in which nothing goes wrong.
    edges: Vec<[String; 2]>,
}

impl FsmView {
    pub fn of(chronicle: &Chronicle) -> Self {
        let (run, state, current_state) = (&chronicle.run, &chronicle.run.state, chronicle.run.state.fsm_state());
        let (id, version, terminal_states, edges) = match &state.spec.task {
            Task::Process(process) => (
                &*process.id,
                &*process.version,
                json!(process.terminal_states),
                Vec::from_iter(process.edges_from(&current_state).map(|edge| json!(edge))),
            ),
            _ => (
                stages::ID,
                stages::VERSION,
                json!(stages::TERMINAL),
                state.stage.successors().iter().map(|to| json!({"to": to})).collect(),
            ),
        };
        let edges = edges.into_iter().filter(|_| !state.has_ended()).map(|mut edge| {
            edge.as_object_mut().map(|fields| fields.remove("from"));
            edge
        });
        Self {
            run_id: run.id,
            process_id: id.into(),
            process_version: version.into(),
            run_revision: run.head.seq,
            run_status: state.status(),
            state_path: state_path(chronicle),
            state_attempt: state.position.attempt,
            terminal_states,
            allowed_transitions: edges.collect(),
            edges: match &state.spec.task {
                Task::Process(process) => {
                    process.transitions.iter().map(|edge| [edge.from.to_string(), edge.to.to_string()]).collect()
                }
                _ => stages::Stage::usual_edges().map(|(from, to)| [from.to_string(), to.to_string()]).collect(),
            },
            current_state,
        }
    }
}

/// Each list of events has 2,000 at most.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Replay {
    run_id: RunId,
    events: Vec<EventView>,
    has_more: bool,
    state_path: Vec<Value>,
    tool_call_event_ids: Vec<String>,
    policy_decision_event_ids: Vec<String>,
    memory_event_ids: Vec<String>,
    reasoning_event_ids: Vec<String>,
    skill_event_ids: Vec<String>,
    model_calls: Vec<EventView>,
    /// The last event of each.
    tool_calls: Vec<EventView>,
    memory_reads: Vec<EventView>,
    memory_writes: Vec<EventView>,
    policy_decisions: Vec<EventView>,
    reasoning_events: Vec<EventView>,
    skill_events: Vec<EventView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    final_output: Option<Value>,
}

impl Replay {
    fn of(chronicle: &Chronicle) -> Self {
        let (views, ids) = (|starts| views(chronicle, starts), |starts| ids(chronicle, starts));
        Self {
            run_id: chronicle.run.id,
            events: views(&[""]),
            has_more: chronicle.events.len() > MAX_EVENTS,
            state_path: state_path(chronicle),
            tool_call_event_ids: ids(&["tool.call."]),
            policy_decision_event_ids: ids(POLICY),
            memory_event_ids: ids(&["memory."]),
            reasoning_event_ids: ids(DECISIONS),
            skill_event_ids: ids(&["skill."]),
            model_calls: views(&["model.call.completed", "model.call.failed"]),
            tool_calls: views(&[
                "tool.call.completed",
                "tool.call.failed",
                "tool.call.rejected",
                "tool.call.reused",
                "tool.call.cancelled",
            ]),
            memory_reads: views(&["memory.read.completed"]),
            memory_writes: views(MEMORY_WRITES),
            policy_decisions: views(POLICY),
            reasoning_events: views(DECISIONS),
            skill_events: views(&["skill."]),
            final_output: final_output(&chronicle.run, chronicle.sight),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Counts {
    run_id: RunId,
    memory_write_count: usize,
    reasoning_decision_count: usize,
    skill_activation_count: usize,
}

impl Counts {
    fn of(chronicle: &Chronicle) -> Self {
        let [memory_write_count, reasoning_decision_count, skill_activation_count] =
            [MEMORY_WRITES, DECISIONS, ACTIVATIONS].map(|starts| chronicle.of_types(starts).count());
        Self { run_id: chronicle.run.id, memory_write_count, reasoning_decision_count, skill_activation_count }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Audit {
    #[serde(flatten)]
    counts: Counts,
    event_count: usize,
    policy_decision_count: usize,
    tool_call_count: usize,
    /// Events that name no run. A ledger cannot have any.
    missing_run_ids: Vec<String>,
    /// Each ruling on a call, and each word of a person.
    policy_evidence: Vec<EventView>,
}

impl Audit {
    fn of(chronicle: &Chronicle) -> Self {
        Self {
            counts: Counts::of(chronicle),
            event_count: chronicle.events.len(),
            policy_decision_count: chronicle.of_types(POLICY).count(),
            tool_call_count: chronicle.run.state.calls.all.len(),
            missing_run_ids: Vec::new(),
            policy_evidence: views(chronicle, &["tool.policy.", "human.review."]),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Regression {
    #[serde(flatten)]
    counts: Counts,
    event_types: Vec<&'static str>,
    state_path: Vec<Value>,
    /// Each one's `toolId`, `status` and `input`.
    tool_calls: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    final_output: Option<Value>,
}

impl Regression {
    fn of(chronicle: &Chronicle) -> Self {
        let (state, is_whole) = (&chronicle.run.state, chronicle.sight == Sight::Whole);
        let calls = state.calls.all.iter().enumerate().map(|(number, made)| {
            json!({"toolId": made.call.name, "status": standing(state, number).0, "input": made.call.input().filter(|_| is_whole)})
        });
        Self {
            counts: Counts::of(chronicle),
            event_types: chronicle.events.iter().map(|event| event.r#type).collect(),
            state_path: state_path(chronicle),
            tool_calls: calls.collect(),
            final_output: final_output(&chronicle.run, chronicle.sight),
        }
    }
}
