//! A doc's earlier revisions and proposed ones, each shown as what it changes.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use trama_shared::{Result, ids::MemberId, time::Time};

use super::Doc;
use crate::{
    page::Page,
    parts::{act, badge, diff, icon, onward, section, time},
    view::View,
};

#[derive(Deserialize)]
struct Proposal {
    #[serde(rename = "proposalId")]
    id: String,
    doc_id: String,
    summary: Option<String>,
    status: String,
    created_by: MemberId,
    created_at: Time,
    base_updated_at: Time,
    #[serde(default)]
    body: String,
}

#[derive(Deserialize)]
struct Revision {
    revision: u64,
    updated_at: Time,
    updated_by: MemberId,
    #[serde(default)]
    body: String,
}

/// Those of one doc, or of all. It is empty if there are none.
pub async fn pending(view: &View, doc: Option<&str>) -> Result<Markup> {
    let mut proposals: Vec<Proposal> =
        view.items("list_doc_proposals", "proposals", json!({"docId": doc, "limit": 50})).await?;
    proposals.retain(|proposal| proposal.status == "pending");
    let names = view.names(Vec::from_iter(proposals.iter().map(|proposal| proposal.created_by))).await?;
    Ok(html! { @if !proposals.is_empty() { .card.waiting {
        h2 { (icon("edit")) "Proposed changes" }
        @for proposal in &proposals {
            a.row href=(view.url(format_args!("/docs/{}?proposal={}", proposal.doc_id, proposal.id))) {
                span.name {
                    (proposal.summary.as_deref().unwrap_or("A change")) small { (names.of(proposal.created_by)) }
                }
                span.quiet { (time(proposal.created_at)) }
            }
        }
    } } })
}

pub async fn page(view: &View, doc: &Doc) -> Result<Option<Page>> {
    let body = match (view.param("proposal"), view.param("revision")) {
        (Some(id), _) => proposal(view, doc, id).await?,
        (_, Some(number)) => revision(view, doc, number).await?,
        _ => return Ok(None),
    };
    Ok(Some(Page::plain(&doc.title, html! { a.button href=(view.path) { "Back to the doc" } }, body)))
}

async fn proposal(view: &View, doc: &Doc, id: &str) -> Result<Markup> {
    let proposal: Proposal = view.read("get_doc_proposal", json!({"proposalId": id})).await?;
    if proposal.doc_id != doc.id {
        return Err(trama_shared::Error::not_found("Proposal"));
    }
    let names = view.names([proposal.created_by]).await?;
    let body = html! {
        p { (badge(&proposal.status)) " " (names.of(proposal.created_by)) ", " (time(proposal.created_at)) }
        @if proposal.status == "pending" && proposal.base_updated_at != doc.updated_at {
            p.alarm {
                "The doc has changed since this was proposed. Accepting it makes every change below, and so undoes those."
            }
        }
        (diff(&doc.body, &proposal.body))
        @if proposal.status == "pending" { .buttons {
            (act("accept_doc_proposal", json!({"proposalId": id, "expectedUpdatedAt": doc.updated_at}))
                .then(view.path.clone())
                .primary("Accept"))
            (act("reject_doc_proposal", json!({"proposalId": id})).then(view.path.clone()).danger("Reject"))
        } }
    };
    Ok(section(proposal.summary.as_deref().unwrap_or("A proposed change"), "", body))
}

async fn revision(view: &View, doc: &Doc, number: &str) -> Result<Markup> {
    let read = |number| view.read::<Revision>("get_doc_revision", json!({"docId": doc.id, "revision": number}));
    let listed = view.list::<Revision>(
        "list_doc_revisions",
        "revisions",
        json!({"docId": doc.id, "limit": 30, "cursor": view.param("cursor")}),
    );
    let (shown, all) = futures::try_join!(read(json!(number)), listed)?;
    let before = if shown.revision > 1 { read(json!(shown.revision - 1)).await?.body } else { String::new() };
    let names = view.names(Vec::from_iter(all.items.iter().map(|revision| revision.updated_by))).await?;
    let restore = act("update_doc", json!({"docId": doc.id, "body": shown.body, "expectedUpdatedAt": doc.updated_at}))
        .then(view.path.clone());
    Ok(html! {
        (section(&format!("What revision {} changed", shown.revision), "", html! {
            (diff(&before, &shown.body))
            @if shown.revision != doc.revision { (restore.button("Go back to this text")) }
        }))
        (section("All revisions", "", html! { .rows { @for one in &all.items {
            a.row href=(view.with(&[("revision", Some(&one.revision.to_string()))]))
                aria-current=[(one.revision == shown.revision).then_some("true")] {
                span.name { (one.revision) " · " (names.of(one.updated_by)) } span.quiet { (time(one.updated_at)) }
            }
        } } }))
        (onward(all.next.map(|cursor| view.with(&[("revision", Some(number)), ("cursor", Some(&cursor))])), "Older"))
    })
}
