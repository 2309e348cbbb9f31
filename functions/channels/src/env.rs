//! A room's environment: values that can be written, and never read back. They are stored encrypted.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Context, Ctx, Error, Kind, Result,
    ids::{MemberId, RoomId, WorkspaceId},
    input::{Choice, Line, Text},
    operation::{Change, Done, Method, Operation, Route},
    principal::Caller,
    redaction,
    secrets::Sealed,
    store::{Key, Row, Write, to_json},
    time::Time,
};

use crate::rooms::{ARoom, ROOM_IN_INPUT};

const MAX_STORED_BYTES: usize = 200 * 1024;
const USE_IS_NOTED_EVERY: Duration = Duration::from_secs(60);

pub(crate) fn operations() -> Vec<Operation> {
    let route = |method| Route::workspace(method, "/api/v1/channels/{channel_id}/env");
    let change = |operation: Operation| {
        operation
            .action()
            .for_admins()
            .provided("Zero to one is on.")
            .audit("env", &["channelId", "name"])
            .preload(ROOM_IN_INPUT)
    };
    vec![
        Operation::read(
            "list_channel_env",
            "The names and fingerprints of a room's environment, and never its values.",
            list,
        )
        .route(route(Method::Get))
        .action()
        .not_for_guests()
        .preload(ROOM_IN_INPUT),
        change(Operation::write("set_channel_env", "Create or replace one value of a room's environment.", set))
            .route(route(Method::Put)),
        change(Operation::write("delete_channel_env", "Remove one value from a room's environment.", delete))
            .route(route(Method::Delete)),
    ]
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum EnvKind {
    /// It is taken out of what the room's runs read and record.
    #[default]
    Secret,
    #[serde(alias = "config", alias = "variable")]
    Plain,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "EnvEntry")]
struct About {
    name: String,
    kind: EnvKind,
    /// The same for the same value in this room. It is keyed, so it cannot be guessed at.
    fingerprint: String,
    updated_by: MemberId,
    updated_at: Time,
    /// When a run was last given it.
    last_used_at: Option<Time>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Env(BTreeMap<String, (About, Sealed)>);

pub(crate) fn key(workspace: WorkspaceId, room: RoomId) -> Key<Env> {
    Key::alone(format!("env#{workspace}#{room}"))
}

/// Takes a room's secrets, and the tokens that Trama recognises, out of text.
pub struct Redactor(Vec<SecretString>);

impl Redactor {
    pub async fn of(ctx: &Context, workspace: WorkspaceId, room: Option<RoomId>) -> Result<Self> {
        let Some(room) = room else { return Ok(Self(Vec::new())) };
        Ok(ctx.store.get(key(workspace, room)).await?.map_or(Self(Vec::new()), |env| env.open(ctx, workspace, room).1))
    }

    pub fn finds_a_secret_in(&self, bytes: &[u8]) -> bool {
        let text = String::from_utf8_lossy(bytes);
        redaction::without(&text, &self.0) != text
    }

    pub fn redact(&self, text: &str) -> String {
        redaction::redact(&redaction::without(text, &self.0)).into()
    }
}

impl Env {
    fn open(&self, ctx: &Context, workspace: WorkspaceId, room: RoomId) -> (Vec<(String, String)>, Redactor) {
        let (mut values, mut secrets) = (Vec::new(), Vec::new());
        for (About { name, kind, .. }, sealed) in self.0.values() {
            let Some(value) = ctx.signer.open(&(workspace, room, name), sealed) else { continue };
            values.push((name.clone(), value.expose_secret().into()));
            secrets.extend((*kind == EnvKind::Secret).then_some(value));
        }
        (values, Redactor(secrets))
    }

    /// The names and values for a command, and the redactor of those very values.
    pub async fn hand_out(
        ctx: &Context,
        workspace: WorkspaceId,
        room: RoomId,
    ) -> Result<(Vec<(String, String)>, Redactor)> {
        let (found, now) = (ctx.store.get(key(workspace, room)).await?, ctx.now());
        let mut env = found.as_deref().cloned().unwrap_or_default();
        if env.0.values().any(|(about, _)| about.last_used_at < Some(now - USE_IS_NOTED_EVERY)) {
            env.0.values_mut().for_each(|(about, _)| about.last_used_at = Some(now));
            let noted = ctx.store.commit(vec![Write::save(key(workspace, room), found.as_ref(), &env)]).await;
            noted.or_else(|error| if error.kind == Kind::Contended { Ok(()) } else { Err(error) })?;
        }
        Ok(env.open(ctx, workspace, room))
    }
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    env: Vec<About>,
}

async fn list(ctx: Ctx, who: Caller, input: ARoom) -> Result<Listed> {
    let room = who.require_room(&ctx, input.channel_id).await?;
    let all = ctx.store.get(key(room.workspace, room.id)).await?.into_iter().flat_map(|env| env.data.0.into_values());
    Ok(Listed { env: all.map(|(about, _)| about).collect() })
}

async fn load_to_change(ctx: &Ctx, who: &Caller, room: RoomId) -> Result<(Option<Row<Env>>, Env)> {
    let room = who.require_room(ctx, room).await?;
    who.workspace.features.check_zero_to_one()?;
    let found = ctx.store.get(key(room.workspace, room.id)).await?;
    let env = found.as_deref().cloned().unwrap_or_default();
    Ok((found, env))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Set {
    channel_id: RoomId,
    /// Letters, digits and underscores, with no digit first.
    name: Line<128>,
    value: Text<32_768>,
    kind: Option<Choice<EnvKind>>,
}

async fn set(ctx: Ctx, who: Caller, Set { channel_id: room, name, value, kind }: Set) -> Result<Change<About>> {
    if name.starts_with(|c: char| c.is_ascii_digit()) || !name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_') {
        return Err(Error::invalid_field("name", "must be letters, digits and underscores, with no digit first"));
    }
    if value.contains('\0') {
        return Err(Error::invalid_field("value", "must not hold a NUL"));
    }
    let (workspace, (found, mut env)) = (who.workspace.id, load_to_change(&ctx, &who, room).await?);
    let about = About {
        name: name.to_string(),
        kind: kind.map(|kind| kind.0).unwrap_or_default(),
        fingerprint: ctx.signer.fingerprint(&("env", room, &value)).as_str()[..16].into(),
        updated_by: who.member.id,
        updated_at: ctx.now(),
        last_used_at: None,
    };
    env.0.insert(name.to_string(), (about.clone(), ctx.signer.seal(&(workspace, room, &name), &value)?));
    if to_json(&env).len() > MAX_STORED_BYTES {
        return Err(Error::conflict(
            "A room's environment takes at most 200 KB as it is stored; remove something first",
        ));
    }
    Ok(Change { output: about, commit: Commit::of([Write::save(key(workspace, room), found.as_ref(), &env)]) })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Delete {
    channel_id: RoomId,
    name: Line<128>,
}

async fn delete(ctx: Ctx, who: Caller, input: Delete) -> Result<Change<Done>> {
    let (found, mut env) = load_to_change(&ctx, &who, input.channel_id).await?;
    env.0.remove(&*input.name).ok_or_else(|| Error::not_found("Environment value"))?;
    Ok(Change::done(Commit::of([Write::save(key(who.workspace.id, input.channel_id), found.as_ref(), &env)])))
}
