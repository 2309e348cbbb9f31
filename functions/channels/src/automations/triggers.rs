//! The triggers that come from outside: messages, pull requests and webhooks.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_shared::{
    Ctx, Error, Kind, Result,
    http::file::Bytes,
    ids::{AutomationId, MessageId, RoomId, WorkspaceId},
    input,
    job::{Attempt, Handler, Job, Lane, Progress},
    operation::{Anyone, Change, Form, Method, Operation, Route},
    records::handovers::Chain,
    secrets::{self, Fingerprint},
    store::retry,
    throttle::Throttle,
};

use super::{Automation, Cause, Trigger, history::Firing};
use crate::{messages::Message, once::Once};

pub const WEBHOOK_PREFIX: &str = "whk_";
pub const WEBHOOK_PATH: &str = "/api/v1/hooks";
const CALLS: Throttle = Throttle { what: "calls of this webhook", limit: 60, window: Duration::from_secs(60) };

/// Fires each of a room's automations that is on and `is_met`, once for the `occasion`.
async fn fire_each(
    ctx: &Ctx,
    workspace: WorkspaceId,
    room: RoomId,
    occasion: &Value,
    is_met: impl Fn(&Trigger) -> bool,
    cause: impl Fn() -> Cause,
) -> Result<()> {
    for automation in ctx.store.all(&Automation::of(workspace, room)).await? {
        let fire = || async {
            let Some(once) = Once::first(ctx, workspace, &(automation.id, occasion)).await? else { return Ok(()) };
            match automation.fire(ctx, workspace, cause()).await {
                // The message has been deleted meanwhile.
                Err(error) if error.kind == Kind::NotFound => Ok(()),
                fired => once.apply(ctx, fired?.1).await,
            }
        };
        if automation.is_enabled && is_met(&automation.trigger) {
            retry(fire).await?;
        }
    }
    Ok(())
}

/// A message in a room that has message triggers.
#[derive(Serialize, Deserialize)]
pub struct Said {
    pub message: MessageId,
    pub chain: Chain,
}

impl Job for Said {
    const KIND: &'static str = "automation_said";
    const LANE: Lane = Lane::Jobs;
}

pub fn said_handler() -> Handler {
    Handler::new(|ctx: Ctx, Attempt { workspace, .. }, Said { message: id, chain }| async move {
        let Some(entry) =
            ctx.store.get(Message::key(workspace, id.place())).await?.filter(|entry| !entry.value.is_deleted)
        else {
            return Ok(Progress::Done);
        };
        let Message { author_name, body, .. } = &entry.value;
        let is_met = |trigger: &Trigger| matches!(trigger, Trigger::Message { pattern } if input::pattern(pattern, true).is_ok_and(|pattern| pattern.is_match(body)));
        let cause = || Cause { event: Some(json!({"from": author_name, "message": body})), message: Some((id, chain)) };
        fire_each(&ctx, workspace, id.place().room, &json!(id), is_met, cause).await.map(|()| Progress::Done)
    })
}

#[derive(Serialize, Deserialize)]
pub struct PullRequestOpened {
    pub rooms: Vec<RoomId>,
    /// The same for a delivery that GitHub repeats.
    pub event: Value,
}

impl Job for PullRequestOpened {
    const KIND: &'static str = "automation_pull_request";
    const LANE: Lane = Lane::Jobs;
}

pub fn pull_request_handler() -> Handler {
    Handler::new(|ctx: Ctx, Attempt { workspace, .. }, PullRequestOpened { rooms, event }| async move {
        for room in rooms {
            let cause = || Cause { event: Some(event.clone()), message: None };
            fire_each(&ctx, workspace, room, &event, |trigger| *trigger == Trigger::PullRequest {}, cause).await?;
        }
        Ok(Progress::Done)
    })
}

pub fn webhook_operation() -> Operation {
    Operation::write(
        "call_webhook",
        "Fire a webhook's automation. The body, JSON or text, is quoted to its agent.",
        call_webhook,
    )
    .route(Route::workspace(Method::Post, &format!("{WEBHOOK_PATH}/{{token}}")).form(Form::Upload).status(202))
}

#[derive(Deserialize, JsonSchema)]
struct WebhookCall {
    token: String,
    content: Bytes,
}

async fn call_webhook(ctx: Ctx, _: Anyone, WebhookCall { token, content }: WebhookCall) -> Result<Change<Firing>> {
    let missing = || Error::not_found("Webhook");
    let [workspace, room, id] = secrets::spelled_ids(WEBHOOK_PREFIX, &token).ok_or_else(missing)?;
    let found = ctx.store.get(Automation::of(WorkspaceId(workspace), RoomId(room)).key(AutomationId(id))).await?;
    let automation =
        found.filter(|automation| automation.token == Some(Fingerprint::of(&token))).ok_or_else(missing)?;
    if !automation.is_enabled {
        return Err(Error::conflict("This automation is switched off"));
    }
    let text = str::from_utf8(&content.0)
        .map_err(|_| Error::invalid("The body must be JSON or text, in UTF-8"))?
        .trim_start_matches('\u{feff}')
        .trim();
    let event = (!text.is_empty()).then(|| text.parse().unwrap_or_else(|_| json!(text)));
    CALLS.count(&ctx, &token).await?;
    let (output, commit) = automation.fire(&ctx, WorkspaceId(workspace), Cause { event, message: None }).await?;
    Ok(Change { output, commit })
}
