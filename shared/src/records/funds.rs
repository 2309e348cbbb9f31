//! What the operator lets a workspace spend, as against the budgets that its own admins set.
//!
//! Credits come in pots, each with a limit, and each counted like a budget. A month's pot is new with each month, so
//! nothing is carried over, and nothing need happen when a month turns or a term ends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{budgets::Credits, founder::Founder};
use crate::{
    Context, Result,
    ids::{MemberId, Uuid, WorkspaceId},
    store::{Address, Items, Key, Row, Store, Write},
    time::Time,
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    Pro,
    Max,
}

/// Some months of a plan, given or paid for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Term {
    /// Its invitation's, or its order's.
    pub id: Uuid,
    pub plan: Plan,
    pub is_gift: bool,
    pub monthly: Credits,
    pub since: Time,
    pub months: u32,
}

impl Term {
    pub fn ends_at(&self) -> Time {
        self.since.plus_months(self.months)
    }

    fn continues(&self, other: &Self) -> bool {
        !self.is_gift && (self.plan, self.monthly) == (other.plan, other.monthly)
    }

    /// Each anniversary is counted from the start, so one that began on the 31st returns to the 31st.
    fn month_at(&self, now: Time) -> Option<u32> {
        (0..self.months).find(|month| self.since <= now && now < self.since.plus_months(month + 1))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payer {
    Operator,
    /// All the workspaces that one account has made share its free credits.
    Outsider(MemberId),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Funds {
    /// With none, it was made by a member of a team that hosts Trama for itself.
    pub payer: Option<Payer>,
    pub terms: Vec<Term>,
    /// All the credits that it has ever bought.
    pub purchased: u64,
}

impl Funds {
    /// It is the operator's record and not the workspace's, so no export carries it.
    pub fn key(workspace: WorkspaceId) -> Key<Funds> {
        Key::alone(format!("funds#-#{workspace}"))
    }

    pub fn begin(workspace: WorkspaceId, payer: Payer) -> Write {
        Write::create(Self::key(workspace), &Self { payer: Some(payer), ..Self::default() })
    }

    /// The end of the paid terms that are like this one. Buying the same again adds to that, and anything else starts at once.
    pub fn paid_until(&self, like: &Term) -> Option<Time> {
        self.terms.iter().filter(|term| term.continues(like)).map(Term::ends_at).max()
    }

    pub fn add(&mut self, term: Term, now: Time) {
        self.terms.retain(|earlier| now < earlier.ends_at());
        self.terms.push(term);
    }

    /// Takes a paid term back. Those that were waiting for it to end move up.
    pub fn withdraw(&mut self, id: Uuid, now: Time) {
        let Some(gone) = self.terms.extract_if(.., |term| term.id == id).next() else { return };
        let mut start = gone.since.max(now);
        for term in self.terms.iter_mut().filter(|term| term.continues(&gone)) {
            if term.since > start {
                term.since = start;
            }
            start = start.max(term.ends_at());
        }
    }

    /// The write that makes the change, unless another comes first.
    pub async fn change(store: &Store, workspace: WorkspaceId, change: impl FnOnce(&mut Self)) -> Result<Write> {
        let found: Option<Row<Self>> = store.get(Self::key(workspace)).await?;
        let mut funds = found.as_deref().cloned().unwrap_or_default();
        change(&mut funds);
        Ok(Write::save(Self::key(workspace), found.as_ref(), &funds))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pot {
    Free(Uuid),
    Term { id: Uuid, month: u32 },
    Purchased,
}

/// A workspace's funds, and whether it is held to them.
pub struct Allowance {
    workspace: WorkspaceId,
    pub funds: Funds,
    /// Whose free credits it has. With none it is the operator's own, and spends on once its pots are empty.
    sponsor: Option<Uuid>,
}

impl Allowance {
    pub fn evidence(ctx: &Context, workspace: WorkspaceId) -> impl Iterator<Item = Address> {
        [Funds::key(workspace).address]
            .into_iter()
            .chain(ctx.settings.hosts_outsiders().then(|| Founder::key().address))
    }

    pub fn of(ctx: &Context, workspace: WorkspaceId, items: &Items) -> Result<Self> {
        let funds = items.get(Funds::key(workspace))?.map(|row| row.data).unwrap_or_default();
        let sponsor = match funds.payer {
            _ if ctx.settings.hosting.owns(workspace) => None,
            Some(Payer::Outsider(account)) => Some(account.0),
            None if ctx.settings.hosts_outsiders() => {
                items.get(Founder::key())?.is_none_or(|founder| founder.workspace != workspace).then_some(workspace.0)
            }
            Some(Payer::Operator) | None => None,
        };
        Ok(Self { workspace, funds, sponsor })
    }

    pub async fn load(ctx: &Context, workspace: WorkspaceId) -> Result<Self> {
        Self::of(ctx, workspace, &ctx.store.get_all(Vec::from_iter(Self::evidence(ctx, workspace))).await?)
    }

    pub fn is_an_outsiders(&self) -> bool {
        self.sponsor.is_some()
    }

    /// Who pays for a workspace that this account makes from here. Where registration is closed, an outsider's
    /// invitations would otherwise be a source of free credits.
    pub fn payer_of_another(&self, ctx: &Context, maker: MemberId) -> Option<Payer> {
        match self.sponsor {
            Some(sponsor) if !ctx.settings.open_registration => Some(Payer::Outsider(MemberId(sponsor))),
            _ => ctx.settings.hosts_outsiders().then_some(Payer::Outsider(maker)),
        }
    }

    /// In the order in which they are spent: what would be lost soonest comes first.
    pub fn pots(&self, now: Time) -> Vec<Pot> {
        let mut running = Vec::from_iter(self.funds.terms.iter().filter_map(|term| Some((term, term.month_at(now)?))));
        running.sort_by_key(|(term, month)| term.since.plus_months(month + 1));
        let free = self.sponsor.filter(|_| running.is_empty()).map(Pot::Free);
        let terms = running.into_iter().map(|(term, month)| Pot::Term { id: term.id, month });
        terms.chain(free).chain((self.funds.purchased > 0).then_some(Pot::Purchased)).collect()
    }

    pub fn term(&self, id: Uuid) -> Option<&Term> {
        self.funds.terms.iter().find(|term| term.id == id)
    }

    /// What a pot is counted in: the name of each count, with its limit. Free credits have a limit in all too, since
    /// accounts are free to make.
    pub(super) fn counts(&self, ctx: &Context, pot: Pot, month: &str) -> Vec<(String, Credits)> {
        let (workspace, hosting) = (self.workspace, &ctx.settings.hosting);
        match pot {
            Pot::Free(sponsor) => vec![
                (format!("-#free#{sponsor}#{month}"), hosting.free_credits),
                (format!("-#free#all#{month}"), hosting.free_credits_in_all),
            ],
            Pot::Term { id, month } => {
                vec![(format!("-#{id}#{month}"), self.term(id).map_or(Credits(0), |term| term.monthly))]
            }
            Pot::Purchased => vec![(format!("-#purchased#{workspace}"), Credits(self.funds.purchased))],
        }
    }
}
