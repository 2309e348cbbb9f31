//! Replays each sample in `events/` through the code that its Lambda runs.

use std::{sync::Arc, time::Instant};

use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector},
    orchestrator::{HttpRequest, HttpResponse},
};
use axum::Router;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tower::ServiceExt;
use trama_shared::{
    aws::{Gateway, GatewayDoorbell},
    doorbell::{Doorbell, Topic},
    http,
    job::LEASE,
};
use trama_tests::{App, Delivery, column, sdk_config, text};

pub fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../events/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

async fn replay_http(app: &App, router: Router, name: &str) -> Value {
    let mut event: Value =
        serde_json::from_str(&sample(name).replace("hpt_example", app.owner.token.as_ref().unwrap())).unwrap();
    // On Lambda, AWS_LAMBDA_HTTP_IGNORE_STAGE_IN_PATH does this.
    event["requestContext"]["stage"] = "$default".into();
    let request = lambda_http::request::from_str(&event.to_string()).unwrap();
    let response = http::finish(router, &app.server.ctx).oneshot(request).await.unwrap();
    serde_json::from_slice(&response.into_body().collect().await.unwrap().to_bytes()).unwrap()
}

#[tokio::test]
async fn both_http_apis_events_reach_their_operations() {
    let app = App::start().await;
    assert_eq!(replay_http(&app, trama_auth::router(&app.server.ctx), "http-api").await["workspace"], "Acme");
    let chat = http::routes(&app.server.ctx, &trama_chat::operations());
    assert_eq!(replay_http(&app, chat, "rest-api").await["data"]["content"], "You said: hello");
}

#[tokio::test]
async fn the_schedule_sweeps_and_a_queue_message_does_its_job() {
    let app = App::start().await;
    let handle = async |event: Value| {
        let trigger = serde_json::from_value(event).unwrap();
        json!(trama_worker::handle(&app.server.ctx, &app.server.worker, trigger, Instant::now() + LEASE).await.unwrap())
    };
    let ana = app.owner.invite("ana", "member").await;
    app.server.deliver(Delivery::Never);
    app.owner.say(&app.room, "@here").await;
    app.clock.advance(LEASE * 2);
    handle(serde_json::from_str(&sample("schedule")).unwrap()).await;
    let [job, swept] = app.server.queued()[..] else { panic!("the sweep did not send the job again") };
    assert_eq!(job, swept);

    let mut event: Value = serde_json::from_str(&sample("sqs-job")).unwrap();
    assert_eq!(handle(event.clone()).await["batchItemFailures"], json!([]));
    event["Records"][0]["body"] = json!(job).to_string().into();
    app.server.traps.refuse(|_| true);
    assert_eq!(
        column(&handle(event.clone()).await["batchItemFailures"], "itemIdentifier"),
        [text(&event["Records"][0]["messageId"])]
    );
    app.server.traps.clear();
    assert_eq!(handle(event).await["batchItemFailures"], json!([]));
    assert_eq!(ana.inbox().await, ["@here"]);
}

/// API Gateway's management API: it keeps what is posted, until the connection is gone.
#[derive(Debug, Clone, Default)]
struct Connections(Arc<Mutex<(Vec<Value>, bool)>>);

impl HttpConnector for Connections {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (posted, is_gone) = &mut *self.0.lock();
        posted.push(serde_json::from_slice(request.body().bytes().unwrap()).unwrap());
        let mut response = HttpResponse::new(if *is_gone { 410 } else { 200 }.try_into().unwrap(), "{}".into());
        if *is_gone {
            response.headers_mut().insert("x-amzn-errortype", "GoneException");
        }
        HttpConnectorFuture::ready(Ok(response))
    }
}

#[tokio::test]
async fn a_websocket_is_pinged_from_its_join_until_it_leaves_or_is_gone() {
    let (app, connections) = (App::start().await, Connections::default());
    let (ctx, connector) = (&app.server.ctx, SharedHttpConnector::new(connections.clone()));
    let gateway = Arc::new(Gateway::new(&sdk_config(connector), "http://127.0.0.1".into()));
    let doorbell = GatewayDoorbell { store: ctx.store.clone(), gateway: gateway.clone(), clock: ctx.clock.clone() };
    let (wake, me) = (app.owner.get("me/wake").await.ok(), app.owner.get("me").await.ok());
    let handle = async |name: &str, key: &str| {
        let event = sample(name).replace("example-key", key).replace("example-topic", &text(&wake["topic"]));
        trama_wake::handle(ctx, &gateway, serde_json::from_str(&event).unwrap()).await.unwrap()
    };
    let topic = Topic::Inbox(text(&me["workspaceId"]).parse().unwrap(), text(&me["userId"]).parse().unwrap());
    let events_after_a_ring = async || {
        doorbell.ring(&topic).await;
        Vec::from_iter(connections.0.lock().0.drain(..).map(|frame| text(&frame[3])))
    };
    let (key, nothing) = (text(&wake["key"]), Vec::<String>::new());

    assert_eq!(handle("websocket-connect", "wrong").await, 401);
    assert_eq!(handle("websocket-connect", &key).await, 200);
    assert_eq!(events_after_a_ring().await, nothing);
    assert_eq!(handle("websocket-message", "").await, 200);
    assert_eq!(events_after_a_ring().await, ["phx_reply", "broadcast"]);
    assert_eq!(handle("websocket-disconnect", "").await, 200);
    assert_eq!(events_after_a_ring().await, nothing);

    handle("websocket-connect", &key).await;
    handle("websocket-message", "").await;
    connections.0.lock().1 = true;
    assert_eq!(events_after_a_ring().await, ["phx_reply", "broadcast"]);
    assert_eq!(events_after_a_ring().await, nothing);
}
