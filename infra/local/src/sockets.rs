//! The doorbell's WebSockets, which on AWS are held by API Gateway.

use std::{collections::HashMap, time::Duration};

use axum::{
    Router,
    extract::{
        Query, State,
        ws::{Message, WebSocket, WebSocketUpgrade},
    },
    response::Response,
    routing::get,
};
use tokio::time::{Instant, sleep_until};
use trama_shared::{Ctx, Error, Kind, doorbell::frame::Frame, http::response, operation::Api};
use trama_wake::{Grant, Step};

/// API Gateway's limits, so that a client which works here works there.
const MAX_FRAME_BYTES: usize = 32 * 1024;
const IDLE_LIMIT: Duration = Duration::from_secs(10 * 60);

pub fn routes(ctx: &Ctx) -> Router {
    Router::new().route("/realtime/v1/websocket", get(upgrade)).with_state(ctx.clone())
}

async fn upgrade(
    State(ctx): State<Ctx>,
    Query(query): Query<HashMap<String, String>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let Some(grant) = Grant::from_key(&ctx, query.get("apikey").map(String::as_str)) else {
        return response::failure(
            Api::Workspace,
            Error::new(Kind::Unauthorized, "apikey must be a current key from /api/v1/me/wake"),
        );
    };
    // The default buffer is 128 KB for each idle listener.
    let upgrade = upgrade.read_buffer_size(1024).max_message_size(MAX_FRAME_BYTES).max_frame_size(MAX_FRAME_BYTES);
    upgrade.on_upgrade(move |socket| converse(ctx, grant, socket))
}

async fn converse(ctx: Ctx, grant: Grant, mut socket: WebSocket) {
    let (mut listener, mut joined, mut heard_at) = (ctx.doorbell.listen(grant.topic), None, Instant::now());
    loop {
        let outgoing = tokio::select! {
            message = socket.recv() => {
                heard_at = Instant::now();
                let text = match message {
                    Some(Ok(Message::Text(text))) => text,
                    Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                    _ => break,
                };
                grant.answer(&text, ctx.now()).map(|(step, reply)| {
                    match step {
                        Step::Join(dialect) => joined = Some(dialect),
                        Step::Leave => joined = None,
                        Step::Stay => {}
                    }
                    reply
                })
            }
            is_open = listener.rung() => {
                if !is_open || ctx.now() >= grant.expires {
                    break;
                }
                joined.map(|dialect| Frame::ping(&grant.topic).encode(dialect))
            }
            () = sleep_until(heard_at + IDLE_LIMIT) => break,
        };
        if let Some(text) = outgoing
            && socket.send(text.into()).await.is_err()
        {
            return;
        }
    }
    // The client may already have gone, and then there is nobody to tell.
    let _ = socket.send(Message::Close(None)).await;
}
