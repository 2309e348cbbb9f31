//! Search over messages, docs and tasks.

use std::sync::Arc;

use maud::{Markup, html};
use serde_json::json;
use trama_shared::{Kind, Result};

use crate::{
    docs,
    page::Page,
    parts::{empty, onward, tabs, words},
    room::excerpts,
    tasks,
    view::View,
};

const KINDS: [&str; 3] = ["messages", "docs", "tasks"];

/// What was found, unless that is nothing, and where more is.
async fn results(view: &View, kind: &str, query: &str) -> Result<(Option<Markup>, Option<String>)> {
    let input = json!({"q": query, "limit": 25, "cursor": view.param("cursor")});
    Ok(match kind {
        "docs" => {
            let found = view.list("list_docs", kind, input).await?;
            ((!found.items.is_empty()).then(|| docs::rows(view, &found.items)), found.next)
        }
        "tasks" => {
            let found = view.list("list_tasks", kind, input).await?;
            (Some(tasks::rows(view, &found.items).await?).filter(|_| !found.items.is_empty()), found.next)
        }
        _ => {
            let found = view.list("search_messages", kind, input).await?;
            (Some(excerpts(view, &found.items).await?).filter(|_| !found.items.is_empty()), found.next)
        }
    })
}

pub async fn page(view: Arc<View>) -> Result<Page> {
    let (query, kind) = (view.param("q"), view.param("in").filter(|kind| KINDS.contains(kind)).unwrap_or(KINDS[0]));
    let at = |kind, cursor: Option<&str>| view.with(&[("q", query), ("in", Some(kind)), ("cursor", cursor)]);
    let found = match query {
        None => empty(
            "search",
            "Search the workspace",
            "Use \"quotes\" for a phrase, in:room for one room, and from:name for one author.",
        ),
        Some(query) => match results(&view, kind, query).await {
            Ok((Some(found), next)) => html! { (found) (onward(next.map(|cursor| at(kind, Some(&cursor))), "More")) },
            Ok((None, Some(cursor))) => onward(Some(at(kind, Some(&cursor))), "Nothing yet: look further"),
            Ok(_) => empty("search", "Nothing found", "Every word has to match. Try fewer, or another tab."),
            Err(error) if error.kind == Kind::Invalid => empty("search", "That search cannot be made", &error.message),
            Err(error) => return Err(error),
        },
    };
    let body = html! {
        form.inline {
            input type="hidden" name="in" value=(kind);
            input type="search" name="q" value=[query] aria-label="Words to find" autofocus[query.is_none()];
            button.primary { "Search" }
        }
        @if !view.is_guest() {
            (tabs("What to search", KINDS.map(|other| (words(other), at(other, None), other == kind))))
        }
        (found)
    };
    Ok(Page::plain("Search", html! {}, body))
}
