//! What a new run takes over from an earlier one's ledger.

use trama_shared::{
    Result,
    ids::{RunId, WorkspaceId},
    store::Store,
};

use crate::{
    engine::{Fact, Fork, Run, Spec, State},
    model::ToolCall,
    sessions::Submission,
    views::narration,
};

/// A place in a ledger, by how much is before it.
#[derive(Clone, Copy, Default)]
pub(super) struct Cut {
    pub facts: usize,
    pub events: u64,
    pub calls: usize,
}

/// What a run has done, for another to go on from.
pub struct Remains {
    pub run: Run,
    facts: Vec<Fact>,
    /// After its last whole step.
    cut: Cut,
}

impl Remains {
    pub async fn load(store: &Store, workspace: WorkspaceId, id: RunId) -> Result<Option<Self>> {
        let (mut facts, mut events, mut cut) = (Vec::new(), 0, Cut::default());
        let watch = |fact: &Fact, _, before: &State| {
            events += narration::of(id, fact, before).len() as u64;
            facts.push(fact.clone());
            let asks_for_calls = matches!(fact, Fact::ModelAnswered(reply) if !reply.calls.is_empty());
            if asks_for_calls || matches!(fact, Fact::CallsClosed) {
                cut = Cut { facts: facts.len(), events, calls: before.calls.all.len() };
            }
        };
        Ok(Run::load_watching(store, workspace, id, watch).await?.map(|run| Self { run, facts, cut }))
    }

    /// It passes on nothing if a guest has joined the room meanwhile.
    pub fn pass_to(self, heir: &mut Submission) {
        let is_shut_in = |spec: &Spec| spec.summons().map(|summons| summons.chain.is_shut_in);
        let Cut { facts: count, events: sequence, calls } = self.cut;
        if count > 0 && is_shut_in(&self.run.state.spec) == is_shut_in(&heir.spec) {
            let (parent, effects) = (self.run.id, effects_since(&self.run, calls));
            heir.spec.fork =
                Some(Fork { parent, sequence, effects, repeats_effects: true, system_prompt: None, message: None });
            heir.inherited = copies(self.facts, count);
        }
    }
}

/// The writes that a run has made from one of its calls on, and those that it was itself to reuse.
pub(super) fn effects_since(run: &Run, call: usize) -> Vec<(ToolCall, String)> {
    let made = run.state.calls.all[call..].iter().filter(|made| made.is_write() && made.attempts > 0);
    // What a sandbox did is not in the heir's layers, and so is done again.
    let made = made.filter(|made| !crate::coding::tools::needs_a_sandbox(&made.call.name));
    let made = made.filter_map(|made| Some((made.call.clone(), made.outcome()?.clone().ok()?)));
    run.state.spec.fork.iter().flat_map(|fork| fork.effects.clone()).chain(made).collect()
}

pub(super) fn copies(facts: Vec<Fact>, count: usize) -> Vec<Fact> {
    let copies = facts.into_iter().take(count).filter(|fact| !matches!(fact, Fact::Created(_) | Fact::Forked));
    copies.chain([Fact::Forked]).collect()
}
