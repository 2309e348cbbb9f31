//! Invitations: each admits one person, once, within a week.

use std::time::Duration;

use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, Uuid, WorkspaceId},
    operation::{Change, Operation},
    principal::Caller,
    records::workspace::Role,
    secrets::{self, Fingerprint},
    store::{Key, Partition, Row, Write},
    time::Time,
};

use crate::accounts::Email;

const TOKEN_PREFIX: &str = "inv_";
const LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write(
            "create_invitation",
            "Make a link that lets one person join this workspace within seven days.",
            create,
        )
        .action()
        .for_admins()
        .audit(&["invitationId", "role"])
        .shown_once(&["token", "url"]),
    ]
}

#[derive(Serialize, Deserialize)]
pub struct Invitation {
    pub workspace: WorkspaceId,
    pub role: Role,
    email: Option<String>,
    token: Fingerprint,
    expires_at: Time,
}

impl Invitation {
    fn key(workspace: WorkspaceId, id: Uuid) -> Key<Invitation> {
        Partition::new(format!("invitations#{workspace}")).key(id)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    role: Role,
    /// Only this address may accept it.
    email: Option<Email>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Created {
    invitation_id: Uuid,
    token: String,
    url: String,
    expires_at: Time,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<Created>> {
    if input.role > who.member.role {
        return Err(Error::forbidden("Only an owner can invite an owner"));
    }
    let (workspace, invitation_id, expires_at) = (who.workspace.id, ids::random(), ctx.now() + LIFE);
    let token = secrets::mint(TOKEN_PREFIX, &[workspace.0, invitation_id]).expose_secret().to_owned();
    let email = input.email.map(|email| email.0);
    let invitation = Invitation { workspace, role: input.role, email, token: Fingerprint::of(&token), expires_at };
    let write = Write::create(Invitation::key(workspace, invitation_id), &invitation).expiring(expires_at);
    // In the fragment, which browsers keep out of requests and so out of access logs.
    let url = format!("{}/join#invite={token}", ctx.settings.public_url);
    Ok(Change { output: Created { invitation_id, token, url, expires_at }, commit: Commit::of([write]) })
}

/// The invitation that `token` stands for, if this address may use it. The caller deletes it.
pub async fn redeem(ctx: &Ctx, token: &str, email: &Email) -> Result<Row<Invitation>> {
    let refuse = |why| Error::forbidden(why).code("REGISTRATION_DISABLED");
    let found = match secrets::spelled_ids(TOKEN_PREFIX, token) {
        Some([workspace, id]) => ctx.store.get(Invitation::key(WorkspaceId(workspace), id)).await?,
        None => None,
    };
    let invitation = found
        .filter(|invitation| invitation.token == Fingerprint::of(&token) && ctx.now() < invitation.expires_at)
        .ok_or_else(|| refuse("The invitation is wrong, used or expired; ask for a new one"))?;
    if invitation.email.as_ref().is_some_and(|invited| *invited != email.0) {
        return Err(refuse("The invitation is for another e-mail address"));
    }
    Ok(invitation)
}
