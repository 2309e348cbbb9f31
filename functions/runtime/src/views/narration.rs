//! A fact as the runtime API's events. One can be several: a move of the FSM is four.
//!
//! Clients keep an event's `sequence` as their cursor, so the events of a stored fact must never change in number.

use serde_json::{Value, json};
use trama_shared::{ids::RunId, input::clip};

use super::{Part, run::output};
use crate::{
    engine::{
        Fact, Stage, State, Task,
        calls::Ruling,
        reviews::{Review, Status},
    },
    fsm::ProcessFact,
    model::Reply,
    reasoning::Conclusion,
    workflows::FlowFact,
};

/// In characters. The run's own view, and each invocation's, has its whole output.
const MAX_TEXT: usize = 4000;
/// The fields of payloads that hold what was said or read.
pub const CONTENT_FIELDS: [&str; 3] = ["content", "input", "output"];

/// What an external agent reports is wrapped in this, so that it cannot pass for one of the engine's own events.
pub const REPORTED: &str = "agent.reported";

pub type Events = Vec<(&'static str, Value)>;

fn each(types: &[&'static str], payload: Value) -> Events {
    types.iter().map(|name| (*name, payload.clone())).collect()
}

fn with(mut payload: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (payload.as_object_mut(), more) {
        fields.extend(more);
    }
    payload
}

/// JSON text as a value, or its beginning as a string if it is too long or is not JSON.
fn readable(json: &str) -> Value {
    let shown = clip(json, MAX_TEXT);
    serde_json::from_str(&shown).unwrap_or(Value::String(shown))
}

fn moved(from: String, to: String, evidence: Value) -> Events {
    let edge = with(json!({"from": from, "to": to}), evidence);
    vec![
        ("fsm.transition.requested", edge.clone()),
        ("fsm.state.exited", json!({"stateId": from})),
        ("fsm.transition.accepted", edge),
        ("fsm.state.entered", json!({"stateId": to})),
    ]
}

pub fn of(run: RunId, fact: &Fact, before: &State) -> Events {
    let (spec, here) = (&before.spec, || json!({"stateId": before.fsm_state()}));
    let ending = |more| with(json!({"terminalState": before.fsm_state()}), more);
    match fact {
        Fact::Created(_) => each(&["run.created"], json!({})),
        Fact::Forked => each(
            &["run.forked"],
            json!(spec.fork.as_ref().map(|fork| json!({"parentRunId": fork.parent, "sequence": fork.sequence}))),
        ),
        Fact::Leased if matches!(spec.task, Task::External(_)) && before.leases == 0 => {
            each(&["run.started"], json!({}))
        }
        Fact::Leased if before.leases == 0 && before.stage == Stage::Idle => {
            vec![("run.started", json!({})), ("fsm.state.entered", here())]
        }
        Fact::Leased
            if before.fruitless_leases == 0
                && (before.is_suspended || !before.plans.is_empty() || before.leases == 0) =>
        {
            Vec::new()
        }
        Fact::Leased => each(&["runtime.lease.taken"], json!({"lease": before.leases + 1})),
        Fact::Moved(to) => moved(before.fsm_state(), to.to_string(), Value::Null),
        Fact::ContextBuilt(turns) => {
            let reads = spec
                .chat()
                .map(|_| each(&["memory.read.requested", "memory.read.completed"], json!({"memory": "session"})));
            let skills = spec.skills.iter().map(|skill| ("skill.selected", json!(skill)));
            reads
                .into_iter()
                .flatten()
                .chain(skills)
                .chain([("context.build.completed", json!({"addedMessages": turns.len()}))])
                .collect()
        }
        Fact::ThoughtsRequested { .. }
        | Fact::Thought(_)
        | Fact::Concluded(_)
        | Fact::ModelRequested
        | Fact::ModelAnswered(_)
        | Fact::ModelFailed(_) => of_model(fact, before),
        Fact::CallRuled(number, _)
        | Fact::CallStarted(number)
        | Fact::CallEnded { call: number, .. }
        | Fact::CallLost(number) => of_call(Part { run, number: *number }, fact, before),
        Fact::CallsOpened(_)
        | Fact::CallsClosed
        | Fact::Woken
        | Fact::Answered(_)
        | Fact::Reserved(_)
        | Fact::Staked(_)
        | Fact::Project(_)
        | Fact::Forfeited(_) => Vec::new(),
        Fact::ReviewRequested(request) => {
            let task = Part { run, number: before.reviews.all.len() };
            each(
                &["human.review.requested"],
                json!({"taskId": task, "subjectHash": request.hash, "reason": request.reason, "expiresAt": request.expires_at}),
            )
        }
        Fact::ReviewDecided(number, verdict) => {
            let types: &[_] = match (verdict.status, before.reviews.all[*number].call()) {
                // A call's approval holds only once the call has been checked again.
                (Status::Approved, Some(_)) => &["human.review.resume.started"],
                (Status::Approved, None) => &["human.review.approved", "human.review.resolved"],
                (Status::Expired, _) => &["human.review.expired"],
                _ => &["human.review.rejected"],
            };
            each(
                types,
                json!({"taskId": Part { run, number: *number }, "decidedBy": verdict.by, "reason": verdict.reason}),
            )
        }
        Fact::Parked if before.is_suspended || !before.reviews.is_any_pending() => Vec::new(),
        Fact::Parked => each(&["runtime.wait.created", "run.waiting_human"], here()),
        Fact::Resumed => {
            let types = ["run.resume.requested", "runtime.wait.resolved", "run.resumed", "fsm.state.entered"];
            each(&types[..if before.reviews.all.iter().find_map(Review::refusal).is_some() { 2 } else { 4 }], here())
        }
        Fact::Delegated(_, plan) => {
            plan.parts.iter().map(|part| ("child.started", json!({"runId": part.run, "agentId": part.agent}))).collect()
        }
        Fact::Reported(batch) => batch.events.iter().map(|event| (REPORTED, json!(event))).collect(),
        Fact::Flow(fact) => of_flow(fact, before),
        Fact::Process(fact) => of_process(fact, before),
        Fact::Completed => {
            let write = |role| {
                each(
                    &["memory.write.requested", "memory.write.validated", "memory.write.committed"],
                    json!({"memory": "session", "role": role}),
                )
            };
            let writes = spec.chat().into_iter().flat_map(|_| ["user", "assistant"].into_iter().flat_map(write));
            let output = output(run, before, |text| clip(text, MAX_TEXT));
            writes.chain([("run.completed", ending(json!({"output": output})))]).collect()
        }
        Fact::Failed(failure) => each(&["run.failed"], ending(json!({"error": failure}))),
        Fact::Cancelled { by, reason, .. } => {
            let open = before.calls.batch().filter(|(_, made)| made.outcome().is_none() && made.terms.is_some());
            let calls = open.map(|(number, _)| ("tool.call.cancelled", about_call(Part { run, number }, before)));
            let tasks = before
                .reviews
                .pending()
                .map(|(number, _)| ("human.review.cancelled", json!({"taskId": Part { run, number }})));
            calls
                .chain(tasks)
                .chain([("run.cancelled", ending(json!({"cancelledBy": by, "reason": reason})))])
                .collect()
        }
    }
}

fn of_model(fact: &Fact, before: &State) -> Events {
    let model = json!({"model": before.model().map(|model| &model.name), "provider": before.model().map(|model| model.provider)});
    let reasoning = before.spec.reasoning.as_ref();
    let revealed = |text: &str| reasoning.filter(|reasoning| reasoning.reveal_reasoning).map(|_| clip(text, MAX_TEXT));
    let completed = |reply: &Reply, content: Option<String>| {
        each(
            &["model.call.completed"],
            with(json!({"content": content, "finishReason": reply.finish_reason, "usage": reply.usage}), model.clone()),
        )
    };
    match fact {
        Fact::ThoughtsRequested { count, .. } => {
            each(&vec!["model.call.started"; *count], with(json!({"purpose": "reasoning"}), model))
        }
        Fact::Thought(reply) => completed(reply, revealed(&reply.text)),
        Fact::Concluded(conclusion) => {
            let content =
                if let Conclusion::Notes(text) | Conclusion::Answer(text) = conclusion { revealed(text) } else { None };
            let method = reasoning.map(|reasoning| reasoning.method);
            each(
                &["reasoning.decision.recorded"],
                json!({"method": method, "modelCalls": before.deliberation.thoughts.len(), "content": content}),
            )
        }
        Fact::ModelAnswered(reply) => completed(reply, Some(clip(&reply.text, MAX_TEXT))),
        Fact::ModelFailed(failure) => each(&["model.call.failed"], with(json!({"error": failure}), model)),
        _ => each(&["model.call.started"], model),
    }
}

fn about_call(id: Part, before: &State) -> Value {
    let call = &before.calls.all[id.number].call;
    json!({"invocationId": id, "toolId": clip(&call.name, 200), "callId": call.id})
}

fn of_call(id: Part, fact: &Fact, before: &State) -> Events {
    let (made, about) = (&before.calls.all[id.number], |more| with(about_call(id, before), more));
    let plain = |types| each(types, about(Value::Null));
    match fact {
        Fact::CallRuled(_, ruling) => {
            let task = |types| {
                made.review
                    .map(|number| each(types, about(json!({"taskId": Part { run: id.run, number }}))))
                    .unwrap_or_default()
            };
            let (decision, terms, sequel) = match ruling {
                Ruling::Unauthorized(failure) | Ruling::Denied(failure) => {
                    ("deny", None, each(&["tool.call.rejected"], about(json!({"error": failure}))))
                }
                Ruling::NeedsApproval(terms) => ("require_approval", Some(terms), Vec::new()),
                Ruling::Allowed(terms) => {
                    ("allow", Some(terms), task(&["human.review.approved", "human.review.resolved"]))
                }
                Ruling::Reused(terms, output) => {
                    ("reuse", Some(terms), each(&["tool.call.reused"], about(json!({"output": readable(output)}))))
                }
            };
            let policy = json!({"allowed": matches!(ruling, Ruling::Allowed(_)), "decision": decision, "sideEffectLevel": terms.map(|terms| terms.level)});
            let checks = vec![
                ("tool.call.requested", about(json!({"input": readable(&made.call.arguments)}))),
                ("tool.authorization.checked", about(json!({"allowed": !matches!(ruling, Ruling::Unauthorized(_))}))),
                ("tool.policy.checked", about(policy)),
            ];
            [task(&["human.review.resume.revalidated"]), checks, sequel].concat()
        }
        Fact::CallEnded { outcome: Ok(output), tries, .. } => [
            plain(&["tool.output.validated"]),
            each(&["tool.call.completed"], about(json!({"output": readable(output), "attempts": tries}))),
        ]
        .concat(),
        Fact::CallEnded { outcome: Err(failure), tries, .. } => {
            each(&["tool.call.failed"], about(json!({"error": failure, "attempts": tries})))
        }
        Fact::CallLost(_) => plain(&["tool.call.timeout"]),
        _ => plain(&["tool.call.approved", "tool.call.started"]),
    }
}

fn of_flow(fact: &FlowFact, before: &State) -> Events {
    let Task::Workflow(flow) = &before.spec.task else { return Vec::new() };
    let stage =
        if let FlowFact::StageStarted(place) = fact { flow.stages.get(*place) } else { flow.stage(&before.flow) };
    let about = |more| {
        with(json!({"stageId": stage.map(|stage| &stage.id), "stageType": stage.map(|stage| stage.r#type)}), more)
    };
    match fact {
        FlowFact::StageStarted(_) => each(&["workflow.stage.started"], about(Value::Null)),
        FlowFact::SkillApplied(id) => {
            each(&["skill.selected", "skill.executed", "skill.completed"], about(json!({"skillId": id})))
        }
        FlowFact::SkillMissing(id) => each(&["skill.failed"], about(json!({"skillId": id}))),
        FlowFact::ConditionEvaluated(is_met) => {
            each(&["workflow.condition.evaluated"], about(json!({"conditionMet": is_met})))
        }
        FlowFact::ResultsKept => Vec::new(),
        FlowFact::StageEnded(None) => each(&["workflow.stage.completed"], about(Value::Null)),
        FlowFact::StageEnded(Some(failure)) => each(&["workflow.stage.failed"], about(json!({"error": failure}))),
    }
}

fn of_process(fact: &ProcessFact, before: &State) -> Events {
    let from = before.fsm_state();
    match fact {
        ProcessFact::Asked(asked) => {
            let evidence = json!({"guard": asked.guard, "reason": asked.reason, "requestedBy": asked.by});
            let mut events = moved(from.clone(), asked.to.clone(), evidence);
            if let Some(error) = asked.refusal.map(|refusal| refusal.error(&from, asked)) {
                let refused =
                    with(events[0].1.clone(), json!({"error": {"code": error.code, "message": error.message}}));
                events.splice(1.., [("fsm.transition.rejected", refused)]);
            }
            events
        }
        ProcessFact::TimerSet(_) => Vec::new(),
        ProcessFact::Retried => each(
            &["fsm.state.timed_out", "fsm.state.entered"],
            json!({"stateId": from, "attempt": before.position.attempt + 1}),
        ),
    }
}
