//! Listing, saving, switching and deleting a room's automations.

use futures::future::{OptionFuture, try_join_all};
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, AutomationId, MemberId, RoomId},
    input::{self, Flag, Line, Text},
    operation::{Change, Done, Method, Operation, Route},
    principal::Caller,
    records::{
        rooms::{EnteredRoom, Room},
        workspace::MemberKind,
    },
    secrets::{self, Fingerprint},
    store::{Row, Write},
    time::Time,
};

use super::{
    Automation, Trigger,
    history::{EraseHistory, Firing},
    triggers::{WEBHOOK_PATH, WEBHOOK_PREFIX},
};
use crate::rooms::{self, ARoom, ROOM_IN_INPUT};

const MAX_PER_ROOM: usize = 25;

pub fn operations() -> Vec<Operation> {
    let route = |method, rest| Route::workspace(method, &format!("/api/v1/channels/{{channel_id}}/automations{rest}"));
    let change = |operation: Operation| {
        operation
            .action()
            .for_admins()
            .audit("automation", &["channelId", "automationId", "id", "enabled"])
            .preload(ROOM_IN_INPUT)
    };
    vec![
        Operation::read("list_automations", "A room's automations, each with its latest runs.", list)
            .route(route(Method::Get, ""))
            .for_all_clients()
            .seldom_used()
            .not_for_guests()
            .preload(ROOM_IN_INPUT),
        change(Operation::write("save_automation", "Make an automation, or with `automationId` change one.", save))
            .route(route(Method::Post, "").status(201))
            .shown_once(&["webhook_url"]),
        change(Operation::write("set_automation_enabled", "Turn an automation on or off.", switch))
            .route(route(Method::Patch, "/{automation_id}")),
        change(Operation::write("delete_automation", "Delete an automation and its history.", delete))
            .route(route(Method::Delete, "/{automation_id}")),
    ]
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Automation")]
struct View {
    id: AutomationId,
    name: String,
    trigger: Trigger,
    agent_id: MemberId,
    prompt: String,
    enabled: bool,
    /// Its runs reach no more than this admin may.
    saved_by: MemberId,
    created_at: Time,
    next_run_at: Option<Time>,
    /// Shown once, when the trigger becomes a webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    webhook_url: Option<String>,
    /// In a list, the latest 20, newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<Vec<Firing>>,
}

impl From<Automation> for View {
    fn from(
        Automation { id, name, trigger, agent, prompt, is_enabled, saved_by, created_at, next_at, .. }: Automation,
    ) -> Self {
        let (agent_id, enabled, next_run_at) = (agent, is_enabled, next_at);
        Self {
            id,
            name,
            trigger,
            agent_id,
            prompt,
            enabled,
            saved_by,
            created_at,
            next_run_at,
            webhook_url: None,
            runs: None,
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Automations {
    automations: Vec<View>,
}

async fn list(ctx: Ctx, who: Caller, input: ARoom) -> Result<Automations> {
    let (store, room) = (&ctx.store, who.require_room(&ctx, input.channel_id).await?);
    let mut all = store.all(&Automation::of(room.workspace, room.id)).await?;
    all.sort_by_key(|automation| automation.created_at);
    let view = async |automation: Automation| {
        Ok(View { runs: Some(Firing::latest(store, room.workspace, automation.id).await?), ..automation.into() })
    };
    try_join_all(all.into_iter().map(view)).await.map(|automations| Automations { automations })
}

async fn find(ctx: &Ctx, room: &EnteredRoom, id: AutomationId) -> Result<Row<Automation>> {
    ctx.store.get(Automation::of(room.workspace, room.id).key(id)).await?.ok_or_else(|| Error::not_found("Automation"))
}

/// Puts `new` in place of `old`. The room is written too, so that changes to its automations take turns.
async fn replace(
    ctx: &Ctx,
    room: &EnteredRoom,
    old: Option<&Row<Automation>>,
    new: Option<&mut Automation>,
) -> Result<Commit> {
    let (all, mut commit) = (Automation::of(room.workspace, room.id), Commit::default());
    let mut kept = ctx.store.all(&all).await?;
    kept.retain(|other| old.is_none_or(|old| old.id != other.id));
    match new {
        Some(_) if kept.len() >= MAX_PER_ROOM => {
            return Err(Error::conflict(format!("A room has at most {MAX_PER_ROOM} automations")));
        }
        Some(new) => {
            // A firing that is due and not yet swept is not lost to a change of something else.
            let standing = old.filter(|old| old.trigger == new.trigger).and_then(|old| old.next_at);
            new.next_at = standing.or(new.trigger.next_after(ctx.now())?).filter(|_| new.is_enabled);
            if new.next_at != standing {
                new.set_timer(&mut commit, room.workspace);
            }
            commit.write(Write::save(all.key(new.id), old, new));
            kept.push(new.clone());
        }
        None => commit.write_all(old.map(Write::delete)),
    }
    let has_message_triggers =
        kept.iter().any(|automation| automation.is_enabled && matches!(automation.trigger, Trigger::Message { .. }));
    commit.write(Write::replace(room.row(), &Room { has_message_triggers, ..Room::clone(room) }));
    Ok(commit)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Save {
    channel_id: RoomId,
    /// With it, what is left out stays as it is.
    automation_id: Option<AutomationId>,
    name: Option<Line<80>>,
    trigger: Option<Trigger>,
    /// An agent in the room, by id or handle.
    agent_id: Option<Line<60>>,
    prompt: Option<Text<20_000>>,
    enabled: Option<Flag>,
}

async fn agent_in(ctx: &Ctx, who: &Caller, room: &EnteredRoom, name: &str) -> Result<MemberId> {
    let absent = || Error::invalid_field("agentId", "must be an agent that is in this room");
    let agent =
        who.find_member(ctx, name).await?.filter(|member| member.kind == MemberKind::Agent).ok_or_else(absent)?;
    EnteredRoom::load(&ctx.store, room.workspace, &agent, room.id).await?.map(|_| agent.id).ok_or_else(absent)
}

fn given_or_kept<T>(field: &str, given: Option<impl Into<T>>, kept: Option<T>) -> Result<T> {
    given.map(Into::into).or(kept).ok_or_else(|| Error::invalid_field(field, "is required"))
}

async fn save(ctx: Ctx, who: Caller, input: Save) -> Result<Change<View>> {
    let room = rooms::enter_to_post(&ctx, &who, input.channel_id).await?;
    let row = OptionFuture::from(input.automation_id.map(|id| find(&ctx, &room, id))).await.transpose()?;
    let agent = OptionFuture::from(input.agent_id.as_deref().map(|name| agent_in(&ctx, &who, &room, name)))
        .await
        .transpose()?;
    let old = row.as_deref();
    let mut new = Automation {
        id: old.map_or_else(|| AutomationId(ids::random()), |old| old.id),
        room: room.id,
        name: given_or_kept("name", input.name, old.map(|old| old.name.clone()))?,
        trigger: given_or_kept("trigger", input.trigger, old.map(|old| old.trigger.clone()))?,
        agent: given_or_kept("agentId", agent, old.map(|old| old.agent))?,
        prompt: given_or_kept("prompt", input.prompt, old.map(|old| old.prompt.clone()))?,
        is_enabled: input.enabled.map_or(old.is_none_or(|old| old.is_enabled), |flag| flag.0),
        saved_by: who.member.id,
        created_at: old.map_or(ctx.now(), |old| old.created_at),
        next_at: None,
        token: None,
    };
    let mut webhook_url = None;
    match (&new.trigger, old.and_then(|old| old.token.clone())) {
        (Trigger::Message { pattern }, _) => {
            drop(input::pattern(pattern, true).map_err(|problem| Error::invalid_field("trigger", problem))?)
        }
        (Trigger::Webhook {}, None) => {
            let token = secrets::mint(WEBHOOK_PREFIX, &[room.workspace.0, room.id.0, new.id.0]);
            new.token = Some(Fingerprint::of(&token.expose_secret()));
            webhook_url = Some(format!("{}{WEBHOOK_PATH}/{}", ctx.settings.public_url, token.expose_secret()));
        }
        (Trigger::Webhook {}, kept) => new.token = kept,
        _ => {}
    }
    let commit = replace(&ctx, &room, row.as_ref(), Some(&mut new)).await?;
    Ok(Change { output: View { webhook_url, ..new.into() }, commit })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Switch {
    channel_id: RoomId,
    automation_id: AutomationId,
    enabled: Flag,
}

async fn switch(ctx: Ctx, who: Caller, input: Switch) -> Result<Change<View>> {
    let room = who.require_room(&ctx, input.channel_id).await?;
    let row = find(&ctx, &room, input.automation_id).await?;
    let mut new = Automation { is_enabled: input.enabled.0, ..row.data.clone() };
    Ok(Change { commit: replace(&ctx, &room, Some(&row), Some(&mut new)).await?, output: new.into() })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Delete {
    channel_id: RoomId,
    automation_id: AutomationId,
}

async fn delete(ctx: Ctx, who: Caller, input: Delete) -> Result<Change<Done>> {
    let room = who.require_room(&ctx, input.channel_id).await?;
    let mut commit = replace(&ctx, &room, Some(&find(&ctx, &room, input.automation_id).await?), None).await?;
    commit.queue(&ctx, room.workspace, &EraseHistory(input.automation_id));
    Ok(Change::done(commit))
}
