//! The deployment's first owner. Only the operator can make one: by environment, or with the set-up token.

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, MemberId, WorkspaceId},
    input::Line,
    operation::{Anyone, Change, Method, Operation, Route},
    records::{
        credentials::Scope,
        format,
        workspace::{Handle, Member, Role, Workspace},
    },
    secrets::Fingerprint,
    settings::Variables,
    store::{Key, Row, Write},
};

use crate::{
    accounts::{Account, Email, Username},
    connections,
    logins::{SignedIn, sign_in},
    passwords::NewPassword,
    registration::Applicant,
    workspaces,
};

const STAND_IN_USERNAME: &str = "owner";

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write(
            "set_up",
            "Become the deployment's first owner, with the operator's set-up token. It works once.",
            set_up,
        )
        .route(Route::runtime(Method::Post, "/api/v1/auth/setup").status(201)),
    ]
}

#[derive(Serialize, Deserialize)]
struct Founder {
    account: MemberId,
    workspace: WorkspaceId,
    /// Until then the account is a stand-in, reachable only by its first personal token.
    is_set_up: bool,
}

impl Founder {
    fn key() -> Key<Founder> {
        Key::alone("founder".into())
    }

    fn of(account: &Account, is_set_up: bool) -> Self {
        Self { account: account.id, workspace: account.first_workspace, is_set_up }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SetUp {
    token: String,
    email: Email,
    username: Username,
    password: NewPassword,
    display_name: Option<Line<50>>,
    /// The workspace's name.
    workspace: Option<Line<80>>,
}

async fn set_up(ctx: Ctx, _: Anyone, input: SetUp) -> Result<Change<SignedIn>> {
    let SetUp { token, email, username, password, display_name, workspace } = input;
    // Fingerprints are compared so that timing says nothing about the token.
    let expected = ctx.settings.setup_token.as_ref().map(|token| Fingerprint::of(&token.expose_secret()));
    if expected != Some(Fingerprint::of(&token.trim())) {
        return Err(Error::forbidden("The set-up token is wrong"));
    }
    format::ensure(&ctx.store).await?;
    let founder = ctx.store.get(Founder::key()).await?;
    if founder.as_ref().is_some_and(|founder| founder.is_set_up) {
        return Err(Error::conflict("This deployment is already set up; sign in instead").code("USER_EXISTS"));
    }
    let applicant = Applicant { email, username, password, display_name };
    let (account, writes) = install(&ctx, founder, applicant, workspace.map(Into::into)).await?;
    sign_in(&ctx, account, Role::Owner, Commit::of(writes))
}

async fn install(
    ctx: &Ctx,
    stand_in: Option<Row<Founder>>,
    applicant: Applicant,
    name: Option<String>,
) -> Result<(Account, Vec<Write>)> {
    let (account, mut writes) = match &stand_in {
        Some(stand_in) => take_over(ctx, stand_in, applicant, name).await?,
        None => applicant.found(ctx, name).await?,
    };
    writes.push(Write::save(Founder::key(), stand_in.as_ref(), &Founder::of(&account, true)));
    Ok((account, writes))
}

/// Gives the stand-in a name and a password. Its ids stay, and so does all that it has done.
async fn take_over(
    ctx: &Ctx,
    stand_in: &Founder,
    applicant: Applicant,
    name: Option<String>,
) -> Result<(Account, Vec<Write>)> {
    let workspace = stand_in.workspace;
    let is_renamed = !applicant.username.0.eq_ignore_ascii_case(STAND_IN_USERNAME);
    if is_renamed {
        applicant.check_handle(ctx, workspace).await?;
    }
    let (account, mut writes) = applicant.into_account(ctx, stand_in.account, workspace).await?;
    let member = account.as_member(Role::Owner);
    writes.extend([
        Write::overwrite(Account::key(account.id), &account),
        Write::overwrite(Member::key(workspace, member.id), &member),
    ]);
    if is_renamed {
        writes.extend([
            Write::discard(Handle::key(workspace, STAND_IN_USERNAME)),
            workspaces::claim_handle(workspace, &member),
        ]);
    }
    writes.extend(name.map(|name| Write::overwrite(Workspace::key(workspace), &Workspace { id: workspace, name })));
    Ok((account, writes))
}

/// What a server has to tell its operator as it starts.
pub enum Welcome {
    SetUp,
    /// With the stand-in's personal token, on the start that made it.
    AwaitingSetUp(Option<SecretString>),
}

/// Makes the owner that `TRAMA_OWNER_EMAIL` and `TRAMA_OWNER_PASSWORD` describe, or else a stand-in.
pub async fn prepare_first_owner(ctx: &Ctx, variables: &Variables) -> Result<Welcome> {
    let founder = ctx.store.get(Founder::key()).await?;
    if founder.as_ref().is_some_and(|founder| founder.is_set_up) {
        return Ok(Welcome::SetUp);
    }
    let (writes, welcome) = match applicant_in(variables)? {
        Some(applicant) => (install(ctx, founder, applicant, None).await?.1, Welcome::SetUp),
        None if founder.is_some() => (Vec::new(), Welcome::AwaitingSetUp(None)),
        None => stand_in(ctx),
    };
    ctx.store.commit(writes).await?;
    ctx.store.settle().await?;
    Ok(welcome)
}

fn applicant_in(variables: &Variables) -> Result<Option<Applicant>> {
    const EMAIL: &str = "TRAMA_OWNER_EMAIL";
    const PASSWORD: &str = "TRAMA_OWNER_PASSWORD";
    let (email, password) = match (variables.get(EMAIL), variables.verbatim(PASSWORD)) {
        (Some(email), Some(password)) => (email, password),
        (None, None) => return Ok(None),
        _ => return Err(Error::invalid(format!("Set both {EMAIL} and {PASSWORD}, or neither"))),
    };
    let email = Email::try_from(email).map_err(|problem| Error::invalid_field(EMAIL, problem))?;
    let password = password.try_into().map_err(|problem| Error::invalid_field(PASSWORD, problem))?;
    let mailbox: String = email.0.chars().take_while(|c| *c != '@').filter(char::is_ascii_alphanumeric).collect();
    let username = Username::try_from(mailbox).ok().filter(|name| !workspaces::is_reserved(&name.0));
    Ok(Some(Applicant {
        email,
        password,
        username: username.unwrap_or(Username(STAND_IN_USERNAME.into())),
        display_name: None,
    }))
}

fn stand_in(ctx: &Ctx) -> (Vec<Write>, Welcome) {
    let (workspace, now) = (Workspace { id: WorkspaceId(ids::random()), name: "My workspace".into() }, ctx.now());
    let account = Account {
        id: MemberId(ids::random()),
        email: format!("{STAND_IN_USERNAME}@localhost"),
        username: STAND_IN_USERNAME.into(),
        display_name: "Owner".into(),
        password_hash: None,
        first_workspace: workspace.id,
        created_at: now,
        updated_at: now,
    };
    let (_, token, connection) = connections::mint(ctx, workspace.id, account.id, "First start".into(), Scope::Admin);
    let mut writes = workspaces::found(&workspace, &account.as_member(Role::Owner));
    writes.extend([
        connection,
        Write::create(Account::key(account.id), &account),
        Write::create(Founder::key(), &Founder::of(&account, false)),
    ]);
    (writes, Welcome::AwaitingSetUp(Some(token)))
}
