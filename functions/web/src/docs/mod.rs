//! Docs and their folders.

mod editor;
mod history;

use std::sync::Arc;

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use trama_shared::{Result, ids::MemberId, time::Time};

use crate::{
    markdown,
    page::Page,
    parts::{act, dialog, empty, field, icon, onward, opener, select, time},
    view::View,
};

#[derive(Deserialize)]
pub struct Doc {
    id: String,
    title: String,
    parent_id: Option<String>,
    revision: u64,
    updated_at: Time,
    updated_by: MemberId,
    #[serde(default)]
    body: String,
    snippet: Option<String>,
}

pub fn rows(view: &View, docs: &[Doc]) -> Markup {
    html! { .rows { @for doc in docs {
        a.row href=(view.url(format_args!("/docs/{}", doc.id))) {
            (icon("doc"))
            span.name { (doc.title) @if let Some(snippet) = &doc.snippet { small { (snippet) } } }
            span.quiet { (time(doc.updated_at)) }
        }
    } } }
}

async fn folders(view: &View) -> Result<Vec<Doc>> {
    let mut folders: Vec<Doc> = view.items("list_doc_folders", "folders", json!({})).await?;
    folders.sort_by_cached_key(|folder| folder.title.to_lowercase());
    Ok(folders)
}

fn folder_url(view: &View, id: &str) -> String {
    view.url(format_args!("/docs?folder={id}"))
}

fn trail(view: &View, folders: &[Doc], within: Option<&str>) -> Markup {
    let find = |id: Option<&str>| folders.iter().find(|folder| Some(folder.id.as_str()) == id);
    let above = Vec::from_iter(
        std::iter::successors(find(within), |folder| find(folder.parent_id.as_deref())).take(folders.len()),
    );
    html! { nav.trail aria-label="Folders" {
        a href=(view.url("/docs")) { "Docs" }
        @for folder in above.iter().rev() { " / " a href=(folder_url(view, &folder.id)) { (folder.title) } }
    } }
}

fn destination(folders: &[Doc], moving: &Doc) -> Markup {
    let others = folders
        .iter()
        .filter(|folder| folder.id != moving.id)
        .map(|folder| (folder.id.as_str(), folder.title.as_str()));
    field(
        "Folder",
        select(
            "parentId",
            None,
            moving.parent_id.as_deref().unwrap_or_default(),
            [("", "Docs")].into_iter().chain(others),
        ),
    )
}

fn title_field(value: Option<&str>) -> Markup {
    field("Title", html! { input name="title" required value=[value]; })
}

pub async fn folder(view: Arc<View>) -> Result<Page> {
    let id = view.param("folder");
    let input = json!({"parentId": id, "topLevel": id.is_none().then_some(true), "cursor": view.param("cursor")});
    let (docs, folders, proposals) = futures::try_join!(
        view.list::<Doc>("list_docs", "docs", input),
        folders(&view),
        history::pending(&view, None)
    )?;
    let (current, here) = (folders.iter().find(|folder| Some(folder.id.as_str()) == id), json!({"parentId": id}));
    let inner = Vec::from_iter(folders.iter().filter(|folder| folder.parent_id.as_deref() == id));
    let actions = html! {
        @if current.is_some() {
            button.icon-button type="button" data-open="folder" aria-label="Change this folder" { (icon("edit")) }
        }
        button type="button" data-open="new-folder" { "New folder" }
        (opener("new-doc", "New doc"))
    };
    let body = html! {
        @if id.is_some() { (trail(&view, &folders, id)) } @else { (proposals) }
        .rows {
            @for folder in &inner {
                a.row href=(folder_url(&view, &folder.id)) { (icon("folder")) span.name { (folder.title) } }
            }
        }
        (rows(&view, &docs.items))
        @if docs.items.is_empty() && inner.is_empty() {
            (empty(
                "doc",
                "No docs here yet",
                "Write down plans and decisions. Agents can read them, and propose changes.",
            ))
        }
        (onward(docs.next.map(|cursor| view.with(&[("folder", id), ("cursor", Some(&cursor))])), "More"))
        (dialog(
            "new-doc",
            "New doc",
            act("create_doc", here.clone()).then(view.url("/docs/{id}?edit=1")).form("Create doc", title_field(None)),
        ))
        (dialog("new-folder", "New folder", act("create_doc_folder", here).form("Create folder", title_field(None))))
        @if let Some(folder) = current {
            @let id = json!({"folderId": folder.id});
            (dialog("folder", "This folder", html! {
                (act("rename_doc_folder", id.clone()).form("Rename", title_field(Some(&folder.title))))
                (act("move_doc_folder", id.clone()).form("Move", destination(&folders, folder)))
                p {
                    (act("delete_doc_folder", id)
                        .asking("Delete this folder?")
                        .then(view.url("/docs"))
                        .danger("Delete folder"))
                }
            }))
        }
    };
    Ok(Page::plain(current.map_or("Docs", |folder| &folder.title), actions, body))
}

pub async fn doc(view: Arc<View>) -> Result<Page> {
    let doc: Doc = view.read("get_doc", json!({"docId": view.param("doc")})).await?;
    if view.param("edit").is_some() {
        return Ok(editor::page(&view, &doc));
    }
    if let Some(page) = history::page(&view, &doc).await? {
        return Ok(page);
    }
    let children = view.items::<Doc>("list_docs", "docs", json!({"parentId": doc.id}));
    let (folders, names, proposals, children) = futures::try_join!(
        folders(&view),
        view.names([doc.updated_by]),
        history::pending(&view, Some(&doc.id)),
        children
    )?;
    let actions = html! {
        button.icon-button type="button" data-open="move" aria-label="Move" title="Move" { (icon("folder")) }
        @if view.may("delete_doc") {
            (act("delete_doc", json!({"docId": doc.id})).confirmed()
                .asking("Delete this doc and its history for good?")
                .then(view.url("/docs"))
                .icon_button("trash", "Delete"))
        }
        a.button.primary href=(view.with(&[("edit", Some("1"))])) { "Edit" }
    };
    let body = html! {
        (trail(&view, &folders, doc.parent_id.as_deref()))
        p.quiet {
            (names.of(doc.updated_by))
            ", " (time(doc.updated_at))
            " · " a href=(view.with(&[("revision", Some(&doc.revision.to_string()))])) { "History" }
        }
        (proposals)
        @if doc.body.trim().is_empty() {
            (empty("edit", "This doc is empty", "Choose Edit to write it in Markdown."))
        } @else {
            .paper { (markdown::doc(&doc.body)) }
        }
        (rows(&view, &children))
        (dialog(
            "move",
            "Move this doc",
            act("move_doc", json!({"docId": doc.id})).form("Move", destination(&folders, &doc)),
        ))
    };
    Ok(Page::plain(&doc.title, actions, body))
}
