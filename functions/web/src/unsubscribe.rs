//! The link at the foot of a founder's e-mail. Scanners open links, so only a POST unsubscribes, as RFC 8058 has it.

use axum::{
    extract::{Path, State},
    http::StatusCode,
    response::Response,
};
use maud::{Markup, html};
use serde_json::{Map, Value};
use trama_shared::operation::Call;

use crate::{
    page::{document, status_of},
    view::App,
};

fn page(app: &App, status: StatusCode, content: Markup) -> Response {
    document(&app.ctx, status, "Unsubscribe", None, html! { main.entrance { h1 { "Unsubscribe" } (content) } })
}

pub async fn ask(State(app): State<App>) -> Response {
    let form = html! {
        form.stack method="post" {
            p { "The people who run this Trama will send no more invitations or notes to your address." }
            button.primary { "Unsubscribe" }
        }
    };
    page(&app, StatusCode::OK, form)
}

pub async fn confirm(State(app): State<App>, Path(key): Path<String>) -> Response {
    let call = Call { input: Map::from_iter([("key".into(), key.into())]), ..Call::default() };
    match app.read::<Value>("unsubscribe", call).await {
        Ok(_) => page(&app, StatusCode::OK, html! { p { "You are unsubscribed." } }),
        Err(error) => {
            error.report();
            page(
                &app,
                status_of(&error),
                html! { p { @if error.is_transient() { "That failed. Try again." } @else { "This link is wrong, or not whole." } } },
            )
        }
    }
}
