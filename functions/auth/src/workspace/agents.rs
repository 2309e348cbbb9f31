//! Agents as members. Trama runs a hosted one; an external one connects with a token of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, Keyring, MemberId, Tenure},
    input::{Line, Patch},
    operation::{Change, Done, Operation},
    principal::{Caller, Principal},
    records::{
        budgets::{Account, BudgetView},
        workspace::{AgentProfile, Handle, Harness, Member, MemberKind, Role},
    },
    schema,
    store::{Row, Write},
};

use super::{
    admit_agent, check_free, dismiss,
    equipment::{Equipment, Equipped, Vet},
    replace, templates,
};

const MANAGER: &str = "The caller owns the agent, or is an admin with the admin scope.";

pub fn operations(vet: Vet) -> Vec<Operation> {
    let managed = |operation: Operation| {
        operation
            .action()
            .not_for_guests()
            .provided(MANAGER)
            .audit("agent", &["agentId", "ownerId", "tools", "monthlyCredits"])
    };
    vec![
        Operation::write("create_agent", "Add an agent, which the caller then owns.", move |ctx, who, input| {
            create(ctx, who, input, vet)
        })
        .shown_once(&["dispatchSecret"])
        .action()
        .not_for_guests()
        .audit("agent", &["agentId", "kind"]),
        Operation::read("get_agent", "An agent's settings, for its owner or an admin.", get)
            .action()
            .not_for_guests()
            .provided(MANAGER),
        managed(Operation::write(
            "update_agent",
            "Change an agent, as its owner or an admin.",
            move |ctx, who, input| update(ctx, who, input, vet),
        ))
        .shown_once(&["dispatchSecret"]),
        templates::operation(),
        managed(Operation::write(
            "archive_agent",
            "Take an agent out of every room, and suspend its tokens.",
            |ctx, who, agent| set_archived(ctx, who, agent, true),
        )),
        managed(Operation::write(
            "restore_agent",
            "Bring an archived agent back, with its rooms and tokens.",
            |ctx, who, agent| set_archived(ctx, who, agent, false),
        )),
        managed(Operation::write(
            "cleanup_agent",
            "Delete an archived agent for good, and free its handle. Its messages stay.",
            clean_up,
        ))
        .destructive()
        .confirm("delete agent permanently"),
    ]
}

pub fn new_agent(name: String, handle: String, owner: &Member) -> Member {
    Member {
        owner: Some(owner.as_owner()),
        ..Member::new(MemberId(ids::random()), MemberKind::Agent, name, handle, Role::Member)
    }
}

/// A guest is shown no agent here, since they see only those in their rooms.
pub async fn find(ctx: &Ctx, who: &Principal, id: MemberId) -> Result<Row<Member>> {
    let found = ctx.store.get(Member::key(who.workspace.id, id)).await?;
    found
        .filter(|member| member.kind == MemberKind::Agent && who.member.role > Role::Guest)
        .ok_or_else(|| Error::not_found("Agent"))
}

async fn managed(ctx: &Ctx, who: &Principal, id: MemberId) -> Result<Row<Member>> {
    let agent = find(ctx, who, id).await?;
    who.require_admin_unless(agent.is_owned_by(&who.member), "the agent's owner").map(|()| agent)
}

/// The agent, if the caller may manage it, or without one the caller.
pub async fn self_or_managed(ctx: &Ctx, who: &Principal, agent: Option<MemberId>) -> Result<Member> {
    match agent {
        Some(id) => Ok(managed(ctx, who, id).await?.data),
        None => Ok(who.member.clone()),
    }
}

/// An emoji, or the address of a picture. Trama never fetches it.
#[derive(Deserialize)]
#[serde(try_from = "Line<500>")]
struct Avatar(String);
schema!(for Avatar: {"type": "string", "maxLength": 500, "description": "An emoji, or an https:// URL."});

impl TryFrom<Line<500>> for Avatar {
    type Error = &'static str;

    fn try_from(text: Line<500>) -> Result<Self, Self::Error> {
        let is_url = text.starts_with("https://") && !text.contains([' ', '"', '<', '>']);
        let is_glyph = text.chars().count() <= 10 && !text.contains(|c: char| c.is_ascii() || c.is_alphabetic());
        (is_url || is_glyph).then(|| Self(text.into())).ok_or("must be an emoji, or an https:// URL")
    }
}

impl From<Avatar> for String {
    fn from(avatar: Avatar) -> String {
        avatar.0
    }
}

type Name = Line<{ Handle::MAX_LENGTH }>;

pub fn handle_for(name: &str) -> Result<String> {
    let words: Vec<_> =
        name.split(|c| !Handle::is_letter(c)).filter(|word| !word.is_empty()).map(Handle::fold).collect();
    let unmentionable =
        || Error::invalid_field("name", "needs a word in an alphabet such as Latin, to be mentioned by");
    (!words.is_empty()).then(|| words.join("-")).ok_or_else(unmentionable)
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum AgentKind {
    Hosted,
    External,
    /// An external agent with a `url`.
    Remote,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AgentView {
    agent_id: MemberId,
    name: String,
    handle: String,
    kind: AgentKind,
    owner_id: Option<MemberId>,
    avatar: Option<String>,
    archived: bool,
    instructions: Option<String>,
    model: Option<String>,
    harness: Option<Harness>,
    /// Null for the usual ones.
    tools: Option<Vec<String>>,
    skills: Vec<String>,
    budget: BudgetView,
    /// Signs what is sent to a remote agent. It is shown once, when its `url` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    dispatch_secret: Option<String>,
}

fn view(agent: Member, profile: AgentProfile, budget: BudgetView, dispatch_secret: Option<String>) -> AgentView {
    AgentView {
        agent_id: agent.id,
        owner_id: agent.owner_id(),
        kind: match agent {
            Member { hosted: true, .. } => AgentKind::Hosted,
            Member { is_remote: true, .. } => AgentKind::Remote,
            _ => AgentKind::External,
        },
        name: agent.name,
        handle: agent.handle,
        avatar: agent.avatar,
        archived: agent.is_archived,
        instructions: profile.instructions,
        model: profile.model.map(|model| model.to_string()),
        harness: profile.harness,
        tools: profile.tools,
        skills: profile.skills,
        budget,
        dispatch_secret,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    /// Its handle is this in lower case, with hyphens between the words.
    name: Name,
    kind: AgentKind,
    avatar: Option<Avatar>,
    /// The slug of one of `list_agent_templates`, for a hosted agent to begin as.
    template: Option<Line<50>>,
    #[serde(flatten)]
    equipment: Equipment,
}

async fn create(ctx: Ctx, who: Caller, input: Create, vet: Vet) -> Result<Change<AgentView>> {
    let handle = handle_for(&input.name)?;
    check_free(&ctx.store, who.workspace.id, &handle).await?;
    let (hosted, avatar) = (input.kind == AgentKind::Hosted, input.avatar.map(Into::into));
    let mut agent = Member { hosted, avatar, ..new_agent(input.name.into(), handle, &who.member) };
    let mut profile = input.template.map(|slug| templates::profile(&slug)).transpose()?.unwrap_or_default();
    let Equipped { budget, dispatch_secret, mut commit } =
        input.equipment.apply(&ctx, &who, &mut agent, &mut profile, vet).await?;
    if input.kind == AgentKind::Remote && !agent.is_remote {
        return Err(Error::invalid_field("url", "is required for a remote agent"));
    }
    commit.write_all(admit_agent(who.workspace.id, &agent, &profile));
    Ok(Change { commit, output: view(agent, profile, budget, dispatch_secret) })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AnAgent {
    agent_id: MemberId,
}

async fn profile(ctx: &Ctx, who: &Principal, agent: &Member) -> Result<Row<AgentProfile>> {
    ctx.store.get(AgentProfile::key(who.workspace.id, agent.id)).await?.ok_or_else(|| Error::not_found("Agent"))
}

async fn get(ctx: Ctx, who: Caller, input: AnAgent) -> Result<AgentView> {
    let agent = managed(&ctx, &who, input.agent_id).await?.data;
    let profile = profile(&ctx, &who, &agent).await?.data;
    let budget = BudgetView::load(&ctx, who.workspace.id, Account::Agent(agent.id)).await?;
    Ok(view(agent, profile, budget, None))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Update {
    agent_id: MemberId,
    /// Its handle changes with it.
    name: Option<Name>,
    #[serde(default)]
    avatar: Patch<Avatar>,
    #[serde(flatten)]
    equipment: Equipment,
    /// An external agent that changes hands loses its tokens and its URL, and leaves its private rooms.
    owner_id: Option<MemberId>,
}

async fn update(ctx: Ctx, who: Caller, input: Update, vet: Vet) -> Result<Change<AgentView>> {
    let (workspace, row) = (who.workspace.id, managed(&ctx, &who, input.agent_id).await?);
    let profile_row = profile(&ctx, &who, &row).await?;
    let (mut agent, mut profile) = (row.data.clone(), profile_row.data.clone());
    if let Some(name) = input.name {
        (agent.handle, agent.name) = (handle_for(&name)?, name.into());
    }
    if let Some(id) = input.owner_id {
        let owner = Member::find(&ctx.store, workspace, id)
            .await?
            .filter(|owner| owner.kind == MemberKind::Person && owner.role > Role::Guest && !owner.is_archived);
        let owner =
            owner.ok_or_else(|| Error::invalid_field("ownerId", "must be a person in this workspace, and no guest"))?;
        if !agent.hosted && !agent.is_owned_by(&owner) {
            (agent.tenure, agent.keyring) = (Tenure(ids::random()), Keyring(ids::random()));
            (agent.is_remote, profile.endpoint) = (false, None);
        }
        agent.owner = Some(owner.as_owner());
    }
    input.avatar.apply(&mut agent.avatar);
    let Equipped { budget, dispatch_secret, mut commit } =
        input.equipment.apply(&ctx, &who, &mut agent, &mut profile, vet).await?;
    commit.write_all(replace(&ctx.store, workspace, &row, &agent).await?);
    commit.write(Write::replace(&profile_row, &profile));
    Ok(Change { output: view(agent, profile, budget, dispatch_secret), commit })
}

async fn set_archived(ctx: Ctx, who: Caller, input: AnAgent, is_archived: bool) -> Result<Change<Done>> {
    let agent = managed(&ctx, &who, input.agent_id).await?;
    Ok(Change::done(Commit::of([Write::replace(&agent, &Member { is_archived, ..agent.data.clone() })])))
}

async fn clean_up(ctx: Ctx, who: Caller, input: AnAgent) -> Result<Change<Done>> {
    let agent = managed(&ctx, &who, input.agent_id).await?;
    if !agent.is_archived {
        return Err(Error::conflict("Archive the agent first"));
    }
    Ok(Change::done(Commit::of(dismiss(who.workspace.id, &agent))))
}
