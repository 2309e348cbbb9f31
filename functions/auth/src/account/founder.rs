//! The deployment's first owner. Only the operator can make one: by environment, or with the set-up token.

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, MemberId, WorkspaceId},
    input::Line,
    operation::{Anyone, Change, Method, Operation, Route},
    records::{
        credentials::Scope,
        format,
        founder::Founder,
        workspace::{Member, Role, Workspace},
    },
    secrets::Fingerprint,
    settings::Variables,
    store::{Row, Store, Write},
};

use super::{
    Account, Email, Username,
    hashing::NewPassword,
    logins::{self, SignedIn, sign_in},
    registration::{Applicant, first_workspace},
};
use crate::{credentials::connections, workspace};

const STAND_IN_USERNAME: &str = "owner";

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write(
            "set_up",
            "Become the deployment's first owner, with the operator's set-up token. It works once.",
            set_up,
        )
        .route(Route::runtime(Method::Post, "/api/v1/auth/setup").status(201))
        .shown_once(logins::SECRETS),
    ]
}

/// For the founder's account alone, the writes that go with their making a workspace: if the operator's own is
/// gone, the new one takes its place.
pub async fn on_new_workspace(store: &Store, account: MemberId, workspace: WorkspaceId) -> Result<Option<Vec<Write>>> {
    let Some(founder) = store.get(Founder::key()).await?.filter(|founder| founder.account == account) else {
        return Ok(None);
    };
    let is_gone = store.get(Workspace::key(founder.workspace)).await?.is_none();
    Ok(Some(Vec::from_iter(is_gone.then(|| Write::replace(&founder, &Founder { workspace, ..founder.data })))))
}

/// The operator's own workspace.
pub async fn workspace(store: &Store) -> Result<Option<WorkspaceId>> {
    Ok(store.get(Founder::key()).await?.map(|founder| founder.workspace))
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
    let (account, workspace, writes) = install(&ctx, founder, applicant, workspace.map(Into::into)).await?;
    sign_in(&ctx, account, (workspace, Role::Owner), Commit::of(writes))
}

/// The address counts as verified, since the operator gave it.
async fn install(
    ctx: &Ctx,
    stand_in: Option<Row<Founder>>,
    applicant: Applicant,
    name: Option<String>,
) -> Result<(Account, WorkspaceId, Vec<Write>)> {
    let id = stand_in.as_ref().map_or_else(|| MemberId(ids::random()), |stand_in| stand_in.account);
    let (mut account, mut writes) = applicant.into_account(ctx, id).await?;
    account.is_verified = true;
    let workspace = match take_over(&ctx.store, stand_in.as_deref(), &account, &name).await? {
        Some((workspace, renaming)) => {
            writes.extend(renaming);
            workspace
        }
        None => {
            let workspace = first_workspace(&account, name);
            writes.extend(workspace::found(&workspace, &account.as_member(Role::Owner), ctx.now()));
            workspace.id
        }
    };
    let founder = Founder { account: id, workspace, is_set_up: true };
    writes.extend([
        Write::overwrite(Account::key(id), &account),
        Write::save(Founder::key(), stand_in.as_ref(), &founder),
    ]);
    Ok((account, workspace, writes))
}

/// Gives the stand-in the account's names, if it is still in its workspace. All that it has done stays.
async fn take_over(
    store: &Store,
    stand_in: Option<&Founder>,
    account: &Account,
    name: &Option<String>,
) -> Result<Option<(WorkspaceId, Vec<Write>)>> {
    let Some(id) = stand_in.map(|stand_in| stand_in.workspace) else { return Ok(None) };
    let (Some(workspace), Some(old)) =
        (store.get(Workspace::key(id)).await?, store.get(Member::key(id, account.id)).await?)
    else {
        return Ok(None);
    };
    let member = account.in_place_of(&old, old.role);
    let mut writes = workspace::replace(store, id, &old, &member).await?;
    writes.extend(name.clone().map(|name| Write::replace(&workspace, &Workspace { name, ..workspace.data.clone() })));
    Ok(Some((id, writes)))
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
        Some(applicant) => (install(ctx, founder, applicant, None).await?.2, Welcome::SetUp),
        None if founder.is_some() => (Vec::new(), Welcome::AwaitingSetUp(None)),
        None => stand_in(ctx).await?,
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
    let username = Username::try_from(mailbox).ok().filter(|name| !workspace::is_reserved(&name.0));
    Ok(Some(Applicant {
        email,
        password,
        username: username.unwrap_or(Username(STAND_IN_USERNAME.into())),
        display_name: None,
    }))
}

async fn stand_in(ctx: &Ctx) -> Result<(Vec<Write>, Welcome)> {
    let account = Account::new(
        MemberId(ids::random()),
        format!("{STAND_IN_USERNAME}@localhost"),
        STAND_IN_USERNAME.into(),
        ctx.now(),
    );
    let (workspace, owner) = (Workspace::new("My workspace".into(), account.id), account.as_member(Role::Owner));
    let (token, connection) =
        connections::personal(workspace.id, &owner, "First start".into(), Scope::Admin).mint(ctx, None).await?;
    let founder = Founder { account: account.id, workspace: workspace.id, is_set_up: false };
    let mut writes = workspace::found(&workspace, &owner, ctx.now());
    writes.extend([
        connection,
        Write::create(Account::key(account.id), &account),
        Write::create(Founder::key(), &founder),
    ]);
    Ok((writes, Welcome::AwaitingSetUp(Some(token))))
}
