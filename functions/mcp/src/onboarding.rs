//! The welcome: a person's answers, and how far the workspace's set-up has got.

use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, DocId, WorkspaceId},
    input::{self, Line, Patch, Text},
    operation::{Call, Change, Operation},
    principal::{Caller, Principal},
    store::{Key, Row, Write, to_json},
    time::Time,
};

const BRIEF_TITLE: &str = "Our first idea";
const MAX_ANSWER_BYTES: usize = 32 * 1024;
/// How many rooms are looked through for a repository.
const ROOMS: usize = 10;

pub fn operations() -> Vec<Operation> {
    let all = [
        Operation::read(
            "get_onboarding",
            "The caller's answers to the welcome, and the workspace's set-up so far.",
            get,
        ),
        Operation::write(
            "save_onboarding",
            "Save some answers to the welcome. The others stay, and nothing is set up by it.",
            save,
        )
        .trace("onboarding", &[]),
        Operation::write("finish_onboarding", "Finish the welcome. A described project becomes a doc, once.", finish)
            .trace("onboarding", &["docId"]),
    ];
    all.map(|operation| operation.action().not_for_guests()).into()
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Onboarding {
    answers: Map<String, Value>,
    finished_at: Option<Time>,
    /// "Our first idea".
    doc_id: Option<DocId>,
}

fn key(who: &Principal) -> Key<Onboarding> {
    Key::alone(format!("onboarding#{}#{}", who.workspace.id, who.member.tenure))
}

async fn load(ctx: &Ctx, who: &Principal, named: Option<WorkspaceId>) -> Result<(Option<Row<Onboarding>>, Onboarding)> {
    if named.is_some_and(|named| named != who.workspace.id) {
        return Err(Error::not_found("Workspace"));
    }
    let found = ctx.store.get(key(who)).await?;
    let onboarding = found.as_deref().cloned().unwrap_or_default();
    Ok((found, onboarding))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AWorkspace {
    /// The caller's own, which is also the default.
    workspace_id: Option<WorkspaceId>,
}

/// Which goals of the set-up are met.
#[derive(Serialize, JsonSchema)]
struct SetupProgress {
    invite: bool,
    agent: bool,
    repo: bool,
    connections: bool,
    skills: bool,
    first_contribution: bool,
}

#[derive(Serialize, JsonSchema)]
struct Welcome {
    #[serde(flatten)]
    onboarding: Onboarding,
    progress: SetupProgress,
}

async fn get(ctx: Ctx, who: Caller, input: AWorkspace) -> Result<Welcome> {
    let (_, onboarding) = load(&ctx, &who, input.workspace_id).await?;
    Ok(Welcome { onboarding, progress: progress(&ctx, &who).await? })
}

/// Read through the operations, so that it tells the caller nothing that they could not look up.
async fn progress(ctx: &Ctx, who: &Principal) -> Result<SetupProgress> {
    let list = async |name: &str, input: Value, field: &str| {
        let operation = crate::operation(name).ok_or_else(|| Error::not_found("Command"))?;
        let call = Call { proof: Some(who.proof.clone()), input: input::read(&input)?, ..Call::default() };
        let output: Value = operation.call(ctx, call).await?.data().parse().map_err(Error::internal)?;
        Ok::<_, Error>(output[field].as_array().cloned().unwrap_or_default())
    };
    let (members, rooms, connections, skills, posts) = futures::try_join!(
        list("list_members", json!({"limit": 100}), "members"),
        list("list_channels", json!({"limit": ROOMS}), "channels"),
        list("list_connections", json!({}), "connections"),
        list("list_skills", json!({"limit": 1}), "data"),
        list("search_messages", json!({"q": "from:me", "limit": 1}), "messages"),
    )?;
    let links =
        try_join_all(rooms.iter().map(|room| list("get_links", json!({"channelId": room["id"]}), "links"))).await?;
    let has_several = |kind: &str| members.iter().filter(|member| member["kind"] == kind).count() > 1;
    let is_from_the_gallery =
        |member: &Value| trama_auth::TEMPLATES.iter().any(|template| member["name"] == template.name);
    Ok(SetupProgress {
        invite: has_several("person"),
        agent: has_several("agent"),
        repo: links.iter().any(|links| !links.is_empty()),
        connections: !connections.is_empty(),
        skills: !skills.is_empty() || members.iter().any(is_from_the_gallery),
        first_contribution: !posts.is_empty(),
    })
}

/// Null clears an answer. Any others are kept as they are given.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "it only checks the answers, which are stored as they come")]
struct Answers {
    /// What the team is working on, in free text.
    #[serde(default)]
    intent: Patch<Text<10_000>>,
    agent_tools: Option<Vec<Line<100>>>,
    connection_interests: Option<Vec<Line<100>>>,
    /// Slugs of `list_agent_templates`.
    skill_interests: Option<Vec<Line<100>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Save {
    workspace_id: Option<WorkspaceId>,
    #[schemars(with = "Answers")]
    answers: Map<String, Value>,
}

async fn save(ctx: Ctx, who: Caller, input: Save) -> Result<Change<Onboarding>> {
    input::read::<Answers>(&input.answers.clone().into())?;
    let (found, mut onboarding) = load(&ctx, &who, input.workspace_id).await?;
    onboarding.answers.extend(input.answers);
    onboarding
        .answers
        .retain(|_, answer| !answer.is_null() && answer.as_str().is_none_or(|text| !text.trim().is_empty()));
    if to_json(&onboarding.answers).len() > MAX_ANSWER_BYTES {
        return Err(Error::invalid_field("answers", "must take at most 32 KB in all"));
    }
    Ok(Change { commit: Commit::of([Write::save(key(&who), found.as_ref(), &onboarding)]), output: onboarding })
}

async fn finish(ctx: Ctx, who: Caller, input: AWorkspace) -> Result<Change<Onboarding>> {
    let ((found, mut onboarding), mut commit) = (load(&ctx, &who, input.workspace_id).await?, Commit::default());
    onboarding.finished_at.get_or_insert(ctx.now());
    if let (None, Some(Value::String(intent))) = (onboarding.doc_id, onboarding.answers.get("intent")) {
        let id = *onboarding.doc_id.insert(DocId(ids::random()));
        commit = trama_tasks::docs::begin(&ctx, &who, id, BRIEF_TITLE, intent.clone()).await?;
    }
    commit.write(Write::save(key(&who), found.as_ref(), &onboarding));
    Ok(Change { commit, output: onboarding })
}
