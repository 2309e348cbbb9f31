//! Whether the deployment can do its work. Anyone is told that much, and a member is told why.

use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use trama_runtime::sandbox;
use trama_shared::{
    Ctx, Error, Kind, Result,
    input::Nothing,
    job,
    models::Provider,
    operation::{Anyone, Form, Method, Operation, Route},
    principal::Caller,
    records::format,
    time::Time,
};

use crate::models::{self, ModelHealth};

pub fn operations() -> Vec<Operation> {
    let get = |path| Route::runtime(Method::Get, path);
    vec![
        Operation::read("get_readiness", "Whether the store answers. If it does not, the status is 503.", ready)
            .route(get("/api/v1/ready"))
            .route(get("/ready")),
        Operation::read(
            "get_status",
            "The service's state. With a credential, that of its store and models too.",
            status,
        )
        .reaching_a_provider()
        .route(get("/api/v1/status"))
        .route(get("/api/v1/status/page").form(Form::Page("Status"))),
    ]
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Condition {
    Ready,
    /// It serves, but has no model that answers.
    Degraded,
    NotReady,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
struct Component {
    ready: bool,
}

/// Runs, memory and skills are kept in the store, and tools act on it.
#[derive(Serialize, JsonSchema)]
struct Components {
    runtime: Component,
    storage: Component,
    memory: Component,
    /// Without a credential, only whether one is configured: a stranger's request calls no provider.
    llm: Component,
    tools: Component,
    skills: Component,
}

#[derive(Serialize, JsonSchema)]
struct Readiness {
    ready: bool,
    status: Condition,
    components: Components,
}

impl Readiness {
    fn new(has_store: bool, has_model: bool) -> Self {
        let (storage, llm) = (Component { ready: has_store }, Component { ready: has_model });
        let status = match (has_store, has_model) {
            (true, true) => Condition::Ready,
            (true, false) => Condition::Degraded,
            (false, _) => Condition::NotReady,
        };
        let components =
            Components { runtime: storage, storage, memory: storage, llm, tools: storage, skills: storage };
        Self { ready: has_store, status, components }
    }
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Storage {
    healthy: bool,
    engine: &'static str,
    format_version: u32,
    latency_ms: f64,
}

async fn check_store(ctx: &Ctx) -> Storage {
    let began = Instant::now();
    let healthy = format::check(&ctx.store).await.inspect_err(Error::report).is_ok();
    Storage {
        healthy,
        engine: ctx.store.table().engine(),
        format_version: format::VERSION,
        latency_ms: began.elapsed().as_micros() as f64 / 1e3,
    }
}

async fn ready(ctx: Ctx, _: Anyone, _: Nothing) -> Result<Readiness> {
    match Readiness::new(check_store(&ctx).await.healthy, ctx.settings.models.all().next().is_some()) {
        readiness if readiness.ready => Ok(readiness),
        readiness => {
            Err(Error::new(Kind::Unavailable, "The store does not answer, or has another format").details(&readiness))
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Status {
    service: &'static str,
    timestamp: Time,
    readiness: Readiness,
    #[serde(flatten)]
    details: Option<Details>,
}

#[derive(Serialize, JsonSchema)]
struct Details {
    version: &'static str,
    storage: Storage,
    /// Whether each answers. There is one.
    databases: Value,
    llm: Llm,
    sandbox: sandbox::Availability,
    /// When overdue jobs were last looked for, which should be each minute.
    #[serde(rename = "lastSweepAt")]
    last_sweep_at: Option<Time>,
    endpoints: Value,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Llm {
    health: ModelHealth,
    available_providers: Vec<Provider>,
    model_count: usize,
}

async fn status(ctx: Ctx, who: Option<Caller>, _: Nothing) -> Result<Status> {
    let (storage, model_count) = (check_store(&ctx).await, ctx.settings.models.all().count());
    let (health, last_sweep_at) = match who {
        Some(who) => (Some(models::health(&ctx, &who.workspace).await?), job::last_sweep(&ctx.store).await?),
        None => (None, None),
    };
    let readiness = Readiness::new(storage.healthy, health.as_ref().map_or(model_count > 0, |health| health.healthy));
    let at = |path| format!("{}{path}", ctx.settings.public_url);
    let details = |health: ModelHealth| Details {
        version: env!("CARGO_PKG_VERSION"),
        storage,
        databases: json!({storage.engine: storage.healthy}),
        llm: Llm {
            available_providers: health.providers.iter().map(|provider| provider.id).collect(),
            model_count,
            health,
        },
        sandbox: sandbox::availability(&ctx),
        last_sweep_at,
        endpoints: json!({"api": at("/api/v1"), "docs": at("/docs"), "health": at("/health"), "ready": at("/ready")}),
    };
    Ok(Status { service: "trama", timestamp: ctx.now(), readiness, details: health.map(details) })
}
