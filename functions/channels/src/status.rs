//! A member's own status, which lists of members show until it expires.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    input::{Line, Patch},
    operation::{Change, Operation},
    principal::Caller,
    records::workspace::{Member, Status},
    store::Write,
    time::Time,
};

use crate::emoji::Emoji;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write("set_status", "Replace the caller's status. With no emoji and no text, clear it.", set)
            .beyond_a_room()
            .for_all_clients()
            .seldom_used()
            .trace("member", &[]),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Set {
    #[serde(default)]
    emoji: Patch<Emoji>,
    #[serde(default)]
    text: Patch<Line<100>>,
    expires_at: Option<Time>,
}

#[derive(Serialize, JsonSchema)]
struct Shown {
    status: Option<Status>,
}

async fn set(ctx: Ctx, who: Caller, Set { emoji, text, expires_at }: Set) -> Result<Change<Shown>> {
    if expires_at.is_some_and(|expiry| expiry <= ctx.now()) {
        return Err(Error::invalid_field("expiresAt", "must be in the future"));
    }
    let (emoji, text) = (emoji.value(), text.value().map(String::from));
    if let Some(emoji) = &emoji {
        emoji.check_exists(&ctx, who.workspace.id).await?;
    }
    let status = (emoji.is_some() || text.is_some()).then(|| Status {
        emoji: emoji.as_ref().map(Emoji::spelling),
        text,
        expires_at,
    });
    let key = Member::key(who.workspace.id, who.member.id);
    let member = who.get(&ctx, key).await?.ok_or_else(|| Error::not_found("Member"))?;
    let commit = Commit::of([Write::replace(&member, &Member { status: status.clone(), ..member.data.clone() })]);
    Ok(Change { output: Shown { status }, commit })
}
