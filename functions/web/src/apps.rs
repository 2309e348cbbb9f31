//! An app's page, and the room's list of them.

use std::sync::Arc;

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{Result, ids::RoomId, time::Time};

use crate::{
    page::Page,
    parts::{act, badge, count, empty, field, hinted, icon, section, table, time},
    view::View,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct App {
    id: String,
    channel_id: RoomId,
    title: String,
    latest_version: u32,
    kept_version: Option<u32>,
    published: Option<Published>,
    github: Option<Export>,
    #[serde(default)]
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Published {
    address: String,
    url: String,
    version: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Export {
    repo_full_name: String,
    pull_request_url: Option<String>,
    error: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    number: u32,
    summary: Option<String>,
    created_at: Time,
    preview_url: String,
}

pub async fn of_room(view: &View, room: RoomId) -> Result<Markup> {
    let apps: Vec<App> = view.items("list_native_artifacts", "artifacts", json!({"channelId": room})).await?;
    Ok(html! {
        @if apps.is_empty() { (empty("app", "No apps yet", "With Zero to one on, ask an agent here for a small web app.")) }
        .rows {
            @for app in &apps {
                a.row href=(view.url(format_args!("/apps/{}", app.id))) {
                    (icon("app"))
                    span.name { (app.title) }
                    span.quiet { (count(app.latest_version.into(), "version", "versions")) }
                    @if app.published.is_some() { (badge("published")) }
                }
            }
        }
    })
}

pub async fn page(view: Arc<View>) -> Result<Page> {
    let id = json!({"artifactId": view.param("app")});
    if let Some(version) = view.param("preview") {
        let input = json!({"artifactId": view.param("app"), "version": version});
        let preview: Value = view.read("open_native_artifact_preview", input).await?;
        return Ok(Page::Elsewhere(preview["url"].as_str().unwrap_or_default().into()));
    }
    let app: App = view.read("get_native_artifact", id.clone()).await?;
    let room = view.url(format_args!("/c/{}?panel=apps", app.channel_id));
    let body = html! {
        (section("Versions", "Only the members of its room can open a preview.", versions(&view, &app)))
        (section("On the web", "", publishing(&view, &app, &id)))
        @if view.may("connect_native_artifact_github") {
            (section("GitHub", "A pull request adds the kept version's files to the repository.", github(&app, &id)))
            p.buttons {
                (act("delete_native_artifact", json!({"artifactId": app.id})).confirmed()
                    .asking(format!("Delete {} and all its versions for good?", app.title))
                    .then(room.clone())
                    .danger("Delete this app"))
            }
        }
    };
    Ok(Page::plain(&app.title, html! { a.button href=(room) { "Its room" } }, body))
}

fn versions(view: &View, app: &App) -> Markup {
    let can_choose = view.may("keep_native_artifact_version");
    let rows = html! { @for version in app.versions.iter().rev() { tr {
        @let number = version.number;
        td { (number) @if app.kept_version == Some(number) { " " (badge("kept")) } }
        td { (version.summary.as_deref().unwrap_or_default()) small { (time(version.created_at)) } }
        td.end {
            a.button href=(version.preview_url) target="_blank" rel="noopener" aria-label={ "Preview version " (number) } { "Preview" }
            @if can_choose && app.kept_version != Some(number) {
                " "
                (act("keep_native_artifact_version", json!({"artifactId": app.id, "version": number}))
                    .styled("", Some(&format!("Keep version {number}")), html! { "Keep" }))
            }
        }
    } } };
    html! {
        (table(&["Version", "What is new", ""], "", rows))
        @if can_choose {
            p.buttons {
                (act("restart_native_artifact_preview", json!({"artifactId": app.id}))
                    .asking("Previews then start afresh, without what they have stored in browsers.")
                    .button("Restart previews"))
            }
        }
    }
}

fn publishing(view: &View, app: &App, id: &Value) -> Markup {
    let (chosen, can_publish) = (app.kept_version.unwrap_or(app.latest_version), view.may("publish_native_artifact"));
    let address = |hint: &str| {
        let now = app.published.as_ref().map(|live| &live.address);
        hinted("Address", hint, html! { input name="address" required autocapitalize="none" value=[now]; })
    };
    let (publish, label) = (act("publish_native_artifact", id.clone()), format!("Publish version {chosen}"));
    html! {
        @if let Some(live) = &app.published {
            p { "Version " (live.version) " is at " a href=(live.url) target="_blank" rel="noopener" { (live.url) } }
            @if can_publish {
                p.buttons {
                    @if live.version != chosen { (publish.primary(&label)) }
                    (act("unpublish_native_artifact", id.clone()).asking("Take it off the web?").danger("Unpublish"))
                }
                (act("move_native_artifact", id.clone()).form("Move", address("The old address stops working, and anyone can take it.")))
            }
        } @else if can_publish {
            (publish.form(&label, address("Letters, digits and hyphens. Anyone on the web can then open it.")))
        } @else {
            p { "It is not published." }
        }
    }
}

fn github(app: &App, id: &Value) -> Markup {
    let repo = app.github.as_ref().map(|export| &export.repo_full_name);
    let control = html! { input name="repoFullName" required placeholder="owner/repository" value=[repo]; };
    html! {
        @match &app.github {
            Some(Export { pull_request_url: Some(url), .. }) if url.starts_with("https://") => p { a href=(url) { (url) } },
            Some(Export { error: Some(error), .. }) => p { (badge("failed")) " " (error) },
            Some(Export { pull_request_url: None, .. }) => p { "It is under way. Load this page again in a moment." },
            _ => {}
        }
        (act("connect_native_artifact_github", id.clone()).form("Open a pull request", field("Repository", control)))
    }
}
