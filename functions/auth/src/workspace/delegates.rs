//! What a person wants those who act for them to know, in three tiers of privacy.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MemberId, WorkspaceId},
    input::Text,
    operation::{Change, Done, Operation},
    principal::Caller,
    records::workspace::{Member, MemberKind},
    store::{Key, Write},
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write("set_delegate_context", "Write or clear one tier of the caller's context for delegates.", set)
            .action()
            .not_for_guests()
            .trace("delegate_context", &["tier"]),
        Operation::read(
            "get_delegate_context",
            "A person's context for delegates: those of its tiers that the caller may read.",
            get,
        )
        .action()
        .not_for_guests()
        .mcp_tool_for_agents_too()
        .seldom_used(),
    ]
}

/// From the fewest readers to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Tier {
    /// The person, and their own tokens.
    Private,
    /// Also the agents that they own, by tokens that are not bound to a room.
    Agents,
    /// Every member but guests.
    Workspace,
}

type Tiers = BTreeMap<Tier, String>;

fn key(workspace: WorkspaceId, person: &Member) -> Key<Tiers> {
    Key::alone(format!("delegate-context#{workspace}#{}", person.tenure))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Set {
    tier: Tier,
    /// Without it, the tier is cleared.
    text: Option<Text<8000>>,
}

async fn set(ctx: Ctx, who: Caller, input: Set) -> Result<Change<Done>> {
    let key = key(who.workspace.id, &who.member);
    let found = ctx.store.get(key.clone()).await?;
    let mut tiers = found.as_deref().cloned().unwrap_or_default();
    match input.text {
        Some(text) => tiers.insert(input.tier, text.into()),
        None => tiers.remove(&input.tier),
    };
    Ok(Change::done(Commit::of([Write::save(key, found.as_ref(), &tiers)])))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Get {
    /// Without it: the caller or, for an agent, its owner.
    user_id: Option<MemberId>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Context {
    user_id: MemberId,
    context: Tiers,
}

async fn get(ctx: Ctx, who: Caller, input: Get) -> Result<Context> {
    let user_id = input.user_id.or(who.member.owner_id()).unwrap_or(who.member.id);
    let person =
        Member::find(&ctx.store, who.workspace.id, user_id).await?.filter(|member| member.kind == MemberKind::Person);
    let person = person.ok_or_else(|| Error::not_found("Person"))?;
    let closest = match who.member {
        Member { id, .. } if id == user_id => Tier::Private,
        _ if who.member.is_owned_by(&person) && !who.is_shut_in() => Tier::Agents,
        _ => Tier::Workspace,
    };
    let mut tiers = ctx.store.get(key(who.workspace.id, &person)).await?.map(|row| row.data).unwrap_or_default();
    Ok(Context { user_id, context: tiers.split_off(&closest) })
}
