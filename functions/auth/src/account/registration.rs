//! New accounts: by invitation, or by anyone where the operator has opened registration.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, MemberId, WorkspaceId},
    input::Line,
    operation::{Anyone, Change, Method, Operation, Route},
    records::{
        funds::{Funds, Payer},
        workspace::{Role, Workspace},
    },
    store::Write,
    throttle::Throttle,
    time::Time,
};

use super::{
    Account, Email, Username, already_taken,
    hashing::NewPassword,
    letters::{self, Purpose},
    logins::{self, SignedIn, sign_in},
};
use crate::{
    hosting::acceptance,
    workspace::{self, imported, invitations},
};

/// For the whole deployment: each new account is sent an e-mail, and may use the operator's model.
const UNINVITED: Throttle = Throttle { what: "new accounts", limit: 100, window: Duration::from_secs(3600) };

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write(
            "register",
            "Create an account, and sign in. It joins the workspace that invited it, or else gets its own.",
            register,
        )
        .route(Route::runtime(Method::Post, "/api/v1/auth/register").status(201))
        .shown_once(logins::SECRETS),
    ]
}

pub struct Applicant {
    pub email: Email,
    pub username: Username,
    pub password: NewPassword,
    pub display_name: Option<Line<50>>,
}

impl Applicant {
    /// Their account, and the writes that reserve its names.
    pub async fn into_account(self, ctx: &Ctx, id: MemberId) -> Result<(Account, Vec<Write>)> {
        if workspace::is_reserved(&self.username.0.to_lowercase()) {
            return Err(already_taken("username"));
        }
        let mut account = Account::new(id, self.email.0, self.username.0, ctx.now());
        account.display_name = self.display_name.map_or(account.display_name, Into::into);
        let claims = account.claim_names(&ctx.store).await?;
        account.password_hash = Some(self.password.hash().await?);
        Ok((account, claims))
    }
}

/// A new account's own workspace.
pub fn first_workspace(account: &Account, name: Option<String>) -> Workspace {
    Workspace::new(name.unwrap_or_else(|| format!("{}'s workspace", account.display_name)), account.id)
}

/// The same for someone from outside the operator's team, with the writes that make it.
pub fn outsiders_workspace(account: &Account, now: Time) -> (WorkspaceId, Vec<Write>) {
    let workspace = first_workspace(account, None);
    let mut writes = workspace::found(&workspace, &account.as_member(Role::Owner), now);
    writes.push(Funds::begin(workspace.id, Payer::Outsider(account.id)));
    (workspace.id, writes)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Register {
    email: Email,
    username: Username,
    password: NewPassword,
    display_name: Option<Line<50>>,
    /// From `create_invitation`. It works while registration is closed.
    invite_token: Option<String>,
    /// From a founder's invitation. It too works while registration is closed, for the invited address.
    gift_token: Option<String>,
}

async fn register(ctx: Ctx, _: Anyone, input: Register) -> Result<Change<SignedIn>> {
    let Register { email, username, password, display_name, invite_token, gift_token } = input;
    let gift = match gift_token {
        Some(token) => Some(acceptance::open(&ctx, &token, &email.0).await?),
        None => None,
    };
    let invitation = match invite_token {
        Some(token) => Some(invitations::redeem(&ctx, &token, &email.0).await?),
        None if gift.is_some() => None,
        None if ctx.settings.open_registration => UNINVITED.count(&ctx, "").await.map(|()| None)?,
        None => {
            return Err(
                Error::forbidden("Registration is by invitation; send its inviteToken").code("REGISTRATION_DISABLED")
            );
        }
    };
    let imported = match &invitation {
        Some(invitation) => imported::awaiting(&ctx.store, invitation.workspace, &email.0).await?,
        None => None,
    };
    let id = imported.unwrap_or_else(|| MemberId(ids::random()));
    let (account, mut writes) = Applicant { email, username, password, display_name }.into_account(&ctx, id).await?;
    writes.extend(gift.into_iter().chain([Write::create(Account::key(account.id), &account)]));
    let home = match invitation {
        Some(invitation) => {
            writes.extend(invitations::accept(&ctx, &invitation, &account).await?);
            (invitation.workspace, invitation.role)
        }
        None => {
            let (workspace, founding) = outsiders_workspace(&account, ctx.now());
            writes.extend(founding);
            (workspace, Role::Owner)
        }
    };
    let mut commit = Commit::of(writes);
    letters::add(&ctx, &mut commit, Purpose::Verify, &account.email).await?;
    sign_in(&ctx, account, home, commit)
}
