//! Where to listen for the inbox's doorbell.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use trama_shared::{
    Ctx, Result,
    doorbell::{EVENT, Topic},
    input::Nothing,
    operation::{Method, Operation, Route},
    principal::Caller,
    time::Time,
};

const REFRESH_AFTER: Duration = trama_shared::doorbell::KEY_LIFE.saturating_sub(Duration::from_secs(10 * 60));

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read(
            "get_wake",
            "Where a realtime client subscribes to be pinged when the caller's inbox changes.",
            get_wake,
        )
        .route(Route::workspace(Method::Get, "/api/v1/me/wake"))
        .mcp_tool_for_agents_too(),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Wake {
    url: String,
    /// Sent as `apikey`. It opens this one topic.
    key: String,
    topic: String,
    event: &'static str,
    /// When to ask for a new key and connect again.
    refresh_at: Time,
}

async fn get_wake(ctx: Ctx, who: Caller, _: Nothing) -> Result<Wake> {
    let (topic, now) = (Topic::Inbox(who.workspace.id, who.member.id), ctx.now());
    Ok(Wake {
        url: ctx.settings.wake_url.clone(),
        key: topic.key(&ctx)?,
        topic: topic.to_string(),
        event: EVENT,
        refresh_at: now + REFRESH_AFTER,
    })
}
