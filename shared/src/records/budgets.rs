//! Monthly budgets, in billionths of a US dollar.
//!
//! An account's month is a few shards, each with a quota, and the quotas add up to no more than the limit. A writer who
//! stays within one shard's quota writes that shard alone. Any other deals the quotas again, and so collides with every
//! writer beside it. No two can then both take the last of a budget.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::funds::{Allowance, Pot};
use crate::{
    Commit, Context, Ctx, Result,
    ids::{MemberId, RoomId, WorkspaceId},
    input::Whole,
    job::{Job, Lane},
    schema,
    store::{Items, Key, Row, Write},
    time::Time,
};

/// One US cent.
pub const CREDIT: u64 = 10_000_000;
/// What a token of a model with no price counts for: a credit for 10,000.
pub const UNPRICED_TOKEN: u64 = CREDIT / 10_000;
const SHARDS: usize = 4;
pub const NOTICE_AT_PERCENT: u64 = 80;

pub fn in_credits(amount: u64) -> f64 {
    amount as f64 / CREDIT as f64
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Whole")]
pub struct Credits(pub u64);
schema!(for Credits: {"type": "integer", "minimum": 0, "maximum": Credits::MAX, "description": "In US cents."});

impl Credits {
    pub const MAX: u64 = 1_000_000_000;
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

    /// An outsider's workspace is held to its allowance instead.
    fn usual_limit(self, ctx: &Context, allowance: &Allowance) -> Option<Credits> {
        (self == Account::Workspace && !allowance.is_an_outsiders()).then_some(ctx.settings.monthly_credits)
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
    /// Whether it is of the operator's money, for an outsider.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_metered: bool,
    pub month: Time,
    pub amount: u64,
    shard: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pot: Option<Pot>,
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
    /// With none, it is a pot's.
    account: Option<Account>,
    limit: Option<Credits>,
    shards: Vec<(Key<Shard>, Option<Row<Shard>>, Shard)>,
}

fn shard_keys(name: &str) -> impl Iterator<Item = Key<Shard>> {
    (0..SHARDS).map(move |n| Key::alone(format!("spend#{name}#{n}")))
}

fn month_name(month: Time) -> String {
    format!("{:.7}", month.to_string())
}

impl Book {
    fn read(items: &Items, account: Option<Account>, name: &str, limit: Option<Credits>) -> Result<Self> {
        let read = |key: Key<Shard>| {
            items.get(key.clone()).map(|found| (key, found.clone(), found.map(|row| row.data).unwrap_or_default()))
        };
        Ok(Self { account, limit, shards: shard_keys(name).map(read).collect::<Result<_>>()? })
    }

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

/// The books of one pot.
struct Source {
    pot: Pot,
    books: Vec<Book>,
}

impl Source {
    fn unspent(&self) -> u64 {
        self.books.iter().map(Book::unspent).min().unwrap_or(0)
    }
}

/// One month of the accounts that a run is charged to, and the pot that it draws on if there is one.
pub struct Books {
    workspace: WorkspaceId,
    month: Time,
    pub allowance: Allowance,
    pot: Option<Pot>,
    books: Vec<Book>,
    touched: BTreeSet<usize>,
}

impl Books {
    /// From one read, and with no pot.
    pub async fn open(ctx: &Context, workspace: WorkspaceId, accounts: &[Account], month: Time) -> Result<Self> {
        let names =
            Vec::from_iter(accounts.iter().map(|account| format!("{workspace}#{account}#{}", month_name(month))));
        let shards = names.iter().flat_map(|name| shard_keys(name)).map(|key| key.address);
        let limits = accounts.iter().map(|account| account.limit_key(workspace).address);
        let items =
            ctx.store.get_all(Vec::from_iter(shards.chain(limits).chain(Allowance::evidence(ctx, workspace)))).await?;
        let (allowance, mut books) = (Allowance::of(ctx, workspace, &items)?, Vec::new());
        for (account, name) in accounts.iter().zip(&names) {
            let limit =
                items.get(account.limit_key(workspace))?.map(|row| row.data).or(account.usual_limit(ctx, &allowance));
            books.push(Book::read(&items, Some(*account), name, limit)?);
        }
        Ok(Self { workspace, month, allowance, pot: None, books, touched: BTreeSet::new() })
    }

    /// Those that a hold was made in, with it settled.
    pub async fn settling(
        ctx: &Context,
        workspace: WorkspaceId,
        accounts: &[Account],
        hold: &Hold,
        spent: u64,
    ) -> Result<Self> {
        let mut books = Self::open(ctx, workspace, accounts, hold.month).await?;
        let source = books.sources(ctx, hold.pot.as_slice()).await?.pop();
        books.draw_on(source);
        books.change(hold.shard, |shard| {
            (shard.held, shard.spent) = (shard.held.saturating_sub(hold.amount), shard.spent.saturating_add(spent))
        });
        Ok(books)
    }

    async fn sources(&self, ctx: &Context, pots: &[Pot]) -> Result<Vec<Source>> {
        let counts =
            Vec::from_iter(pots.iter().map(|pot| (*pot, self.allowance.counts(ctx, *pot, &month_name(self.month)))));
        let keys = counts.iter().flat_map(|(_, counts)| counts).flat_map(|(name, _)| shard_keys(name));
        let items = ctx.store.get_all(Vec::from_iter(keys.map(|key| key.address))).await?;
        let source = |(pot, counts): &(Pot, Vec<(String, Credits)>)| {
            let books = counts.iter().map(|(name, limit)| Book::read(&items, None, name, Some(*limit)));
            Ok(Source { pot: *pot, books: books.collect::<Result<_>>()? })
        };
        counts.iter().map(source).collect()
    }

    fn draw_on(&mut self, source: Option<Source>) {
        self.pot = source.as_ref().map(|source| source.pot);
        self.books.extend(source.into_iter().flat_map(|source| source.books));
    }

    /// The first that has what is wanted. If none has, an outsider's workspace makes do with the fullest.
    pub async fn choose_pot(&mut self, ctx: &Context, wanted: u64) -> Result<()> {
        let sources = self.sources(ctx, &self.allowance.pots(ctx.now())).await?;
        let best = sources.into_iter().rev().max_by_key(|source| source.unspent().min(wanted));
        self.draw_on(best.filter(|source| source.unspent() >= wanted || self.allowance.is_an_outsiders()));
        Ok(())
    }

    /// Whether a run that holds money here must begin again with another month or another pot.
    pub fn has_run_its_course(&self, now: Time, wanted: u64) -> bool {
        let is_low = |book: &Book| book.account.is_none() && book.unspent() < wanted;
        self.month != now.start_of_month()
            || self.pot.is_some_and(|pot| !self.allowance.pots(now).contains(&pot) || self.books.iter().any(is_low))
    }

    /// Each of the workspace's pots, with its limit, what is spent of it, and what is left.
    pub async fn pots(&self, ctx: &Context) -> Result<Vec<(Pot, Credits, u64, u64)>> {
        let describe = |source: Source| {
            let own = &source.books[0];
            (source.pot, own.limit.unwrap_or(Credits(0)), own.sum(|shard| shard.spent), source.unspent())
        };
        Ok(self.sources(ctx, &self.allowance.pots(ctx.now())).await?.into_iter().map(describe).collect())
    }

    /// The account with the least left, or none if that is the pot, and how much it is.
    pub fn tightest(&self) -> (Option<Account>, u64) {
        self.books
            .iter()
            .map(|book| (book.account, book.unspent()))
            .min_by_key(|(_, unspent)| *unspent)
            .unwrap_or_default()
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
        Hold { is_metered: self.allowance.is_an_outsiders(), month: self.month, amount, shard, pot: self.pot }
    }

    pub async fn into_commit(self, ctx: &Ctx) -> Result<Commit> {
        let mut commit = Commit::default();
        let of_workspace = self.books.iter().find(|book| book.account == Some(Account::Workspace));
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
        books.books[0].limit = limit.or(account.usual_limit(ctx, &books.allowance));
        Ok((Self::of(&books), account.set_limit(workspace, limit)))
    }

    fn of(books: &Books) -> Self {
        let book = &books.books[0];
        Self {
            monthly_credits: book.limit,
            spent_credits: in_credits(book.sum(|shard| shard.spent)),
            spent_nano_usd: book.sum(|shard| shard.spent),
            reserved_credits: in_credits(book.sum(|shard| shard.held)),
            remaining_credits: book.limit.map(|_| in_credits(book.unspent())),
            resets_at: books.month.plus_months(1),
        }
    }
}
