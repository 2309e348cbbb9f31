//! Connections: a person's own tokens, and those that they mint for their agents.

use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, CredentialId, MemberId, RoomId, WorkspaceId},
    input::Line,
    limits::Use,
    operation::{Change, Done, Operation},
    principal::{Bearer, Caller},
    records::{
        credentials::{AGENT_PREFIX, Credential, Grant, PERSONAL_PREFIX, Scope},
        rooms::EnteredRoom,
        workspace::Member,
    },
    store::Write,
    time::Time,
};

use super::{Order, with_use};
use crate::workspace::agents;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write("create_connection", "Make a personal token. It is shown once.", create)
            .action()
            .audit("connection", &["connectionId", "scopes"])
            .shown_once(&["token"]),
        Operation::write(
            "create_agent_token",
            "Make a token for an external agent that the caller owns. It is shown once.",
            create_for_agent,
        )
        .action()
        .not_for_guests()
        .provided("The caller owns the agent.")
        .audit("connection", &["connectionId", "agentId", "channelId"])
        .shown_once(&["token"]),
        Operation::read("list_connections", "The caller's tokens or their agent's, with each one's latest use.", list)
            .action(),
        Operation::write("revoke_connection", "End one of the caller's tokens, or of their agent's.", revoke)
            .action()
            .audit("connection", &["connectionId", "agentId"]),
    ]
}

pub fn personal(workspace: WorkspaceId, holder: &Member, name: String, scope: Scope) -> Order<'_> {
    Order {
        workspace,
        holder,
        id: CredentialId(ids::random()),
        name,
        prefix: PERSONAL_PREFIX,
        grant: Grant::Personal { scope },
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Created {
    connection_id: CredentialId,
    token: String,
    scopes: Vec<Scope>,
}

async fn fulfil(ctx: &Ctx, who: &Bearer, order: Order<'_>) -> Result<Change<Created>> {
    let (connection_id, scopes) = (order.id, order.grant.scope().included());
    let (token, write) = order.mint(ctx, Some(who)).await?;
    Ok(Change {
        output: Created { connection_id, token: token.expose_secret().into(), scopes },
        commit: Commit::of([write]),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    name: Line<80>,
    /// Write includes read, and admin includes both.
    #[schemars(length(min = 1))]
    scopes: Vec<Scope>,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<Created>> {
    let scope =
        input.scopes.into_iter().max().ok_or_else(|| Error::invalid_field("scopes", "must name at least one scope"))?;
    if scope > who.scope() {
        return Err(Error::forbidden("A new token cannot have a wider scope than the one that makes it"));
    }
    fulfil(&ctx, &who, personal(who.workspace.id, &who.member, input.name.into(), scope)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct CreateForAgent {
    agent_id: MemberId,
    /// The token then reaches this room and nothing else.
    channel_id: Option<RoomId>,
    name: Option<Line<80>>,
}

async fn create_for_agent(ctx: Ctx, who: Caller, input: CreateForAgent) -> Result<Change<Created>> {
    let (workspace, agent) = (who.workspace.id, agents::find(&ctx, &who, input.agent_id).await?);
    // Not even an admin: its token would open the private rooms that others have added it to.
    if !agent.is_owned_by(&who.member) {
        return Err(Error::forbidden("Only an agent's owner can make its tokens"));
    }
    if agent.hosted || agent.is_archived {
        return Err(Error::conflict("Tokens are for external and remote agents that are not archived"));
    }
    if let Some(room) = input.channel_id {
        who.require_room(&ctx, room).await?;
        EnteredRoom::load(&ctx.store, workspace, &agent, room)
            .await?
            .ok_or_else(|| Error::conflict("Add the agent to that room first"))?;
    }
    let grant = Grant::Agent {
        room: input.channel_id,
        minter: who.member.id,
        minter_keyring: who.member.keyring,
        is_minted_with_admin_scope: who.scope() == Scope::Admin,
    };
    let name = input.name.map_or_else(|| agent.name.clone(), Into::into);
    fulfil(
        &ctx,
        &who,
        Order { workspace, holder: &agent, id: CredentialId(ids::random()), name, prefix: AGENT_PREFIX, grant },
    )
    .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct List {
    /// An agent that the caller owns, or any agent for an admin.
    agent_id: Option<MemberId>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ConnectionView {
    connection_id: CredentialId,
    name: String,
    /// Whether it was granted to an OAuth client.
    connector: bool,
    scopes: Vec<Scope>,
    /// The room that it is bound to.
    channel_id: Option<RoomId>,
    created_at: Time,
    /// The token that made it, unless a sign-in did. Revoking that one leaves this one working.
    created_by: Option<CredentialId>,
    /// To the minute.
    last_used_at: Option<Time>,
    /// What it then gave as `x-hilos-client`. Only its holder or its agent's owner is shown this.
    last_client: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Connections {
    connections: Vec<ConnectionView>,
}

async fn list(ctx: Ctx, who: Caller, input: List) -> Result<Connections> {
    let holder = agents::self_or_managed(&ctx, &who, input.agent_id).await?;
    let is_own = holder.id == who.member.id || holder.is_owned_by(&who.member);
    let owner = match holder.owner_id() {
        Some(id) => Member::find(&ctx.store, who.workspace.id, id).await?,
        None => None,
    };
    let view = |(Credential { id, name, created_at, made_by, grant, .. }, used): (Credential, Option<Use>)| {
        let channel_id = match grant {
            Grant::Personal { .. } | Grant::Connector(_) => None,
            Grant::Agent { room, minter_keyring, .. }
                if owner.as_ref().is_some_and(|owner| owner.keyring == minter_keyring) =>
            {
                room.filter(|_| is_own)
            }
            Grant::Agent { .. } | Grant::ApiKey { .. } => return None,
        };
        let (last_used_at, last_client) =
            (used.as_ref().map(|used| used.at), used.and_then(|used| used.client).filter(|_| is_own));
        Some(ConnectionView {
            connection_id: id,
            name,
            connector: matches!(grant, Grant::Connector(_)),
            scopes: grant.scope().included(),
            channel_id,
            created_at,
            created_by: made_by,
            last_used_at,
            last_client,
        })
    };
    Ok(Connections {
        connections: with_use(&ctx.store, who.workspace.id, &holder).await?.into_iter().filter_map(view).collect(),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Revoke {
    connection_id: CredentialId,
    /// The agent that holds it, unless the caller does.
    agent_id: Option<MemberId>,
}

async fn revoke(ctx: Ctx, who: Caller, input: Revoke) -> Result<Change<Done>> {
    let holder = agents::self_or_managed(&ctx, &who, input.agent_id).await?;
    let found = ctx.store.get(Credential::of(who.workspace.id, holder.id).key(input.connection_id)).await?;
    let connection = found.ok_or_else(|| Error::not_found("Connection"))?;
    if connection.grant.scope() > who.scope() {
        return Err(Error::forbidden("A token cannot revoke one with a wider scope"));
    }
    Ok(Change::done(Commit::of([Write::delete(&connection)])))
}
