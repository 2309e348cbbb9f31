//! Adding a step to a ledger, with all that must commit together with it.

use std::collections::BTreeSet;

use trama_shared::{Commit, Ctx, Result, doorbell::Topic, log::Head};

use super::{Fact, Run, Step, Task, ledger, listing::List, purse, steer::Alarm};
use crate::{coding, fsm::ProcessFact, history, hosted, usage};

pub struct Pen {
    /// Its state already includes the unsaved facts.
    pub run: Run,
    unsaved: Step,
    is_listed_as_waiting: bool,
    /// What its room was last shown.
    shown: hosted::Shown,
}

impl Pen {
    pub fn new(run: Run) -> Self {
        Self {
            is_listed_as_waiting: run.state.reviews.is_any_pending(),
            shown: hosted::Shown::of(&run.state),
            unsaved: Vec::new(),
            run,
        }
    }

    pub fn record(&mut self, facts: impl IntoIterator<Item = Fact>) {
        for fact in facts {
            self.run.state.apply(&fact);
            self.unsaved.push(fact);
        }
    }

    /// It fails if anyone else has appended since. A run's result and its charge commit with its last step, so
    /// however often it is tried, it answers once. Only a writer who knows that it is the run's turn `has_session`.
    pub async fn step(&self, ctx: &Ctx, has_session: bool, has_collided: bool) -> Result<(Commit, Head)> {
        let (run, state) = (&self.run, &self.run.state);
        let (entry, write) = ledger(run.workspace, run.id).append_at(run.head, ctx.now(), self.unsaved.clone());
        let mut commit = Commit::of([write]);
        commit.ping(Topic::RunStep(run.id));
        if state.is_at_rest() {
            commit.ping(Topic::RunRest(run.id));
            // A custom FSM may last for months, and takes no turn beyond its start.
            let is_over = state.has_ended() || matches!(state.spec.task, Task::Process(_));
            let release = async {
                if has_session && is_over { state.spec.session.release(ctx, run).await } else { Ok(Commit::default()) }
            };
            let parts = futures::try_join!(
                self.exchange(ctx),
                usage::charge(ctx, run, has_collided),
                purse::settle(ctx, run),
                release
            )?;
            <[Commit; 4]>::from(parts).into_iter().for_each(|part| commit.merge(part));
        }
        if state.has_ended() {
            coding::release(ctx, run, &mut commit);
        }
        if let Some(summons) = state.spec.summons() {
            commit.merge(Box::pin(hosted::show(ctx, run, summons, &self.shown)).await?);
        }
        match (self.is_listed_as_waiting, state.reviews.is_any_pending()) {
            (false, true) => commit.write(List::Waiting.add(run)),
            (true, false) => commit.write(List::Waiting.remove(run)),
            _ => {}
        }
        let alarms = self.unsaved.iter().filter_map(|fact| match fact {
            Fact::ReviewRequested(request) => Some(request.expires_at),
            Fact::Process(ProcessFact::TimerSet(time)) => Some(*time),
            _ => None,
        });
        BTreeSet::from_iter(alarms)
            .into_iter()
            .for_each(|time| commit.queue_at(run.workspace, &Alarm { run: run.id }, time));
        Ok((commit, entry.head()))
    }

    pub fn saved(&mut self, head: Head) {
        (self.run.head, self.is_listed_as_waiting) = (head, self.run.state.reviews.is_any_pending());
        self.shown = hosted::Shown::of(&self.run.state);
        self.unsaved.clear();
    }

    async fn exchange(&self, ctx: &Ctx) -> Result<Commit> {
        match self.run.state.spec.chat() {
            Some(chat) => history::add_exchange(ctx, &self.run, &chat.message).await,
            None => Ok(Commit::default()),
        }
    }
}
