//! A run's events, numbered, and as they are sent.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use trama_shared::{
    Ctx, Result,
    ids::{MemberId, RunId},
    log::Head,
    principal::Principal,
    secrets::tagged_hash,
    time::Time,
};

use super::{Sight, narration, session_id};
use crate::engine::{Fact, Run, State};

/// The most that one answer has.
pub const MAX_EVENTS: usize = 2000;

pub struct Event {
    pub sequence: u64,
    pub step: Head,
    pub r#type: &'static str,
    pub payload: Value,
    fsm_state: String,
    is_inherited: bool,
}

/// Numbers the events of one run's facts, and keeps those that are wanted.
pub struct Narrator {
    run: RunId,
    told: u64,
    after: u64,
    limit: usize,
    pub events: Vec<Event>,
}

impl Narrator {
    pub fn new(run: RunId, after: u64, limit: usize) -> Self {
        Self { run, told: 0, after, limit, events: Vec::new() }
    }

    pub fn add(&mut self, fact: &Fact, step: Head, before: &State) {
        let (mut fsm_state, is_inherited) =
            (before.fsm_state(), before.is_inheriting && !matches!(fact, Fact::Created(_) | Fact::Forked));
        for (r#type, payload) in narration::of(self.run, fact, before) {
            self.told += 1;
            if let ("fsm.state.entered", Some(entered)) = (r#type, payload["stateId"].as_str()) {
                fsm_state = entered.into();
            }
            if self.told > self.after && self.events.len() < self.limit {
                self.events.push(Event {
                    sequence: self.told,
                    step,
                    r#type,
                    payload,
                    fsm_state: fsm_state.clone(),
                    is_inherited,
                });
            }
        }
    }
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Event")]
pub struct EventView {
    id: String,
    r#type: &'static str,
    sequence: u64,
    run_id: RunId,
    /// The step of the ledger that it is part of.
    run_revision: u64,
    session_id: String,
    user_id: MemberId,
    timestamp: Time,
    recorded_at: Time,
    fsm_state: String,
    payload: Value,
    payload_hash: String,
    idempotency_key: String,
    version: &'static str,
    /// `inheritedFrom` on a fork's copy of another run's event, and `withheld` where the caller may not have its content.
    metadata: Value,
}

impl Event {
    pub fn id(&self, run: RunId) -> String {
        format!("{run}:event:{}", self.sequence)
    }

    /// Takes out of its payload what the sight does not show, and says whether there was any.
    pub fn withhold(payload: &mut Value, sight: Sight) -> bool {
        let fields = payload.as_object_mut().filter(|_| sight == Sight::Outline);
        fields
            .is_some_and(|fields| narration::CONTENT_FIELDS.iter().filter_map(|name| fields.remove(*name)).count() > 0)
    }

    pub fn view(&self, run: &Run, sight: Sight) -> EventView {
        let (spec, mut payload, mut metadata) = (&run.state.spec, self.payload.clone(), json!({}));
        if Self::withhold(&mut payload, sight) {
            metadata["withheld"] = true.into();
        }
        if let Some(fork) = spec.fork.as_ref().filter(|_| self.is_inherited) {
            metadata["inheritedFrom"] = json!(fork.parent);
        }
        EventView {
            id: self.id(run.id),
            r#type: self.r#type,
            sequence: self.sequence,
            run_id: run.id,
            run_revision: self.step.seq,
            session_id: session_id(spec),
            user_id: spec.user,
            timestamp: self.step.at,
            recorded_at: self.step.at,
            fsm_state: self.fsm_state.clone(),
            payload_hash: tagged_hash(&payload),
            payload,
            idempotency_key: self.id(run.id),
            version: "1.0.0",
            metadata,
        }
    }
}

/// A run that the caller may see, with all its events.
pub struct Chronicle {
    pub run: Run,
    pub sight: Sight,
    pub events: Vec<Event>,
}

impl Chronicle {
    pub async fn load(ctx: &Ctx, who: &Principal, id: RunId) -> Result<Self> {
        Self::load_watching(ctx, who, id, |_, _| {}).await
    }

    /// Shows `watch` each fact, with the number of its step.
    pub async fn load_watching(
        ctx: &Ctx,
        who: &Principal,
        id: RunId,
        mut watch: impl FnMut(&Fact, u64),
    ) -> Result<Self> {
        let mut narrator = Narrator::new(id, 0, usize::MAX);
        let both = |fact: &Fact, step: Head, before: &State| {
            watch(fact, step.seq);
            narrator.add(fact, step, before);
        };
        let (run, sight) = super::load_watching(ctx, who, id, both).await?;
        Ok(Self { sight, run, events: narrator.events })
    }

    /// Those whose types begin in one of these ways.
    pub fn of_types<'a>(&'a self, starts: &'a [&str]) -> impl Iterator<Item = &'a Event> {
        self.events.iter().filter(|event| starts.iter().any(|start| event.r#type.starts_with(start)))
    }
}
