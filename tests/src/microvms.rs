//! Lambda MicroVMs on loopback, by the service's API model of 2025-09-09. Each one is the real guest, under bubblewrap.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State},
    http::{HeaderMap, Method, StatusCode},
    routing::{any, delete, post},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    process::{Child, Command},
};

use crate::text;

#[derive(Clone)]
pub struct MicroVms {
    pub url: String,
    /// Each request to run one, the refused ones too.
    pub orders: Arc<Mutex<Vec<Value>>>,
    /// By id, each with its port.
    pub running: Arc<Mutex<HashMap<String, (u16, Child)>>>,
    guest: &'static str,
}

impl MicroVms {
    pub async fn start(guest: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let service = Self { url, orders: Arc::default(), running: Arc::default(), guest };
        let router = Router::new()
            .route("/2025-09-09/microvms", post(run))
            .route("/2025-09-09/microvms/{id}", delete(terminate))
            .route("/2025-09-09/microvms/{id}/auth-token", post(grant))
            .route("/endpoints/{id}", any(forward))
            .layer(DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, router.with_state(service.clone())).into_future());
        service
    }
}

fn check_signed(headers: &HeaderMap) {
    let signature = headers["authorization"].to_str().unwrap();
    assert!(signature.starts_with("AWS4-HMAC-SHA256 ") && signature.contains("/eu-west-1/lambda/aws4_request"));
}

fn check_shape(value: &Value, required: &[&str], optional: &[&str]) {
    assert!(required.iter().all(|field| !value[field].is_null()), "{value}");
    assert!(
        value.as_object().unwrap().keys().all(|field| [required, optional].concat().contains(&&**field)),
        "{value}"
    );
}

async fn run(
    State(service): State<MicroVms>,
    headers: HeaderMap,
    Json(order): Json<Value>,
) -> (StatusCode, Json<Value>) {
    check_signed(&headers);
    let optional = "ingressNetworkConnectors egressNetworkConnectors imageVersion executionRoleArn idlePolicy logging \
        runHookPayload maximumDurationInSeconds clientToken";
    check_shape(&order, &["imageIdentifier"], &Vec::from_iter(optional.split_whitespace()));
    check_shape(
        &order["idlePolicy"],
        &["maxIdleDurationSeconds", "suspendedDurationSeconds", "autoResumeEnabled"],
        &[],
    );
    assert!(order["idlePolicy"]["maxIdleDurationSeconds"].as_u64() >= Some(60));
    assert!(order["maximumDurationInSeconds"].as_u64() <= Some(28_800));
    let id = format!("microvm-{}", text(&order["clientToken"]));
    let mut orders = service.orders.lock();
    orders.push(order);
    if orders.len() == 1 {
        return (StatusCode::TOO_MANY_REQUESTS, Json(json!({"message": "Rate exceeded"})));
    }
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let layout = "--unshare-all --share-net --die-with-parent --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib \
        --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp --tmpfs /work --clearenv --setenv HOME /work/home \
        --setenv PATH /usr/bin --ro-bind";
    let mut guest = Command::new("bwrap");
    guest.args(layout.split_whitespace()).args([
        service.guest,
        "/guest",
        "/guest",
        "sandbox-guest",
        &format!("127.0.0.1:{port}"),
    ]);
    service.running.lock().insert(id.clone(), (port, guest.kill_on_drop(true).spawn().unwrap()));
    (
        StatusCode::OK,
        Json(json!({"microvmId": id, "state": "PENDING", "endpoint": format!("{}/endpoints/{id}", service.url)})),
    )
}

async fn grant(Path(id): Path<String>, headers: HeaderMap, Json(wish): Json<Value>) -> Json<Value> {
    check_signed(&headers);
    check_shape(&wish, &["expirationInMinutes", "allowedPorts"], &[]);
    assert!(wish["expirationInMinutes"].as_u64() <= Some(60) && wish["allowedPorts"] == json!([{"port": 8080}]));
    Json(json!({"authToken": {"X-aws-proxy-auth": format!("token of {id}")}}))
}

async fn terminate(State(service): State<MicroVms>, Path(id): Path<String>, headers: HeaderMap) -> Json<Value> {
    check_signed(&headers);
    service.running.lock().remove(&id);
    Json(json!({}))
}

async fn forward(
    State(service): State<MicroVms>,
    Path(id): Path<String>,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Bytes, StatusCode> {
    if headers.get("x-aws-proxy-auth").is_none_or(|token| *token != format!("token of {id}")) {
        return Err(StatusCode::FORBIDDEN);
    }
    let port = service.running.lock().get(&id).ok_or(StatusCode::BAD_GATEWAY)?.0;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let answer =
        async { client.request(method, format!("http://127.0.0.1:{port}")).body(body).send().await?.bytes().await };
    answer.await.map_err(|_| StatusCode::BAD_GATEWAY)
}
