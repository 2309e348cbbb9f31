//! Agents in rooms: from a summons to a run, and from the run to what its thread shows.

mod context;
mod fanout;
mod gather;
mod summon;
mod thread;

use futures::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use trama_channels::{messages::Message, rooms::members};
use trama_shared::{
    Ctx, Error, Result,
    ids::WorkspaceId,
    principal::Principal,
    records::{handovers::Summons, rooms::EnteredRoom, workspace::Member},
    store::Store,
};

pub use context::context;
pub use fanout::{Brief, DELEGATE, Plan, delegate_tool};
pub use gather::handler as gather_handler;
pub use summon::{engage, handler as summons_handler, launch_with_card};
pub use thread::{Shown, show};

use crate::{
    coding,
    engine::{Failure, Run},
    skills::Skill,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub summons: Summons,
    /// The agent's own and its skills', or why they cannot be had.
    instructions: Result<Option<String>, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coding: Option<coding::Setup>,
}

impl Answer {
    pub fn has_a_harness(&self) -> bool {
        self.coding.as_ref().is_some_and(|setup| setup.harness.is_some())
    }
}

/// The agent and the room of the summons, for as long as the one is in the other and that is not archived.
pub async fn agent_in_room(
    store: &Store,
    workspace: WorkspaceId,
    summons: &Summons,
) -> Result<Option<(Member, EnteredRoom)>> {
    let (agent, room) = (Member::key(workspace, summons.agent), summons.message.place().room);
    let [room_key, seat] = EnteredRoom::evidence(workspace, summons.agent, room);
    let items = store.get_all([agent.address.clone(), room_key, seat]).await?;
    let Some(agent) = items.get(agent)? else { return Ok(None) };
    Ok(EnteredRoom::check(&items, workspace, &agent, room)?
        .filter(|room| !room.is_archived)
        .map(|room| (agent.data, room)))
}

/// Why a hosted agent's run must not go on: its message is gone, or a guest would now read what it has learnt elsewhere.
pub async fn obstacle(ctx: &Ctx, run: &Run) -> Result<Option<Failure>> {
    let Some(summons) = run.state.spec.summons() else { return Ok(None) };
    let (store, place) = (&ctx.store, summons.message.place());
    let has_new_guest =
        async { Ok(!summons.chain.is_shut_in && members::has_guests(store, run.workspace, place.room).await?) };
    Ok(match futures::try_join!(store.get(Message::key(run.workspace, place)), has_new_guest)? {
        (message, _) if message.as_ref().is_none_or(|message| message.value.is_deleted) => {
            Some(Failure::new("summons_gone", "The message that asked for this has been deleted."))
        }
        (_, true) => Some(Failure::new("guest_joined", "A guest has joined this room since I began. Ask me again.")),
        _ => None,
    })
}

/// Refuses tools and skills that the workspace does not have.
pub fn vet_equipment<'a>(
    ctx: &'a Ctx,
    who: &'a Principal,
    tools: &'a [String],
    skills: &'a [String],
) -> BoxFuture<'a, Result<()>> {
    let vet = async move {
        crate::toolbox()
            .of(ctx, who)
            .await?
            .check_names(ctx, tools)
            .map_err(|error| Error::invalid_field("tools", error.message))?;
        let active = Skill::active(&ctx.store, who.workspace.id, skills.iter().map(String::as_str)).await?;
        match skills.iter().find(|id| active.iter().all(|skill| *skill.about.id != ***id)) {
            Some(id) => Err(Error::invalid_field("skills", format!("there is no active skill {id}"))),
            None => Ok(()),
        }
    };
    vet.boxed()
}
