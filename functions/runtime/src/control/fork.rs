//! Forking: a new run that begins as a copy of another's first steps, and goes on with another prompt or model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::RunId,
    input::{Line, Text},
    models::ModelName,
    operation::{Method, Operation},
    principal::{Caller, Principal},
    redaction::redact,
};

use super::inherit::{Cut, copies, effects_since};
use crate::{
    engine::{Fact, Fork, Run, Spec, State, Task},
    history, model,
    sessions::{Session, Submission},
    views::{self, Sight, narration, run_route},
    workflows::FlowFact,
};

pub fn operation() -> Operation {
    let description = "Start a run from a step of another, with its outcomes so far, and with another prompt or model.";
    Operation::of_a_run("fork_run", description, fork)
        .route(run_route(Method::Post, "/fork").status(202))
        .not_for_guests()
        .trace("run", &["runId", "parentRunId"])
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ForkRun {
    run_id: RunId,
    /// An event of the run. The fork begins with the model call or the stage that it is part of. The default is the first.
    from_sequence: Option<u64>,
    #[serde(alias = "modelAlias")]
    model: Option<Line<200>>,
    system_prompt: Option<Text<1_000_000>>,
    /// It replaces the last user turn.
    message: Option<Text<1_000_000>>,
    /// A write that the run has made is not made again, and any other needs approval. This lifts both rules.
    #[serde(default)]
    repeat_side_effects: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Forked {
    run_id: RunId,
    parent_run_id: RunId,
    /// How many of the parent's events it begins with.
    inherited_events: u64,
}

async fn fork(ctx: Ctx, who: Caller, input: ForkRun) -> Result<Forked> {
    let (mut facts, mut events, mut cut) = (Vec::new(), 0, None);
    let watch = |fact: &Fact, _, before: &State| {
        let State { spec, calls, deliberation, .. } = before;
        let is_start = match (fact, &spec.task) {
            (fact, Task::Workflow(_)) => matches!(fact, Fact::Flow(FlowFact::StageStarted(_))),
            (Fact::ThoughtsRequested { .. }, _) => deliberation.thoughts.is_empty(),
            (fact, _) => matches!(fact, Fact::ModelRequested),
        };
        if is_start && (cut.is_none() || Some(events) < input.from_sequence) {
            cut = Some(Cut { facts: facts.len(), events, calls: calls.all.len() });
        }
        events += narration::of(input.run_id, fact, before).len() as u64;
        facts.push(fact.clone());
    };
    let (parent, sight) = views::load_watching(&ctx, &who, input.run_id, watch).await?;
    if sight == Sight::Outline {
        return Err(Error::forbidden("This run holds what only its own user may read, so only they may fork it"));
    }
    let cut = cut.ok_or_else(|| {
        Error::invalid("Only a run that has reached a model call or a workflow's stage can be forked")
    })?;
    if input.from_sequence > Some(events) {
        return Err(Error::invalid_field("fromSequence", format!("is beyond the run's last event, {events}")));
    }

    let old = &parent.state.spec;
    let model =
        input.model.as_deref().map(|name| ctx.settings.models.choose(&who.workspace, None, Some(name))).transpose()?;
    let task = task_of(&ctx, &who, &parent, model.as_ref()).await?;
    let mut submission = Submission::new(&who, Session::of(&who, &old.session.name), &input, task);
    let clean = |text: &Option<Text<1_000_000>>| text.as_deref().map(|text| redact(text).into());
    let fork = Fork {
        parent: parent.id,
        sequence: cut.events,
        effects: if input.repeat_side_effects { Vec::new() } else { effects_since(&parent, cut.calls) },
        repeats_effects: input.repeat_side_effects,
        // A fork of a fork keeps the first one's changes.
        system_prompt: clean(&input.system_prompt).or_else(|| old.fork.as_ref()?.system_prompt.clone()),
        message: clean(&input.message).or_else(|| old.fork.as_ref()?.message.clone()),
    };
    let tools = crate::toolbox().of(&ctx, &who).await?;
    submission.spec = Spec {
        model: model.or(old.model.clone()),
        room: old.room,
        agent: old.agent,
        tools: old.tools.iter().filter(|tool| tools.permits(&ctx, &who, tool)).cloned().collect(),
        writes_need_approval: old.writes_need_approval,
        is_private: old.is_private,
        skills: old.skills.clone(),
        reasoning: old.reasoning.clone(),
        budget: old.budget,
        labels: old.labels.clone(),
        fork: Some(fork),
        ..submission.spec
    };
    submission.inherited = copies(facts, cut.facts);
    submission.submit(&ctx, None).await?;
    Ok(Forked { run_id: submission.run, parent_run_id: parent.id, inherited_events: cut.events })
}

/// A fork answers nobody but its caller: it adds nothing to a chat, and posts nothing in a room.
async fn task_of(ctx: &Ctx, who: &Principal, parent: &Run, model: Option<&ModelName>) -> Result<Task> {
    let spec = &parent.state.spec;
    let mut task = match &spec.task {
        Task::Answer(_) => Task::React(Vec::new()),
        Task::Chat(chat) => {
            let room = model
                .or(spec.model.as_ref())
                .map_or(0, |model| model::room_for_history(&ctx.settings.models.facts(model)));
            let earlier =
                history::recall(&ctx.store, who.workspace.id, &spec.session, room, Some(parent.head.at)).await?;
            Task::React(chat.turns(earlier))
        }
        other => other.clone(),
    };
    if let (Some(model), Task::Workflow(flow)) = (model, &mut task) {
        flow.models.values_mut().for_each(|chosen| *chosen = Ok(model.clone()));
    }
    Ok(task)
}
