//! Reading the action record, and a member's activity.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{CredentialId, MemberId},
    input::{ListCursor, ListLimit, Paging},
    operation::{Operation, audit::ActionRecord},
    principal::Caller,
    store::More,
};

use super::agents;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read(
            "list_actions",
            "Who changed the workspace's set-up, members and credentials, newest first.",
            list_actions,
        )
        .action()
        .for_admins(),
        Operation::read(
            "list_activity",
            "What the caller's tokens, keys and runs, or their agent, changed in the last 90 days, newest first.",
            list_activity,
        )
        .action(),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Actions {
    actions: Vec<ActionRecord>,
    #[serde(flatten)]
    more: More,
}

async fn list_actions(ctx: Ctx, who: Caller, paging: Paging) -> Result<Actions> {
    let (actions, more) =
        ctx.store.list(&ActionRecord::of(who.workspace.id), paging.limit.descending(paging.cursor)).await?.split();
    Ok(Actions { actions, more })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ListActivity {
    /// An agent that the caller owns.
    agent_id: Option<MemberId>,
    /// Only this connection's. A page may then be short while `hasMore` is true.
    connection_id: Option<CredentialId>,
    #[serde(default)]
    limit: ListLimit,
    cursor: Option<ListCursor>,
}

async fn list_activity(
    ctx: Ctx,
    who: Caller,
    ListActivity { agent_id, connection_id, limit, cursor }: ListActivity,
) -> Result<Actions> {
    let member = agents::self_or_managed(&ctx, &who, agent_id).await?;
    // It names the private rooms that the agent has posted in.
    if agent_id.is_some() && !member.is_owned_by(&who.member) {
        return Err(Error::forbidden("Only an agent's owner can read its activity"));
    }
    let range = limit.descending(cursor);
    let (mut actions, more) =
        ctx.store.list(&ActionRecord::activity_of(who.workspace.id, &member), range).await?.split();
    actions.retain(|action| {
        action.is_still_traced(ctx.now()) && connection_id.is_none_or(|id| Some(id) == action.connection_id)
    });
    Ok(Actions { actions, more })
}
