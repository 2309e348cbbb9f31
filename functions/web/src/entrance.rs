//! The pages for someone who is not signed in. Their script calls the API like any client, and then begins a session.

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde_json::Value;
use trama_shared::{Context, Error, operation::Call};

use crate::{
    assets,
    page::{document, outside},
    parts::{field, hinted},
    session::Session,
    view::App,
};

pub async fn front_door(State(app): State<App>, uri: Uri, headers: HeaderMap) -> Response {
    let session = match Session::resume(&app, &headers, None).await {
        Ok(session) => session,
        Err(error) => return outside(&app.ctx, &error, &uri),
    };
    let first = async {
        let all: Value =
            app.read("list_workspaces", Call { proof: Some(session.proof.clone()), ..Call::default() }).await?;
        let id = all["workspaces"][0]["workspaceId"].as_str();
        let id = id.ok_or_else(|| Error::forbidden("You are in no workspace. Ask an admin for an invitation"))?;
        Ok(Redirect::to(&format!("/w/{id}{}", if uri.query() == Some("setup=1") { "?setup=1" } else { "" }))
            .into_response())
    };
    session.keep(&app.ctx, first.await.unwrap_or_else(|error| outside(&app.ctx, &error, &uri)))
}

fn email() -> Markup {
    field("E-mail address", html! { input name="email" type="email" required autocomplete="username"; })
}

fn new_password(label: &str) -> Markup {
    hinted(
        label,
        "At least 8 characters.",
        html! { input name="password" type="password" required minlength="8" autocomplete="new-password"; },
    )
}

fn credentials() -> Markup {
    html! {
        (email())
        (field("Password", html! { input name="password" type="password" required autocomplete="current-password"; }))
    }
}

fn account() -> Markup {
    let username = html! {
        input name="username" required pattern=r"\s*[A-Za-z0-9]{3,30}\s*" title="3 to 30 letters and digits"
            autocomplete="off" autocapitalize="none";
    };
    html! {
        (field("Your name", html! { input name="displayName" maxlength="50" autocomplete="name"; }))
        (hinted("Username", "People mention you by it. Letters and digits only.", username))
        (email())
        (new_password("Password"))
    }
}

/// The script shows the one that the address's fragment names, which keeps tokens out of every log.
fn step(id: &str, title: &str, submit: &str, fields: Markup, links: Markup) -> Markup {
    html! {
        form.stack id={ "step-" (id) } method="post" hidden {
            h1 { (title) }
            (fields)
            p.error role="alert" {}
            button.primary { (submit) }
            p.links { (links) }
        }
    }
}

fn entrance(ctx: &Context, title: &str) -> Response {
    let back = || html! { a href="/login#login" { "Back to sign in" } };
    let other_ways = html! {
        a href="#forgot" { "Forgot your password?" }
        @if ctx.settings.open_registration { a href="#register" { "Create an account" } }
    };
    let workspace =
        field("Workspace name", html! { input name="workspace" maxlength="80" placeholder="Your team or company"; });
    let body = html! {
        main.entrance {
            p.brand { img src=(assets::url("icon.svg")) alt="" width="32" height="32"; "Trama" }
            p #notice role="status" {}
            noscript { "Trama needs JavaScript." }
            (step("login", "Sign in", "Sign in", credentials(), other_ways))
            (step("setup", "Set up your workspace", "Create my workspace", html! { (workspace) (account()) }, back()))
            (step("invite", "You have been invited", "Create my account", account(), html! {
                a data-step="accept" href="#" { "I already have an account" }
            }))
            (step("accept", "Sign in to join", "Join the workspace", credentials(), html! {
                a data-step="invite" href="#" { "I need an account" }
            }))
            (step("gift", "A gift for you", "Create my account", html! {
                p { "Use the address that the gift was sent to." } (account())
            }, html! {
                a data-step="claim" href="#" { "I already have an account" }
            }))
            (step("claim", "Sign in for your gift", "Sign in", credentials(), html! {
                a data-step="gift" href="#" { "I need an account" }
            }))
            (step("register", "Create an account", "Create my account", account(), back()))
            (step("forgot", "Reset your password", "Send me a link", email(), back()))
            (step("reset", "Choose a new password", "Set my password", new_password("New password"), html! {
                a href="#forgot" { "Send me a new link" }
            }))
            (step("verify", "Confirm your address", "This address is mine", html! {}, back()))
        }
    };
    document(ctx, StatusCode::OK, title, Some("entrance.js"), body)
}

pub async fn login(State(app): State<App>) -> Response {
    entrance(&app.ctx, "Sign in")
}

pub async fn join(State(app): State<App>) -> Response {
    entrance(&app.ctx, "Join")
}
