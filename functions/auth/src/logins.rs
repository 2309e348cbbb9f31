//! Signing in and out. A sign-in is a record, so ending it ends its JWTs at once.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Kind, Result,
    ids::{self, CredentialId, MemberId, Uuid},
    input::Nothing,
    operation::{Anyone, Change, Done, Method, Operation, Route},
    principal::Caller,
    records::{
        credentials::{AccessClaims, Login},
        workspace::{Member, Role},
    },
    secrets::Claims,
    store::{Row, Write},
};

use crate::{
    accounts::{Account, Claimed, Email, User},
    passwords::Password,
};

const ACCESS_LIFE: Duration = Duration::from_secs(24 * 3600);
const REFRESH_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write("login", "Sign in with an e-mail address and a password.", login)
            .route(Route::runtime(Method::Post, "/api/v1/auth/login")),
        Operation::write("refresh", "Trade a refresh token for a new pair. Using one twice ends its sign-in.", refresh)
            .route(Route::runtime(Method::Post, "/api/v1/auth/refresh").code(Kind::Invalid, "MISSING_TOKEN")),
        Operation::write("logout", "End the sign-in that this JWT belongs to.", logout)
            .route(Route::runtime(Method::Post, "/api/v1/auth/logout")),
    ]
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "type", rename = "refresh")]
struct RefreshClaims {
    user_id: MemberId,
    login_id: CredentialId,
    jti: Uuid,
}

impl Claims for RefreshClaims {
    const PURPOSE: &'static str = "refresh";
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    access_token: String,
    refresh_token: String,
}

#[derive(Serialize, JsonSchema)]
pub struct SignedIn {
    user: User,
    #[serde(flatten)]
    tokens: Tokens,
}

/// Adds a new sign-in to `commit`.
pub fn sign_in(ctx: &Ctx, account: Account, role: Role, mut commit: Commit) -> Result<Change<SignedIn>> {
    let (tokens, write) = issue(ctx, &account, role, CredentialId(ids::random()), None)?;
    commit.write(write);
    Ok(Change { output: SignedIn { user: account.view(role), tokens }, commit })
}

fn issue(
    ctx: &Ctx,
    account: &Account,
    role: Role,
    login_id: CredentialId,
    current: Option<&Row<Login>>,
) -> Result<(Tokens, Write)> {
    let (user_id, jti, now) = (account.id, ids::random(), ctx.now());
    let (email, workspace_id) = (account.email.clone(), account.first_workspace);
    let access = AccessClaims { user_id, email, is_admin: role >= Role::Admin, login_id, workspace_id };
    let tokens = Tokens {
        access_token: ctx.signer.sign(&access, now + ACCESS_LIFE)?,
        refresh_token: ctx.signer.sign(&RefreshClaims { user_id, login_id, jti }, now + REFRESH_LIFE)?,
    };
    Ok((
        tokens,
        Write::save(Login::key(user_id, login_id), current, &Login { refresh: jti }).expiring(now + REFRESH_LIFE),
    ))
}

async fn first_role(ctx: &Ctx, account: &Account) -> Result<Role> {
    Ok(Member::find(&ctx.store, account.first_workspace, account.id).await?.map_or(Role::Guest, |member| member.role))
}

#[derive(Deserialize, JsonSchema)]
struct Credentials {
    email: Email,
    password: Password,
}

async fn login(ctx: Ctx, _: Anyone, input: Credentials) -> Result<Change<SignedIn>> {
    let account = match ctx.store.get(Claimed::email(&input.email.0)).await? {
        Some(claimed) => ctx.store.get(Account::key(claimed.account)).await?,
        None => None,
    };
    let matches = input.password.matches(account.as_ref().and_then(|account| account.password_hash.clone())).await?;
    let wrong =
        || Error::new(Kind::Unauthorized, "The e-mail address or the password is wrong").code("INVALID_CREDENTIALS");
    let account = account.filter(|_| matches).ok_or_else(wrong)?.data;
    let role = first_role(&ctx, &account).await?;
    sign_in(&ctx, account, role, Commit::default())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Refresh {
    refresh_token: String,
}

async fn refresh(ctx: Ctx, _: Anyone, input: Refresh) -> Result<Change<Tokens>> {
    let invalid =
        || Error::new(Kind::Unauthorized, "The refresh token is not valid; sign in again").code("INVALID_TOKEN");
    let (claims, _) =
        ctx.signer.verify::<RefreshClaims>(input.refresh_token.trim(), ctx.now()).map_err(|_| invalid())?;
    let (login, account) = (Login::key(claims.user_id, claims.login_id), Account::key(claims.user_id));
    let items = ctx.store.get_all([login.address.clone(), account.address.clone()]).await?;
    let (login, account) = items.get(login)?.zip(items.get(account)?).ok_or_else(invalid)?;
    if login.refresh != claims.jti {
        // Two parties hold this sign-in's tokens, and there is no telling which is the thief.
        ctx.store.commit(vec![Write::discard(login.key)]).await?;
        return Err(invalid());
    }
    let (output, write) = issue(&ctx, &account, first_role(&ctx, &account).await?, claims.login_id, Some(&login))?;
    Ok(Change { output, commit: Commit::of([write]) })
}

async fn logout(_: Ctx, who: Caller, _: Nothing) -> Result<Change<Done>> {
    if !who.proof.is_login() {
        return Err(Error::invalid("Logout ends a JWT's sign-in. End a personal token with revoke_connection"));
    }
    Ok(Change {
        output: Done {},
        commit: Commit::of([Write::discard(Login::key(who.member.id, who.proof.credential))]),
    })
}
