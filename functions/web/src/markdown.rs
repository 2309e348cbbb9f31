//! Markdown as HTML in which nothing runs and nothing loads: raw HTML is shown as text, and a picture becomes a link.

use linkify::{LinkFinder, LinkKind};
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{CowStr, Event, HeadingLevel, Options, Parser, Tag, TagEnd, TextMergeStream};
use trama_channels::Mentions;
use trama_shared::records::workspace::{BROADCASTS, Handle};

const SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

fn is_safe(url: &str) -> bool {
    SCHEMES.iter().any(|scheme| url.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)))
        || url.starts_with("/w/")
}

/// In a message, each new line is kept.
pub fn message(source: &str) -> Markup {
    render(source, Event::HardBreak)
}

pub fn doc(source: &str) -> Markup {
    render(source, Event::SoftBreak)
}

fn render(source: &str, line_end: Event) -> Markup {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mentions, mut links, mut is_code) = (Mentions::parse(source), Vec::new(), false);
    let markup = |markup: Markup| Event::InlineHtml(markup.into_string().into());
    let below_the_title = |level: HeadingLevel| HeadingLevel::try_from(level as usize + 1).unwrap_or(HeadingLevel::H6);
    let events = TextMergeStream::new(Parser::new_ext(source, options)).filter_map(|event| {
        Some(match event {
            Event::Html(text) => markup(html! { (&*text) br; }),
            Event::InlineHtml(text) => Event::Text(text),
            Event::SoftBreak => line_end.clone(),
            Event::TaskListMarker(is_done) => Event::Text(if is_done { "☑ " } else { "☐ " }.into()),
            Event::Start(
                Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
            ) => {
                let is_kept =
                    !links.contains(&true) && (is_safe(&dest_url) || link_type == pulldown_cmark::LinkType::Email);
                links.push(is_kept);
                return is_kept.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => return links.pop()?.then_some(Event::End(TagEnd::Link)),
            // Alignment would be an inline style, which the page's policy refuses.
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![pulldown_cmark::Alignment::None; columns.len()]))
            }
            Event::Start(Tag::Heading { level, .. }) => Event::Start(Tag::Heading {
                level: below_the_title(level),
                id: None,
                classes: Vec::new(),
                attrs: Vec::new(),
            }),
            Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(below_the_title(level))),
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => {
                is_code = !is_code;
                event
            }
            Event::Text(text) if !is_code && links.is_empty() && text.contains([':', '@']) => {
                markup(prose(&text, &mentions))
            }
            other => other,
        })
    });
    let mut rendered = String::with_capacity(source.len() * 3 / 2);
    pulldown_cmark::html::push_html(&mut rendered, events);
    html! { .prose { (PreEscaped(rendered)) } }
}

fn prose(text: &CowStr, mentions: &Mentions) -> Markup {
    html! {
        @for span in LinkFinder::new().kinds(&[LinkKind::Url]).spans(text) {
            @if span.kind().is_some() && is_safe(span.as_str()) {
                a href=(span.as_str()) { (span.as_str()) }
            } @else {
                (with_mentions(span.as_str(), mentions))
            }
        }
    }
}

fn with_mentions(text: &str, mentions: &Mentions) -> Markup {
    let mut pieces = text.split('@');
    let is_mentioned =
        |name: String| mentions.handles.contains(&name) || (mentions.broadcast && BROADCASTS.contains(&name.as_str()));
    html! {
        (pieces.next().unwrap_or_default())
        @for piece in pieces {
            @let (name, rest) = piece.split_at(
                piece.find(|c| !Handle::is_letter(c) && c != '-').unwrap_or(piece.len())
            );
            @if is_mentioned(Handle::fold(name)) { span.mention { "@" (name) } (rest) } @else { "@" (piece) }
        }
    }
}
