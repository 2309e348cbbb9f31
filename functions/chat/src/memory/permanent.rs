//! Permanent conversations. One has its session's messages: those in its temporary memory when it is made, and all
//! that follow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_runtime::{
    history::{self, Extent},
    sessions::{Session, SessionName},
};
use trama_shared::{
    Commit, Ctx, Error, Kind, Result,
    ids::{ConversationId, MemberId},
    input::{Choice, Flag, Limit, Line, List, Patch, Whole},
    operation::{Change, Done, Method, Operation},
    principal::{Caller, Principal},
    records::credentials::Permission,
    store::{Partition, Range, Row, Write},
    time::{Moment, Time},
};

use super::{ChatMessage, ChatRole, forget::amend, pair};

/// Few enough that deleting the session is one transaction.
const MAX_PER_SESSION: usize = 80;
const MAX_TAGS: usize = 50;

pub fn operations() -> Vec<Operation> {
    let route = |method, rest| {
        crate::route(method, &format!("/api/v1/memory/permanent{rest}")).code(Kind::NotFound, "NOT_FOUND")
    };
    let reading =
        |operation: Operation, rest| operation.route(route(Method::Get, rest)).api_key(Permission::MemoryRead);
    let writing = |operation: Operation| {
        operation.not_for_guests().api_key(Permission::MemoryWrite).trace("conversation", &["id"])
    };
    vec![
        reading(Operation::read("list_conversations", "The caller's permanent conversations, newest first.", list), ""),
        reading(Operation::read("get_conversation", "One permanent conversation.", get), "/{id}"),
        reading(
            Operation::read("list_conversation_messages", "A conversation's messages, oldest first.", messages),
            "/{id}/messages",
        ),
        writing(Operation::write("create_conversation", "Keep a session's messages, even once it is cleared.", create))
            .route(route(Method::Post, "").status(201)),
        writing(Operation::write(
            "update_conversation",
            "Change a conversation's title or tags, or archive it.",
            update,
        ))
        .route(route(Method::Put, "/{id}")),
        writing(Operation::write(
            "delete_conversation",
            "Delete a conversation, and the messages that only it keeps.",
            delete,
        ))
        .route(route(Method::Delete, "/{id}").message("The conversation is deleted")),
    ]
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Conversation {
    id: ConversationId,
    user_id: MemberId,
    pub session_id: String,
    /// This and the next two are the caller's own labels.
    agent_id: String,
    model_id: String,
    model_provider: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    tags: Vec<String>,
    is_archived: bool,
    created_at: Time,
    updated_at: Time,
}

impl Conversation {
    /// Their ids are in the order of their times.
    pub fn of(who: &Principal) -> Partition<Conversation> {
        Partition::new(format!("conversations#{}#{}", who.workspace.id, who.member.id))
    }

    async fn find(ctx: &Ctx, who: &Principal, id: ConversationId) -> Result<Row<Conversation>> {
        ctx.store.get(Self::of(who).key(id)).await?.ok_or_else(|| Error::not_found("Conversation"))
    }
}

type Label = Line<200>;
type Title = Line<300>;

fn checked_tags(tags: Vec<Line<100>>) -> Result<Vec<String>> {
    match tags.len() <= MAX_TAGS {
        true => Ok(tags.into_iter().map(Into::into).collect()),
        false => Err(Error::invalid_field("tags", format!("must hold at most {MAX_TAGS}"))),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Create {
    session_id: SessionName,
    agent_id: Option<Label>,
    model_id: Label,
    model_provider: Label,
    #[serde(default)]
    title: Patch<Title>,
    tags: Option<Vec<Line<100>>>,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<Conversation>> {
    let (id, now) = (ConversationId(trama_shared::ids::timed(ctx.now())), ctx.now());
    let conversation = Conversation {
        id,
        user_id: who.member.id,
        session_id: input.session_id.into(),
        agent_id: input.agent_id.map_or("default".into(), Into::into),
        model_id: input.model_id.into(),
        model_provider: input.model_provider.into(),
        title: input.title.value().map(Into::into),
        tags: checked_tags(input.tags.unwrap_or_default())?,
        is_archived: false,
        created_at: now,
        updated_at: now,
    };
    let keep = |extent: &mut Extent| {
        extent.conversations.push((id, extent.cleared));
        let too_many =
            || Error::invalid_field("sessionId", format!("already has the most conversations, {MAX_PER_SESSION}"));
        if extent.conversations.len() > MAX_PER_SESSION { Err(too_many()) } else { Ok(()) }
    };
    let mut commit = amend(&ctx, who.workspace.id, Session::of(&who, &conversation.session_id), keep).await?;
    commit.write(Write::create(Conversation::of(&who).key(id), &conversation));
    Ok(Change { output: conversation, commit })
}

#[derive(Deserialize, JsonSchema)]
struct AConversation {
    id: ConversationId,
}

async fn get(ctx: Ctx, who: Caller, input: AConversation) -> Result<Conversation> {
    Ok(Conversation::find(&ctx, &who, input.id).await?.data)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Update {
    id: ConversationId,
    #[serde(default)]
    title: Patch<Title>,
    tags: Option<Vec<Line<100>>>,
    is_archived: Option<bool>,
}

async fn update(ctx: Ctx, who: Caller, input: Update) -> Result<Change<Conversation>> {
    let row = Conversation::find(&ctx, &who, input.id).await?;
    let mut conversation = Conversation { updated_at: ctx.now().max(row.updated_at), ..row.data.clone() };
    input.title.apply(&mut conversation.title);
    conversation.tags = input.tags.map(checked_tags).transpose()?.unwrap_or(conversation.tags);
    conversation.is_archived = input.is_archived.unwrap_or(conversation.is_archived);
    Ok(Change { commit: Commit::of([Write::replace(&row, &conversation)]), output: conversation })
}

async fn delete(ctx: Ctx, who: Caller, input: AConversation) -> Result<Change<Done>> {
    let row = Conversation::find(&ctx, &who, input.id).await?;
    let release = |extent: &mut Extent| {
        extent.conversations.retain(|(id, _)| *id != row.id);
        Ok(())
    };
    let mut commit = amend(&ctx, who.workspace.id, Session::of(&who, &row.session_id), release).await?;
    commit.write(Write::delete(&row));
    Ok(Change::done(commit))
}

/// How many items come before a page, whose numbers begin at 1.
fn offset(page: Option<Whole>, size: usize) -> usize {
    (page.unwrap_or_default().0.saturating_sub(1) as usize).saturating_mul(size)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Filter {
    page: Option<Whole>,
    #[serde(default)]
    page_size: Limit<20, 200>,
    agent_id: Option<Label>,
    is_archived: Option<Flag>,
    /// Made at or after this.
    start_date: Option<Moment>,
    /// Made at or before this.
    end_date: Option<Moment>,
    /// Those that have any of these.
    tags: Option<List<String>>,
}

async fn list(ctx: Ctx, who: Caller, filter: Filter) -> Result<Vec<Conversation>> {
    let (size, span) = (filter.page_size.get(), Moment::span(filter.start_date, filter.end_date)?);
    let passes = |one: &Conversation| {
        span.contains(&one.created_at)
            && filter.agent_id.as_deref().is_none_or(|agent| agent == one.agent_id)
            && filter.is_archived.is_none_or(|archived| archived.0 == one.is_archived)
            && filter.tags.as_ref().is_none_or(|tags| tags.0.iter().any(|tag| one.tags.contains(tag)))
    };
    let (mut skipped, mut found, mut beyond) = (0..offset(filter.page, size), Vec::new(), None);
    let mut limit = size;
    loop {
        let (page, more) =
            ctx.store.query(&Conversation::of(&who), Range { beyond, descending: true, limit }).await?.split();
        let is_past = page.last().is_some_and(|oldest| oldest.created_at < span.start);
        found.extend(page.into_iter().filter(passes).filter(|_| skipped.next().is_none()));
        (beyond, limit) = (more.cursor, limit.saturating_mul(4));
        if found.len() >= size || is_past || beyond.is_none() {
            found.truncate(size);
            return Ok(found);
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Messages {
    id: ConversationId,
    page: Option<Whole>,
    #[serde(default)]
    page_size: Limit<50, 200>,
    roles: Option<List<Choice<ChatRole>>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct KeptMessage {
    conversation_id: ConversationId,
    #[serde(flatten)]
    message: ChatMessage,
}

async fn messages(ctx: Ctx, who: Caller, input: Messages) -> Result<Vec<KeptMessage>> {
    let session = Session::of(&who, Conversation::find(&ctx, &who, input.id).await?.data.session_id);
    let (_, extent) = Extent::load(&ctx.store, who.workspace.id, &session).await?;
    let is_wanted =
        |role: &ChatRole| input.roles.as_ref().is_none_or(|roles| roles.0.iter().any(|wanted| wanted.0 == *role));
    let (size, per_exchange) =
        (input.page_size.get(), [ChatRole::User, ChatRole::Assistant].into_iter().filter(is_wanted).count());
    let start = extent.conversations.iter().find(|(id, _)| *id == input.id).map(|(_, after)| *after);
    let Some(start) = start.filter(|_| per_exchange > 0) else { return Ok(Vec::new()) };

    let offset = offset(input.page, size);
    let (after, within) = (start.saturating_add((offset / per_exchange) as u64), offset % per_exchange);
    let count = (within + size).div_ceil(per_exchange).min(extent.last.saturating_sub(after) as usize);
    let (entries, _) = history::exchanges(who.workspace.id, &session)
        .forward(&ctx.store, after.min(extent.last), count)
        .await?
        .split();
    if entries.len() < count {
        return Err(Error::invalid_field("pageSize", "these messages are too long for one page; ask for fewer"));
    }
    let all = entries.into_iter().flat_map(|entry| pair(&session, entry)).filter(|message| is_wanted(&message.role));
    Ok(all.skip(within).take(size).map(|message| KeptMessage { conversation_id: input.id, message }).collect())
}
