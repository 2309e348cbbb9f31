//! New accounts: by invitation, or by anyone where the operator has opened registration.

use schemars::JsonSchema;
use serde::Deserialize;
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, MemberId, WorkspaceId},
    input::Line,
    operation::{Anyone, Change, Method, Operation, Route},
    records::workspace::{Role, Workspace},
    store::Write,
};

use crate::{
    accounts::{Account, Email, Username, already_taken},
    invitations,
    logins::{SignedIn, sign_in},
    passwords::NewPassword,
    workspaces,
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write(
            "register",
            "Create an account, and sign in. It joins the workspace that invited it, or else gets its own.",
            register,
        )
        .route(Route::runtime(Method::Post, "/api/v1/auth/register").status(201)),
    ]
}

#[derive(Clone)]
pub struct Applicant {
    pub email: Email,
    pub username: Username,
    pub password: NewPassword,
    pub display_name: Option<Line<50>>,
}

impl Applicant {
    /// Their account, and the writes that reserve its names.
    pub async fn into_account(
        self,
        ctx: &Ctx,
        id: MemberId,
        first_workspace: WorkspaceId,
    ) -> Result<(Account, Vec<Write>)> {
        let (username, now) = (self.username.0, ctx.now());
        let mut account = Account {
            id,
            email: self.email.0,
            display_name: self.display_name.map_or_else(|| username.clone(), Into::into),
            username,
            password_hash: None,
            first_workspace,
            created_at: now,
            updated_at: now,
        };
        let claims = account.claim_names(&ctx.store).await?;
        account.password_hash = Some(self.password.hash().await?);
        Ok((account, claims.into()))
    }

    pub async fn check_handle(&self, ctx: &Ctx, workspace: WorkspaceId) -> Result<()> {
        let is_free = workspaces::is_free(&ctx.store, workspace, &self.username.0.to_lowercase()).await?;
        if is_free { Ok(()) } else { Err(already_taken("username")) }
    }

    /// A new account, as the owner of a new workspace.
    pub async fn found(self, ctx: &Ctx, name: Option<String>) -> Result<(Account, Vec<Write>)> {
        let id = WorkspaceId(ids::random());
        self.check_handle(ctx, id).await?;
        let (account, mut writes) = self.into_account(ctx, MemberId(ids::random()), id).await?;
        let name = name.unwrap_or_else(|| format!("{}'s workspace", account.display_name));
        writes.push(Write::create(Account::key(account.id), &account));
        writes.extend(workspaces::found(&Workspace { id, name }, &account.as_member(Role::Owner)));
        Ok((account, writes))
    }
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
}

async fn register(ctx: Ctx, _: Anyone, input: Register) -> Result<Change<SignedIn>> {
    let Register { email, username, password, display_name, invite_token } = input;
    let applicant = Applicant { email, username, password, display_name };
    let Some(token) = invite_token else {
        if !ctx.settings.open_registration {
            return Err(
                Error::forbidden("Registration is by invitation; send its inviteToken").code("REGISTRATION_DISABLED")
            );
        }
        let (account, writes) = applicant.found(&ctx, None).await?;
        return sign_in(&ctx, account, Role::Owner, Commit::of(writes));
    };
    let invitation = invitations::redeem(&ctx, token.trim(), &applicant.email).await?;
    applicant.check_handle(&ctx, invitation.workspace).await?;
    let (account, mut writes) = applicant.into_account(&ctx, MemberId(ids::random()), invitation.workspace).await?;
    writes.extend([Write::create(Account::key(account.id), &account), Write::delete(&invitation)]);
    writes.extend(workspaces::admit(invitation.workspace, &account.as_member(invitation.role)));
    sign_in(&ctx, account, invitation.role, Commit::of(writes))
}
