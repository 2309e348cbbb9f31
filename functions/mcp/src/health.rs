//! Whether the process answers. It does not touch the store.

use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;
use trama_shared::{
    Ctx,
    input::Nothing,
    operation::{Anyone, Method, Operation, Route},
    time::Time,
};

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
    timestamp: Time,
    /// Seconds since this process began.
    uptime: f64,
}

pub fn operations() -> Vec<Operation> {
    let started = Instant::now();
    let health = move |ctx: Ctx, _: Anyone, _: Nothing| async move {
        Ok(Health { status: "healthy", timestamp: ctx.now(), uptime: started.elapsed().as_secs_f64() })
    };
    vec![
        Operation::read("health", "Whether the server is up.", health)
            .route(Route::runtime(Method::Get, "/api/v1/health"))
            .route(Route::runtime(Method::Get, "/health")),
    ]
}
