//! The pieces that pages are made of.

mod forms;

pub use forms::{Act, act, check, dialog, dialog_if, field, filters, hinted, opener, phrase, select};
use maud::{Markup, html};
use serde::Serialize;
use serde_json::json;
use trama_shared::{ids::MemberId, time::Time};

/// One of `assets/symbols.svg`.
pub fn icon(name: &str) -> Markup {
    html! { svg.icon aria-hidden="true" { use href={ "#i-" (name) } {} } }
}

/// The script puts it in the reader's zone.
pub fn time(at: Time) -> Markup {
    let text = at.to_string();
    html! { time datetime=(text) { (text[..16].replace('T', " ")) " UTC" } }
}

pub fn avatar(id: MemberId, name: &str, is_agent: bool) -> Markup {
    let initials =
        String::from_iter(name.split_whitespace().take(2).filter_map(|word| word.chars().next())).to_uppercase();
    html! {
        span class={ "avatar tint" (id.0.as_bytes()[15] % 8) @if is_agent { " of-agent" } }
        aria-hidden="true" { (initials) }
    }
}

/// `in_progress` as "In progress".
pub fn words(name: &str) -> String {
    let mut letters = name.chars().map(|c| if c == '_' { ' ' } else { c });
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A status of any kind, in the colour of what it means.
pub fn badge(status: impl Serialize) -> Markup {
    let status = json!(status);
    let status = status.as_str().unwrap_or_default();
    let tone = match status {
        "completed" | "approved" | "accepted" | "done" | "connected" | "merged" | "published" | "active"
        | "delivered" | "ready" | "on" => "good",
        "failed" | "rejected" | "quarantined" | "removed" | "bounced" | "complained" | "error" => "bad",
        "waiting_human" | "pending" | "changes" | "changed" | "in_review" | "unconfirmed" | "new" => "wary",
        "running" | "in_progress" | "open" => "busy",
        _ => "calm",
    };
    html! {
        span class={ "badge " (tone) } { @if status == "waiting_human" { "Needs approval" } @else { (words(status)) } }
    }
}

pub fn empty(symbol: &str, title: &str, advice: &str) -> Markup {
    html! { .empty { (icon(symbol)) h2 { (title) } p { (advice) } } }
}

pub fn section(title: &str, about: &str, body: Markup) -> Markup {
    html! { section { h2 { (title) } @if !about.is_empty() { p.quiet { (about) } } (body) } }
}

/// With no rows, it says `otherwise`. A column with no name holds the row's actions.
pub fn table(columns: &[&str], otherwise: &str, rows: Markup) -> Markup {
    html! {
        @if rows.0.is_empty() { p.none { (otherwise) } } @else {
            .table tabindex="0" { table {
                thead {
                    tr {
                        @for column in columns {
                            th { @if column.is_empty() { span.unseen { "Actions" } } @else { (column) } }
                        }
                    }
                }
                tbody { (rows) }
            } }
        }
    }
}

pub fn onward(href: Option<String>, label: &str) -> Markup {
    html! { @if let Some(href) = href { p.onward { a.button href=(href) { (label) } } } }
}

pub fn tabs(label: &str, all: impl IntoIterator<Item = (impl AsRef<str>, String, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (name, href, is_current) in all {
                a href=(href) aria-current=[is_current.then_some("page")] { (name.as_ref()) }
            }
        }
    }
}

pub fn code(value: &serde_json::Value) -> Markup {
    html! { pre { code { @if let Some(text) = value.as_str() { (text) } @else { (format!("{value:#}")) } } } }
}

pub fn dollars(nano_usd: u64) -> String {
    let dollars = nano_usd as f64 / 1e9;
    format!("${dollars:.*}", if dollars > 0.0 && dollars < 0.1 { 4 } else { 2 })
}

pub fn count(number: u64, noun: &str, plural: &str) -> String {
    format!("{number} {}", if number == 1 { noun } else { plural })
}

/// The lines that differ, with three around each change.
pub fn diff(old: &str, new: &str) -> Markup {
    use similar::{ChangeTag, TextDiff};
    let ended = |text: &str| format!("{}\n", text.replace("\r\n", "\n").trim_end());
    let (old, new) = (ended(old), ended(new));
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(200)).diff_lines(&old, &new);
    html! {
        pre.diff {
            @for (n, group) in diff.grouped_ops(3).iter().enumerate() {
                @if n > 0 { span { "  …\n" } }
                @for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
                    @match change.tag() {
                        ChangeTag::Delete => del { "- " (change.value()) },
                        ChangeTag::Insert => ins { "+ " (change.value()) },
                        ChangeTag::Equal => span { "  " (change.value()) },
                    }
                }
            }
            @if old == new { "Nothing differs." }
        }
    }
}
