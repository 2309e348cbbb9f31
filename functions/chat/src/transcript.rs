//! A session's history, as messages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_runtime::{
    history::{self, Exchange},
    sessions::{Session, SessionName},
};
use trama_shared::{
    Ctx, Result,
    ids::{self, MemberId, RunId, Uuid},
    input::Limit,
    log::{Cursor, Entry},
    operation::{Method, Operation},
    principal::Caller,
    records::credentials::Permission,
    settings::{ModelName, Provider},
    time::Time,
};

pub fn operation() -> Operation {
    Operation::read("get_chat_history", "A session's newest messages, oldest first.", get)
        .route(crate::route(Method::Get, "/api/v1/chat/{sessionId}"))
        .api_key(Permission::ChatRead)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GetHistory {
    session_id: SessionName,
    /// Counts pairs of question and answer.
    #[serde(default)]
    limit: Limit<50, 200>,
    /// The `timestamp` of an answer: only the pairs before it. Very long pairs can end a page early.
    before: Option<Time>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ChatMessage {
    id: Uuid,
    user_id: MemberId,
    session_id: String,
    role: &'static str,
    content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_provider: Option<Provider>,
    timestamp: Time,
    metadata: Metadata,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    run_id: RunId,
}

async fn get(ctx: Ctx, who: Caller, input: GetHistory) -> Result<Vec<ChatMessage>> {
    let session = Session { owner: who.member.id, name: input.session_id.into() };
    let page = history::exchanges(who.workspace.id, &session)
        .window(&ctx.store, None, input.before.map(Cursor::Time), input.limit.get())
        .await?;
    Ok(page.rows.into_iter().flat_map(|row| pair(&session, row.data)).collect())
}

fn pair(session: &Session, Entry { at, value: exchange, .. }: Entry<Exchange>) -> [ChatMessage; 2] {
    let run_id = exchange.run;
    let message = |id, role, content, model: Option<ModelName>, timestamp| ChatMessage {
        id,
        user_id: session.owner,
        session_id: session.name.clone(),
        role,
        content,
        model_provider: model.as_ref().map(|model| model.provider),
        model_id: model.map(|model| model.name),
        timestamp,
        metadata: Metadata { run_id },
    };
    [
        message(ids::derived(&(run_id, "question")), "user", exchange.question, None, exchange.asked_at),
        message(history::answer_id(run_id), "assistant", exchange.answer, exchange.model, at),
    ]
}
