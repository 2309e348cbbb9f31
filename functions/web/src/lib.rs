//! The web app. Each page is drawn on the server from the same operations that the API serves, and each form calls one.

mod admin;
mod app_origin;
mod apps;
mod assets;
mod calls;
mod docs;
mod entrance;
mod home;
mod inbox;
mod markdown;
mod model;
mod page;
mod parts;
mod room;
mod runs;
mod search;
mod session;
mod settings;
mod sidebar;
mod tasks;
mod unsubscribe;
mod view;
mod welcome;

pub use app_origin::with_apps;
use axum::{
    Router,
    routing::{get, post},
};
use page::screen;
use tower_http::{CompressionLevel, compression::CompressionLayer};
use trama_shared::Ctx;

pub fn router(ctx: &Ctx) -> Router {
    Router::new()
        .route("/", get(entrance::front_door))
        .route("/login", get(entrance::login))
        .route("/join", get(entrance::join))
        .route("/session", post(session::begin))
        .route("/assets/{version}/{name}", get(assets::serve))
        .route("/w/{workspace}", screen(home::page))
        .route("/w/{workspace}/welcome", screen(welcome::page))
        .route("/w/{workspace}/c/{room}", screen(room::page))
        .route("/w/{workspace}/apps/{app}", screen(apps::page))
        .route("/w/{workspace}/inbox", screen(inbox::page))
        .route("/w/{workspace}/search", screen(search::page))
        .route("/w/{workspace}/docs", screen(docs::folder))
        .route("/w/{workspace}/docs/{doc}", screen(docs::doc))
        .route("/w/{workspace}/tasks", screen(tasks::all))
        .route("/w/{workspace}/tasks/{task}", screen(tasks::one))
        .route("/w/{workspace}/runs", screen(runs::list))
        .route("/w/{workspace}/runs/{run}", screen(runs::console))
        .route("/w/{workspace}/settings/{section}", screen(settings::page))
        .route("/admin/invitations", screen(admin::invitations::page))
        .route("/admin/outreach", screen(admin::outreach::page))
        .route("/unsubscribe/{key}", get(unsubscribe::ask).post(unsubscribe::confirm))
        .merge(calls::routes())
        .layer(CompressionLayer::new().quality(CompressionLevel::Precise(2)))
        .with_state(view::App::new(ctx))
}
