//! Monthly budgets, in billionths of a US dollar.
//!
//! An account's month is a few shards, each with a quota, and the quotas add up to no more than the limit. A writer who
//! stays within one shard's quota writes that shard alone. Any other deals the quotas again, and so collides with every
//! writer beside it. No two can then both take the last of a budget.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Commit, Context, Ctx, Result,
    ids::{MemberId, RoomId, WorkspaceId},
    input::Whole,
    job::{Job, Lane},
    schema,
    store::{Key, Row, Write},
    time::Time,
};

/// One US cent.
pub const CREDIT: u64 = 10_000_000;
/// What a token of a model with no price counts for: a credit for 10,000.
pub const UNPRICED_TOKEN: u64 = CREDIT / 10_000;
const SHARDS: usize = 4;
const NOTICE_AT_PERCENT: u64 = 80;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Whole")]
pub struct Credits(pub u64);
schema!(for Credits: {"type": "integer", "minimum": 0, "maximum": Credits::MAX, "description": "In US cents."});

impl Credits {
    const MAX: u64 = 1_000_000_000;
}

impl TryFrom<Whole> for Credits {
    type Error = String;

    fn try_from(Whole(credits): Whole) -> Result<Self, String> {
        (credits <= Self::MAX).then_some(Self(credits)).ok_or_else(|| format!("must be at most {}", Self::MAX))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Account {
    Workspace,
    Room(RoomId),
    Agent(MemberId),
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Account::Workspace => f.write_str("workspace"),
            Account::Room(id) => id.fmt(f),
            Account::Agent(id) => id.fmt(f),
        }
    }
}

impl Account {
    fn limit_key(self, workspace: WorkspaceId) -> Key<Credits> {
        Key::alone(format!("budget#{workspace}#{self}"))
    }

    fn usual_limit(self, ctx: &Context) -> Option<Credits> {
        (self == Account::Workspace).then_some(ctx.settings.monthly_credits)
    }

    /// With none, the workspace has the operator's default, and any other account no limit.
    pub fn set_limit(self, workspace: WorkspaceId, limit: Option<Credits>) -> Write {
        limit.map_or_else(
            || Write::discard(self.limit_key(workspace)),
            |limit| Write::overwrite(self.limit_key(workspace), &limit),
        )
    }
}

/// Money that a run has set aside. It is written in the run's ledger by the same commit, so none is ever left behind.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hold {
    pub month: Time,
    pub amount: u64,
    shard: usize,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Shard {
    spent: u64,
    held: u64,
    quota: u64,
    /// The limit that the quota is a part of.
    dealt_from: Option<Credits>,
}

struct Book {
    account: Account,
    limit: Option<Credits>,
    shards: Vec<(Key<Shard>, Option<Row<Shard>>, Shard)>,
}

impl Book {
    fn sum(&self, part: fn(&Shard) -> u64) -> u64 {
        self.shards.iter().fold(0, |sum, (.., shard)| sum.saturating_add(part(shard)))
    }

    fn unspent(&self) -> u64 {
        self.limit.map_or(u64::MAX, |limit| (limit.0 * CREDIT).saturating_sub(self.sum(|shard| shard.spent)))
    }

    fn free(&self) -> u64 {
        self.unspent().saturating_sub(self.sum(|shard| shard.held))
    }

    fn writes(mut self, touched: &BTreeSet<usize>) -> Vec<Write> {
        let (limit, share) = (self.limit, self.free() / SHARDS as u64);
        let is_within = |(.., shard): &(_, _, Shard)| {
            shard.dealt_from == limit && shard.spent.saturating_add(shard.held) <= shard.quota
        };
        let is_dealt_again = limit.is_some() && !self.shards.iter().all(is_within);
        if is_dealt_again {
            for (.., shard) in &mut self.shards {
                (shard.quota, shard.dealt_from) = (shard.spent.saturating_add(shard.held).saturating_add(share), limit);
            }
        }
        let changed = self.shards.into_iter().enumerate().filter(|(n, _)| is_dealt_again || touched.contains(n));
        changed.map(|(_, (key, found, shard))| Write::save(key, found.as_ref(), &shard)).collect()
    }
}

/// One month of the accounts that a run is charged to, from one read.
pub struct Books {
    workspace: WorkspaceId,
    month: Time,
    books: Vec<Book>,
    touched: BTreeSet<usize>,
}

impl Books {
    pub async fn open(ctx: &Context, workspace: WorkspaceId, accounts: &[Account], month: Time) -> Result<Self> {
        let name = format!("{:.7}", month.to_string());
        let shards = |account| {
            Vec::from_iter((0..SHARDS).map(|n| Key::<Shard>::alone(format!("spend#{workspace}#{account}#{name}#{n}"))))
        };
        let keys =
            Vec::from_iter(accounts.iter().map(|account| (*account, account.limit_key(workspace), shards(*account))));
        let wanted =
            keys.iter().flat_map(|(_, limit, shards)| shards.iter().map(|key| &key.address).chain([&limit.address]));
        let (items, mut books) = (ctx.store.get_all(Vec::from_iter(wanted.cloned())).await?, Vec::new());
        for (account, limit, shards) in keys {
            let usual = account.usual_limit(ctx);
            let read = |key: Key<Shard>| {
                items.get(key.clone()).map(|found| (key, found.clone(), found.map(|row| row.data).unwrap_or_default()))
            };
            let (limit, shards) =
                (items.get(limit)?.map(|row| row.data).or(usual), shards.into_iter().map(read).collect::<Result<_>>()?);
            books.push(Book { account, limit, shards });
        }
        Ok(Self { workspace, month, books, touched: BTreeSet::new() })
    }

    /// The account with the least left, and how much that is.
    pub fn tightest(&self) -> (Account, u64) {
        let all = self.books.iter().map(|book| (book.account, book.unspent()));
        all.min_by_key(|(_, unspent)| *unspent).unwrap_or((Account::Workspace, 0))
    }

    /// What can be held now: less than is unspent, while other runs hold some.
    pub fn free(&self) -> u64 {
        self.books.iter().map(Book::free).min().unwrap_or(0)
    }

    fn change(&mut self, shard: usize, change: impl Fn(&mut Shard)) {
        self.touched.insert(shard);
        self.books.iter_mut().for_each(|book| change(&mut book.shards[shard].2));
    }

    /// The amount must be [`Self::free`].
    pub fn hold(&mut self, amount: u64) -> Hold {
        let shard = self.touched.first().copied().unwrap_or_else(|| fastrand::usize(..SHARDS));
        self.change(shard, |shard| shard.held += amount);
        Hold { month: self.month, amount, shard }
    }

    pub fn settle(&mut self, hold: &Hold, spent: u64) {
        self.change(hold.shard, |shard| {
            (shard.held, shard.spent) = (shard.held.saturating_sub(hold.amount), shard.spent.saturating_add(spent))
        });
    }

    pub async fn into_commit(self, ctx: &Ctx) -> Result<Commit> {
        let mut commit = Commit::default();
        let of_workspace = self.books.iter().find(|book| book.account == Account::Workspace);
        if let Some(book @ Book { limit: Some(limit), .. }) = of_workspace
            && book.sum(|shard| shard.spent) >= limit.0 * CREDIT / 100 * NOTICE_AT_PERCENT
        {
            let marker = Key::<()>::alone(format!("budget-noticed#{}#{}#{}", self.workspace, self.month, limit.0));
            if ctx.store.get(marker.clone()).await?.is_none() {
                commit.write(Write::create(marker, &()));
                commit.queue(
                    ctx,
                    self.workspace,
                    &BudgetNotice { spent: book.sum(|shard| shard.spent) / CREDIT, limit: *limit },
                );
            }
        }
        self.books.into_iter().for_each(|book| commit.write_all(book.writes(&self.touched)));
        Ok(commit)
    }
}

/// Tells a workspace's admins, once for each month and limit.
#[derive(Serialize, Deserialize)]
pub struct BudgetNotice {
    pub spent: u64,
    pub limit: Credits,
}

impl Job for BudgetNotice {
    const KIND: &'static str = "budget_notice";
    const LANE: Lane = Lane::Jobs;
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Budget")]
pub struct BudgetView {
    /// Null where there is no limit.
    pub monthly_credits: Option<Credits>,
    spent_credits: f64,
    /// The same, exactly, in billionths of a US dollar.
    spent_nano_usd: u64,
    /// Set aside by runs that are under way.
    reserved_credits: f64,
    remaining_credits: Option<f64>,
    /// Months are in UTC.
    resets_at: Time,
}

impl BudgetView {
    pub async fn load(ctx: &Context, workspace: WorkspaceId, account: Account) -> Result<Self> {
        Ok(Self::of(&Books::open(ctx, workspace, &[account], ctx.now().start_of_month()).await?))
    }

    /// As it will be, with the write that makes it so.
    pub async fn set(
        ctx: &Context,
        workspace: WorkspaceId,
        account: Account,
        limit: Option<Credits>,
    ) -> Result<(Self, Write)> {
        let mut books = Books::open(ctx, workspace, &[account], ctx.now().start_of_month()).await?;
        books.books[0].limit = limit.or(account.usual_limit(ctx));
        Ok((Self::of(&books), account.set_limit(workspace, limit)))
    }

    fn of(books: &Books) -> Self {
        let (book, credits) = (&books.books[0], |amount: u64| amount as f64 / CREDIT as f64);
        Self {
            monthly_credits: book.limit,
            spent_credits: credits(book.sum(|shard| shard.spent)),
            spent_nano_usd: book.sum(|shard| shard.spent),
            reserved_credits: credits(book.sum(|shard| shard.held)),
            remaining_credits: book.limit.map(|_| credits(book.unspent())),
            resets_at: (books.month + crate::time::DAY * 31).start_of_month(),
        }
    }
}
