//! Signing in and out. A sign-in is a record, so ending it ends its JWTs at once.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Kind, Result,
    ids::{self, CredentialId, MemberId, Uuid, WorkspaceId},
    input::Nothing,
    operation::{Anyone, Change, Done, Method, Operation, Route},
    principal::AccountHolder,
    records::{
        credentials::{AccessClaims, Epoch, Login},
        workspace::{Affiliation, Role},
    },
    secrets::{Claims, Fingerprint},
    store::{Write, retry},
    throttle::Throttle,
};

use super::{Account, Email, User, hashing::Password};

const ACCESS_LIFE: Duration = Duration::from_secs(24 * 3600);
const REFRESH_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
/// For each address, whether or not an account has it. The right password starts the count again.
pub const GUESSES: Throttle =
    Throttle { what: "wrong passwords for this address", limit: 10, window: Duration::from_secs(15 * 60) };
/// The fields of [`SignedIn`] that no receipt may keep.
pub const SECRETS: &[&str] = &["accessToken", "refreshToken"];

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write("login", "Sign in with an e-mail address and a password.", login).route(Route::runtime(Method::Post, "/api/v1/auth/login")).without_receipts(),
        Operation::write("refresh", "Trade a refresh token for a new pair. Using one twice ends its sign-in, unless under the same Idempotency-Key.", refresh)
            .route(Route::runtime(Method::Post, "/api/v1/auth/refresh").code(Kind::Invalid, "MISSING_TOKEN"))
            .without_receipts(),
        Operation::write("logout", "End the sign-in that this JWT belongs to.", logout).route(Route::runtime(Method::Post, "/api/v1/auth/logout").message("Signed out")).interactive(),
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

/// The workspace that an account's JWTs act in, and its role there.
pub type Home = (WorkspaceId, Role);

async fn home(ctx: &Ctx, account: MemberId) -> Result<Home> {
    let first = Affiliation::all(&ctx.store, account).await?.into_iter().next();
    Ok(first.map_or((WorkspaceId(Uuid::nil()), Role::Guest), |(workspace, member)| (workspace.id, member.role)))
}

/// Keeps a sign-in's record for as long as a refresh token made now lives.
pub fn keep(ctx: &Ctx, login: Write) -> Write {
    login.expiring(ctx.now() + REFRESH_LIFE)
}

/// Adds a new sign-in to `commit`.
pub fn sign_in(ctx: &Ctx, account: Account, home: Home, mut commit: Commit) -> Result<Change<SignedIn>> {
    let (id, login) =
        (CredentialId(ids::random()), Login { epoch: account.epoch, refresh: ids::random(), refreshed_by: None });
    commit.write(keep(ctx, Write::create(Login::key(account.id, id), &login)));
    Ok(Change {
        output: SignedIn { tokens: tokens(ctx, &account, home, id, login.refresh)?, user: account.view(home.1) },
        commit,
    })
}

fn tokens(
    ctx: &Ctx,
    account: &Account,
    (workspace_id, role): Home,
    login_id: CredentialId,
    jti: Uuid,
) -> Result<Tokens> {
    let (user_id, now) = (account.id, ctx.now());
    let access =
        AccessClaims { user_id, email: account.email.clone(), is_admin: role >= Role::Admin, login_id, workspace_id };
    Ok(Tokens {
        access_token: ctx.signer.sign(&access, now + ACCESS_LIFE)?,
        refresh_token: ctx.signer.sign(&RefreshClaims { user_id, login_id, jti }, now + REFRESH_LIFE)?,
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Credentials {
    email: Email,
    password: Password,
}

/// The account whose password this is, and the write that starts its count of wrong ones again.
pub async fn authenticate(ctx: &Ctx, Credentials { email, password }: Credentials) -> Result<(Account, Write)> {
    GUESSES.count(ctx, &email.0).await?;
    let account = Account::by_email(&ctx.store, &email.0).await?;
    let matches = password.matches(account.as_ref().and_then(|account| account.password_hash.clone())).await?;
    let wrong =
        || Error::new(Kind::Unauthorized, "The e-mail address or the password is wrong").code("INVALID_CREDENTIALS");
    // The epoch is the one read with the hash, so a password changed meanwhile still ends this sign-in.
    let account = Account { last_login_at: Some(ctx.now()), ..account.filter(|_| matches).ok_or_else(wrong)?.data };
    // Apart from the sign-in, so that two logins at once do not each hash again.
    let note_time = || async {
        let Some(row) = ctx.store.get(Account::key(account.id)).await? else { return Ok(()) };
        ctx.store
            .commit(vec![Write::replace(&row, &Account { last_login_at: account.last_login_at, ..row.data.clone() })])
            .await
    };
    retry(note_time).await?;
    Ok((account, GUESSES.forgive(ctx, &email.0)))
}

async fn login(ctx: Ctx, _: Anyone, credentials: Credentials) -> Result<Change<SignedIn>> {
    let (account, forgiveness) = authenticate(&ctx, credentials).await?;
    let home = home(&ctx, account.id).await?;
    sign_in(&ctx, account, home, Commit::of([forgiveness]))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Refresh {
    refresh_token: String,
}

async fn refresh(ctx: Ctx, Anyone(notes): Anyone, input: Refresh) -> Result<Change<Tokens>> {
    let invalid =
        || Error::new(Kind::Unauthorized, "The refresh token is not valid; sign in again").code("INVALID_TOKEN");
    let (RefreshClaims { user_id, login_id, jti }, _) =
        ctx.signer.verify(input.refresh_token.trim(), ctx.now()).map_err(|_| invalid())?;
    let wanted = [Login::key(user_id, login_id).address, Epoch::key(user_id).address, Account::key(user_id).address];
    let items = ctx.store.get_all(wanted).await?;
    let (login, account) =
        Login::current(&items, user_id, login_id)?.zip(items.get(Account::key(user_id))?).ok_or_else(invalid)?;
    let (request, mut commit) = (notes.retry_key.map(|key| Fingerprint::of(&(jti, key))), Commit::default());
    let mut next = login.refresh;
    if login.refresh == jti {
        next = ids::random();
        commit.write(keep(
            &ctx,
            Write::replace(&login, &Login { epoch: login.epoch, refresh: next, refreshed_by: request }),
        ));
    } else if request.is_none() || login.refreshed_by != request {
        // Two parties hold this sign-in's tokens, and there is no telling which is the thief.
        ctx.store.commit(vec![Write::discard(login.key)]).await?;
        return Err(invalid());
    }
    Ok(Change { output: tokens(&ctx, &account, home(&ctx, user_id).await?, login_id, next)?, commit })
}

async fn logout(_: Ctx, who: AccountHolder, _: Nothing) -> Result<Change<Done>> {
    Ok(Change::done(Commit::of([Write::discard(Login::key(who.proof.member, who.proof.credential))])))
}
