//! Paying for model calls. A run sets money aside before it calls, and settles when it needs more or comes to rest. So
//! a usual run touches its budgets twice, however many calls it makes.

use trama_shared::{
    Commit, Ctx, Result,
    records::budgets::{Account, Books, Hold},
};

use super::{Fact, Failure, Run};
use crate::model::Quote;

/// In tokens of output. A call is not made for less than the first.
const SHORTEST_ANSWER: u64 = 256;
const USUAL_ANSWER: u64 = 4096;
/// A run takes more than a usual answer needs only while this many could do so side by side.
const RUNS_AT_ONCE: u64 = 8;

#[derive(Default)]
pub struct Purse {
    pub hold: Option<Hold>,
    /// Of that hold.
    pub spent: u64,
    /// For the call that is under way.
    pub stake: u64,
}

impl Purse {
    pub fn left(&self) -> u64 {
        self.hold.as_ref().map_or(0, |hold| hold.amount.saturating_sub(self.spent))
    }

    fn is_metered(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.is_metered)
    }

    /// What a call costs if it is cut off. An outsider could choose to, just before its end.
    pub fn stake_for(&self, quote: &Quote) -> u64 {
        if self.is_metered() { quote.most() } else { quote.likely() }
    }

    /// An outsider's answer always has one, so that it cannot cost more than its quote.
    pub fn output_limit(&self, quote: &Quote) -> Option<usize> {
        quote.output_limit(self.left()).or(self.is_metered().then(|| quote.longest_answer()))
    }
}

pub enum Funding {
    Covered,
    /// The call may be made once these commit.
    Granted(Fact, Commit),
    /// It gives back what it holds, so that runs which wait for money never wait for each other.
    Released(Fact, Commit),
    /// Other runs hold what it needs, and may not spend it.
    Wait,
    Refused(Failure),
}

pub async fn arrange(ctx: &Ctx, run: &Run, quote: &Quote) -> Result<Funding> {
    let (purse, wanted, now) = (&run.state.purse, quote.with(USUAL_ANSWER), ctx.now());
    let is_offered = ctx.settings.models.all().any(|offered| Some(offered) == run.state.model());
    if purse.left() >= quote.most() && (is_offered || !purse.is_metered()) {
        return Ok(Funding::Covered);
    }
    let accounts = run.state.spec.accounts();
    let mut books = match &purse.hold {
        Some(hold) => Books::settling(ctx, run.workspace, &accounts, hold, purse.spent).await?,
        None => {
            let mut books = Books::open(ctx, run.workspace, &accounts, now.start_of_month()).await?;
            books.choose_pot(ctx, wanted).await.map(|()| books)?
        }
    };
    if !is_offered && books.allowance.is_an_outsiders() {
        return Ok(Funding::Refused(Failure::new(
            Failure::OVER_BUDGET,
            "The workspace's allowance covers only the operator's own models.",
        )));
    }
    let (account, unspent) = books.tightest();
    let amount = (unspent / RUNS_AT_ONCE).clamp(wanted, 2 * quote.most()).min(unspent);
    Ok(match &purse.hold {
        Some(_) if books.has_run_its_course(now, wanted) || amount > books.free() => {
            Funding::Released(Fact::Reserved(None), books.into_commit(ctx).await?)
        }
        _ if unspent < quote.with(SHORTEST_ANSWER) => Funding::Refused(refusal(account)),
        _ if amount > books.free() => Funding::Wait,
        _ => Funding::Granted(Fact::Reserved(Some(books.hold(amount))), books.into_commit(ctx).await?),
    })
}

fn refusal(account: Option<Account>) -> Failure {
    let of_budget = |whose: &str, action: &str| {
        format!(
            "{whose} has too little of its monthly budget left for a model call. An admin can raise it with `{action}`."
        )
    };
    let message = match account {
        Some(Account::Workspace) => of_budget("The workspace", "set_workspace_budget"),
        Some(Account::Room(_)) => of_budget("This room", "set_channel_budget"),
        Some(Account::Agent(_)) => of_budget("This agent", "update_agent"),
        None => "Too little is left for a model call of the workspace's allowance, or of the free credits that all share. Settings, Budgets says when they renew.".into(),
    };
    Failure::new(Failure::OVER_BUDGET, message)
}

/// For the step with which a run comes to rest.
pub async fn settle(ctx: &Ctx, run: &Run) -> Result<Commit> {
    let Purse { hold: Some(hold), spent, .. } = &run.state.purse else { return Ok(Commit::default()) };
    Books::settling(ctx, run.workspace, &run.state.spec.accounts(), hold, *spent).await?.into_commit(ctx).await
}
