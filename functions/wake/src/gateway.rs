//! The WebSocket API's three routes. API Gateway holds the socket, so what is known of it is kept in the table.

use std::time::Duration;

use aws_lambda_events::apigw::ApiGatewayWebsocketProxyRequest;
use trama_shared::{
    Ctx, Result,
    aws::Gateway,
    doorbell::Subscription,
    store::{Key, Write},
};

use crate::{Grant, Step};

/// API Gateway's limit. `$disconnect` may never come, so rows expire by themselves.
const LONGEST_CONNECTION: Duration = Duration::from_secs(2 * 3600);

fn socket(connection: &str) -> Key<Grant> {
    Key::alone(format!("socket#{connection}"))
}

/// Gives the status code that API Gateway expects; anything but 200 on `$connect` refuses the socket.
pub async fn handle(ctx: &Ctx, gateway: &Gateway, event: ApiGatewayWebsocketProxyRequest) -> Result<u16> {
    let Some(connection) = event.request_context.connection_id.as_deref() else { return Ok(400) };
    let route = event.request_context.route_key.as_deref();
    if route == Some("$connect") {
        let Some(grant) = Grant::from_key(ctx, event.query_string_parameters.first("apikey")) else { return Ok(401) };
        // It subscribes only at the join: until this returns, a ping would find it gone and remove it.
        ctx.store
            .commit(vec![Write::overwrite(socket(connection), &grant).expiring(ctx.now() + LONGEST_CONNECTION)])
            .await?;
        return Ok(200);
    }
    let Some(grant) = ctx.store.get(socket(connection)).await? else { return Ok(410) };
    let subscription = Subscription::of(&grant.topic).key(connection);
    if route == Some("$disconnect") {
        ctx.store.commit(vec![Write::discard(subscription), Write::discard(grant.key)]).await?;
        return Ok(200);
    }
    let Some((step, reply)) = grant.answer(event.body.as_deref().unwrap_or_default(), ctx.now()) else {
        return Ok(400);
    };
    let write = match step {
        Step::Join(dialect) => Some(
            Write::overwrite(subscription, &Subscription { dialect, expires: grant.expires }).expiring(grant.expires),
        ),
        Step::Leave => Some(Write::discard(subscription)),
        Step::Stay => None,
    };
    ctx.store.commit(Vec::from_iter(write)).await?;
    gateway.post(connection, reply).await?;
    Ok(200)
}
