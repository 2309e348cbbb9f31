//! Reactions, which are kept on their message so that reading a room takes no more calls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{MemberId, MessageId},
    operation::{Change, Done, Operation},
    principal::Caller,
};

use super::{Message, find};
use crate::{emoji::Emoji, rooms};

const MAX_EMOJI: usize = 50;
const MAX_REACTIONS: usize = 1000;

pub fn operations() -> Vec<Operation> {
    let common = |operation: Operation| {
        operation.for_all_clients().trace("message", &["messageId"]).preload(rooms::ROOM_IN_INPUT)
    };
    vec![
        common(Operation::write("add_reaction", "React to a message with an emoji.", add).additive()).agent_tool(),
        common(Operation::write("remove_reaction", "Take one's own reaction back.", remove)),
    ]
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Reaction {
    emoji: String,
    members: Vec<MemberId>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Reaction")]
pub struct ReactionView {
    emoji: String,
    pub count: usize,
    member_ids: Vec<MemberId>,
}

impl From<Reaction> for ReactionView {
    fn from(Reaction { emoji, members }: Reaction) -> Self {
        Self { emoji, count: members.len(), member_ids: members }
    }
}

impl Message {
    /// Reacting twice is the same as once.
    pub fn react(&mut self, emoji: String, member: MemberId) -> Result<()> {
        let found = self.reactions.iter().position(|reaction| reaction.emoji == emoji);
        let total: usize = self.reactions.iter().map(|reaction| reaction.members.len()).sum();
        match found {
            Some(at) if self.reactions[at].members.contains(&member) => {}
            Some(at) if total < MAX_REACTIONS => self.reactions[at].members.push(member),
            None if total < MAX_REACTIONS && self.reactions.len() < MAX_EMOJI => {
                self.reactions.push(Reaction { emoji, members: vec![member] });
            }
            _ => {
                let limit = format!("A message holds at most {MAX_REACTIONS} reactions, of {MAX_EMOJI} kinds");
                return Err(Error::conflict(limit));
            }
        }
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct React {
    message_id: MessageId,
    emoji: Emoji,
}

async fn add(ctx: Ctx, who: Caller, input: React) -> Result<Change<Done>> {
    let (room, entry) = find(&ctx, &who, input.message_id).await?;
    room.check_not_archived()?;
    input.emoji.check_exists(&ctx, room.workspace).await?;
    let mut message = entry.value.clone();
    message.react(input.emoji.spelling(), who.member.id)?;
    Ok(Change::done(message.replacing(room.workspace, input.message_id, &entry)))
}

async fn remove(ctx: Ctx, who: Caller, input: React) -> Result<Change<Done>> {
    let (room, entry) = find(&ctx, &who, input.message_id).await?;
    let (mut message, emoji) = (entry.value.clone(), input.emoji.spelling());
    message.reactions.retain_mut(|reaction| {
        reaction.members.retain(|member| reaction.emoji != emoji || *member != who.member.id);
        !reaction.members.is_empty()
    });
    Ok(Change::done(message.replacing(room.workspace, input.message_id, &entry)))
}
