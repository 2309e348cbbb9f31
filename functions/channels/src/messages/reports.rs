//! Review cards: a member says what they have done, and a person in the room decides on it, once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{MemberId, MessageId, RoomId},
    input::{Choice, Line, Patch, Text},
    operation::{Change, Method, Operation, Route},
    principal::Caller,
    time::Time,
};

use super::{AMessage, Card, Draft, Message, Voice, compose, compose::Posted, find, post::checked_body};
use crate::rooms;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write("post_report", "Post a card that asks the room's people to review finished work.", post)
            .additive()
            .for_all_clients()
            .trace("message", &["channelId", "messageId"])
            .preload(rooms::ROOM_IN_INPUT),
        Operation::read("get_report", "A review card, with its decision once a person has made one.", get)
            .for_all_clients()
            .saying_if_found()
            .preload(rooms::ROOM_IN_INPUT),
        // It is no action, so that no model can reach it over MCP.
        Operation::write("decide_report", "Approve or reject a review card, or ask for changes.", decide)
            .route(Route::workspace(Method::Post, "/api/v1/messages/{message_id}/decision"))
            .not_for_guests()
            .audit("report", &["messageId", "kind"])
            .preload(rooms::ROOM_IN_INPUT),
    ]
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    title: String,
    summary: String,
    pr_url: Option<String>,
    caveats: Vec<String>,
    todos: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decision: Option<Decision>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum DecisionKind {
    #[serde(alias = "approve")]
    Approved,
    #[serde(alias = "reject")]
    Rejected,
    Changes,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ReportDecision")]
struct Decision {
    kind: DecisionKind,
    note: Option<String>,
    user_id: MemberId,
    decided_at: Time,
}

impl Report {
    /// The card as Markdown, for search and for clients that draw no cards.
    fn text(&self) -> String {
        let list =
            |heading, items: &[String]| (!items.is_empty()).then(|| format!("{heading}:\n- {}", items.join("\n- ")));
        let parts = [Some(format!("**{}**", self.title)), Some(self.summary.clone()), self.pr_url.clone()];
        Vec::from_iter(parts.into_iter().chain([list("Caveats", &self.caveats), list("To do", &self.todos)]).flatten())
            .join("\n\n")
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Post {
    channel_id: RoomId,
    parent_id: Option<MessageId>,
    title: Line<300>,
    summary: Text<30_000>,
    #[serde(default)]
    pr_url: Patch<Line<2000>>,
    caveats: Option<Vec<String>>,
    todos: Option<Vec<String>>,
}

async fn post(ctx: Ctx, who: Caller, input: Post) -> Result<Change<Posted>> {
    let pr_url = input.pr_url.value().map(String::from);
    if pr_url.as_ref().is_some_and(|url| !url.starts_with("https://") && !url.starts_with("http://")) {
        return Err(Error::invalid_field("prUrl", "must start with http:// or https://"));
    }
    let room = rooms::enter_to_post(&ctx, &who, input.channel_id).await?;
    let report = Report {
        title: input.title.into(),
        summary: input.summary.into(),
        pr_url,
        caveats: input.caveats.unwrap_or_default(),
        todos: input.todos.unwrap_or_default(),
        decision: None,
    };
    let body = checked_body(report.text(), false)
        .map_err(|error| Error::invalid(format!("The whole card {}", error.message)))?;
    compose(&ctx, &room, Draft { author: &who.member, body, parent: input.parent_id, voice: Voice::Report(report) })
        .await
}

#[derive(Serialize, JsonSchema)]
struct Found {
    found: bool,
    report: Report,
}

fn report_in(message: &Message) -> Result<Report> {
    match message.card.as_deref() {
        Some(Card::Report(report)) => Ok(report.clone()),
        _ => Err(Error::not_found("Report")),
    }
}

async fn get(ctx: Ctx, who: Caller, input: AMessage) -> Result<Found> {
    Ok(Found { found: true, report: report_in(&find(&ctx, &who, input.message_id).await?.1.value)? })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Decide {
    message_id: MessageId,
    kind: Choice<DecisionKind>,
    /// What to change, or why.
    #[serde(default)]
    note: Patch<Text<4000>>,
}

async fn decide(ctx: Ctx, who: Caller, input: Decide) -> Result<Change<Decision>> {
    let (room, entry) = find(&ctx, &who, input.message_id).await?;
    let report = report_in(&entry.value)?;
    room.check_not_archived()?;
    if entry.value.author == who.member.id {
        return Err(Error::forbidden("A report is decided by someone other than its author"));
    }
    if let Some(earlier) = &report.decision {
        return Err(Error::conflict("This report has been decided").details(earlier));
    }
    if input.kind.0 == DecisionKind::Changes && !input.note.is_set() {
        return Err(Error::invalid_field("note", "must say what to change"));
    }
    let decision = Decision {
        kind: input.kind.0,
        note: input.note.value().map(Into::into),
        user_id: who.member.id,
        decided_at: ctx.now(),
    };
    let card = Some(Card::Report(Report { decision: Some(decision.clone()), ..report }).into());
    Ok(Change {
        output: decision,
        commit: Message { card, ..entry.value.clone() }.replacing(who.workspace.id, input.message_id, &entry),
    })
}
