//! The runtime API's views of ledgers and command logs, and who may have them.

pub mod chronicle;
mod commands;
mod envelopes;
mod events;
pub mod invocation;
mod list;
pub mod narration;
mod projections;
mod run;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use trama_shared::{
    Ctx, Error, Kind, Result,
    ids::RunId,
    input,
    log::Head,
    operation::{Method, Operation, Route},
    principal::Principal,
    records::workspace::Role,
};

pub use commands::CommandView;
pub use projections::FsmView;

use crate::engine::{Fact, Run, Spec, State, listing::Listing};

pub fn operations() -> Vec<Operation> {
    [commands::operation(), events::operation(), run::operation(), list::operation(), envelopes::operation()]
        .into_iter()
        .chain(projections::operations())
        .collect()
}

pub fn run_route(method: Method, suffix: &str) -> Route {
    Route::runtime(method, &format!("/api/v1/runtime/runs/{{runId}}{suffix}")).code(Kind::NotFound, "RUN_NOT_FOUND")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    Whole,
    /// What happened, and nothing that was said or read.
    Outline,
}

/// A run in a room belongs to the room's readers, guests aside. Any other is its user's and the admins'.
pub async fn visible(ctx: &Ctx, who: &Principal, mut listings: Vec<Listing>) -> Result<Vec<Listing>> {
    let rooms = who.enter_each(ctx, listings.iter().filter_map(|listing| listing.room).collect()).await?;
    listings.retain(|listing| match listing.room {
        Some(room) => who.member.role > Role::Guest && rooms.contains_key(&room),
        None => (listing.user == who.member.id && !who.is_agent()) || who.acts_as_admin(),
    });
    Ok(listings)
}

/// An admin must not read through someone's run what they could not read themselves: a chat, or a private room.
pub async fn sight(ctx: &Ctx, who: &Principal, run: &Run) -> Result<Option<Sight>> {
    let (spec, calls) = (&run.state.spec, &run.state.calls.all);
    let has_read =
        calls.iter().any(|made| !made.is_write() && made.terms.as_ref().is_some_and(|terms| terms.is_personal));
    let is_whole = spec.user == who.member.id || !(spec.is_private || has_read);
    Ok(visible(ctx, who, vec![Listing::of(run)])
        .await?
        .pop()
        .map(|_| if is_whole { Sight::Whole } else { Sight::Outline }))
}

/// For a request that has waited, during which its caller may have lost the right.
async fn sight_again(ctx: &Ctx, who: &Principal, run: &Run) -> Result<Sight> {
    sight(ctx, &who.again(ctx, Vec::new()).await?, run).await?.ok_or_else(missing)
}

pub async fn load(ctx: &Ctx, who: &Principal, id: RunId) -> Result<(Run, Sight)> {
    load_watching(ctx, who, id, |_, _, _| {}).await
}

/// `watch` is shown each fact before the caller's right is known.
pub async fn load_watching(
    ctx: &Ctx,
    who: &Principal,
    id: RunId,
    watch: impl FnMut(&Fact, Head, &State),
) -> Result<(Run, Sight)> {
    let run = Run::load_watching(&ctx.store, who.workspace.id, id, watch).await?.ok_or_else(missing)?;
    let sight = sight(ctx, who, &run).await?.ok_or_else(missing)?;
    Ok((run, sight))
}

pub fn missing() -> Error {
    Error::not_found("Run")
}

fn session_id(spec: &Spec) -> String {
    format!("user:{}:session:{}", spec.session.owner, spec.session.name)
}

/// The id of one of a run's calls, or of one of its human tasks.
#[derive(Clone, Copy)]
pub struct Part {
    pub run: RunId,
    pub number: usize,
}
trama_shared::schema!(for Part: {"type": "string"});

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.run, self.number + 1)
    }
}

impl FromStr for Part {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(run, number): (&str, &str)| {
            Some(Self { run: run.parse().ok()?, number: number.trim().parse::<usize>().ok()?.checked_sub(1)? })
        };
        text.split_once(':').and_then(parse).ok_or("is not such an id")
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Part {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        input::parsed(deserializer)
    }
}
