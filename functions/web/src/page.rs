//! From a request to a whole document.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{Path, Query, State},
    http::{
        HeaderMap, StatusCode, Uri,
        header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS},
    },
    response::{Html, IntoResponse, Redirect, Response},
    routing::{MethodRouter, get},
};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use trama_shared::{Context, Error, Kind, Result, doorbell::Topic, principal::Principal, records::founder::Founder};

use crate::{
    assets,
    parts::{dialog, empty, icon},
    session::Session,
    sidebar,
    view::{App, View},
};

/// A script that keeps a page current names the one region that it wants: `main` or `sidebar`.
const REGION_HEADER: &str = "x-region";

pub enum Page {
    Screen { title: String, content: Markup },
    Elsewhere(String),
}

impl Page {
    /// A title bar with these actions, over a body that scrolls.
    pub fn plain(title: &str, actions: Markup, body: Markup) -> Self {
        Self::wide(title, actions, html! { .column { (body) } })
    }

    pub fn wide(title: &str, actions: Markup, body: Markup) -> Self {
        let content = html! { .pane { (bar(html! { h1 { (title) } }, actions)) .scroll tabindex="0" { (body) } } };
        Self::Screen { title: title.into(), content }
    }

    fn failure(error: &Error) -> Self {
        error.report();
        let title = match error.kind {
            Kind::NotFound => "Not found",
            _ if error.is_transient() => "Try again",
            _ => "Not available",
        };
        Self::plain(title, html! {}, empty("search", title, &error.public_message()))
    }
}

pub fn bar(heading: Markup, actions: Markup) -> Markup {
    html! {
        header.bar {
            button.icon-button.menu type="button" popovertarget="sidebar" aria-label="Menu" { (icon("menu")) }
            (heading)
            .actions { (actions) }
        }
    }
}

/// Has the script draw a region again whenever the topic rings. The caller has checked the access.
pub fn bell(view: &View, topic: Topic, region: &str) -> Result<Markup> {
    let (ctx, key) = (&view.app.ctx, topic.key(&view.app.ctx)?);
    Ok(html! {
        i hidden data-bell=(topic.channel()) data-region=(region) data-url={
            (ctx.settings.wake_url) "/websocket?apikey=" (key)
        } {}
    })
}

pub fn document(ctx: &Context, status: StatusCode, title: &str, script: Option<&str>, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1, interactive-widget=resizes-content";
                title { (title) " · Trama" }
                link rel="icon" href=(assets::url("icon.svg"));
                @for sheet in ["base.css", "pages.css"] { link rel="stylesheet" href=(assets::url(sheet)); }
                // No button is shown before it works.
                @if let Some(script) = script { script type="module" blocking="render" src=(assets::url(script)) {} }
            }
            body { (PreEscaped(include_str!("../assets/symbols.svg"))) (body) }
        }
    };
    respond(ctx, status, page)
}

fn respond(ctx: &Context, status: StatusCode, markup: Markup) -> Response {
    let doorbell = Vec::from_iter(ctx.settings.wake_url.split('/').take(3)).join("/");
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self' {doorbell}; \
        form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    let guards = [(CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "same-origin"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (status, guards, [(CONTENT_SECURITY_POLICY, policy)], Html(markup.into_string())).into_response()
}

/// For someone who is in no workspace.
pub fn outside(ctx: &Context, error: &Error, wanted: &Uri) -> Response {
    if error.kind == Kind::Unauthorized {
        let next = String::from_iter(form_urlencoded::byte_serialize(
            wanted.path_and_query().map_or("/", |path| path.as_str()).as_bytes(),
        ));
        return Redirect::to(&format!("/login?next={next}")).into_response();
    }
    error.report();
    let body = html! {
        main.entrance {
            h1 { "Nothing to show" }
            p { (error.public_message()) "." }
            p { a href="/" { "Your workspaces" } " · " a href="/login" { "Sign in as someone else" } }
        }
    };
    document(ctx, status_of(error), "Nothing to show", Some("entrance.js"), body)
}

pub fn status_of(error: &Error) -> StatusCode {
    StatusCode::from_u16(error.kind.wire().status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

pub fn screen<F>(draw: fn(Arc<View>) -> F) -> MethodRouter<App>
where
    F: Future<Output = Result<Page>> + Send + 'static,
{
    type Params = HashMap<String, String>;
    get(
        move |State(app): State<App>,
              Path(path): Path<Params>,
              Query(mut params): Query<Params>,
              uri: Uri,
              headers: HeaderMap| async move {
            let (ctx, refuse) = (&app.ctx, |error| outside(&app.ctx, &error, &uri));
            // A founder's pages name none, and are drawn within the sign-in's first.
            let Ok(workspace) = path.get("workspace").map(|id| id.parse()).transpose() else {
                return refuse(Error::not_found("Workspace"));
            };
            let session = match Session::resume(&app, &headers, workspace).await {
                Ok(session) => session,
                Err(error) => return refuse(error),
            };
            params.retain(|_, value| !value.trim().is_empty());
            params.extend(path);
            let shown = async {
                let is_for_founders_too = workspace.is_none() || params.contains_key("section");
                let evidence = Founder::evidence(session.proof.member).into_iter().filter(|_| is_for_founders_too);
                let who = Principal::new(session.proof.clone().verify(ctx, evidence.collect()).await?.into())?;
                let region = headers.get(REGION_HEADER).and_then(|region| region.to_str().ok());
                let view = Arc::new(View {
                    app: app.clone(),
                    who,
                    path: uri.path().into(),
                    is_redraw: region.is_some(),
                    params,
                });
                assemble(&view, &session, region, draw(view.clone())).await
            };
            session.keep(ctx, shown.await.unwrap_or_else(refuse))
        },
    )
}

async fn assemble(
    view: &View,
    session: &Session,
    region: Option<&str>,
    page: impl Future<Output = Result<Page>>,
) -> Result<Response> {
    let ctx = &view.app.ctx;
    if region == Some("sidebar") {
        return Ok(respond(ctx, StatusCode::OK, sidebar::draw(view).await?));
    }
    let (page, sidebar) =
        futures::join!(page, async { if region.is_some() { Ok(html! {}) } else { sidebar::draw(view).await } });
    let (status, page) =
        page.map_or_else(|error| (status_of(&error), Page::failure(&error)), |page| (StatusCode::OK, page));
    let (title, content) = match page {
        Page::Screen { title, content } => (title, html! { main #main { (content) } }),
        Page::Elsewhere(path) => return Ok(Redirect::to(&path).into_response()),
    };
    if region.is_some() {
        return Ok(respond(ctx, status, content));
    }
    let secret = html! {
        p { "Copy this now. It is not shown again." }
        pre #secret-text {}
        .buttons { button.primary type="button" data-copy="secret-text" { "Copy" } }
    };
    let body = html! {
        #app data-base=(view.url("")) data-csrf=(session.csrf_token(ctx)) {
            a.skip href="#main" { "Skip to content" }
            (sidebar?)
            (content)
            (sidebar::dialogs(view))
            (dialog("secret", "Shown once", secret))
            #toast role="status" {}
        }
    };
    Ok(document(ctx, status, &title, Some("app.js"), body))
}
