//! Reading and changing one's own account.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use trama_shared::{
    Commit, Ctx, Error, Result,
    input::{Line, Nothing},
    operation::{Change, Method, Operation, Route},
    principal::{AccountHolder, Bearer},
    records::workspace::Role,
    store::{Write, to_json},
};

use super::{Account, User};

const MAX_PREFERENCE_BYTES: usize = 16 * 1024;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("get_account", "The caller's account.", get)
            .route(Route::runtime(Method::Get, "/api/v1/auth/me"))
            .preload(Account::OF_CALLER),
        Operation::write(
            "update_account",
            "Change the caller's display name, in all their workspaces, and their preferences.",
            update,
        )
        .route(Route::runtime(Method::Put, "/api/v1/auth/me"))
        .admin_scope()
        .preload(Account::OF_CALLER),
    ]
}

fn role(who: &Bearer) -> Role {
    who.membership.as_ref().map_or(Role::Guest, |(_, member)| member.role)
}

async fn get(ctx: Ctx, who: AccountHolder, _: Nothing) -> Result<User> {
    Ok(Account::of(&ctx, &who).await?.data.view(role(&who)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Update {
    display_name: Option<Line<50>>,
    /// Each key replaces the one stored, and null removes it. Together they may take 16 KB.
    preferences: Option<Map<String, Value>>,
}

async fn update(ctx: Ctx, who: AccountHolder, input: Update) -> Result<Change<User>> {
    let row = Account::of(&ctx, &who).await?;
    let (mut account, mut commit) = (Account { updated_at: ctx.now(), ..row.data.clone() }, Commit::default());
    account.preferences.extend(input.preferences.unwrap_or_default());
    account.preferences.retain(|_, value| !value.is_null());
    if to_json(&account.preferences).len() > MAX_PREFERENCE_BYTES {
        return Err(Error::invalid_field("preferences", "must take at most 16 KB in all"));
    }
    if let Some(name) = input.display_name {
        account.display_name = name.into();
        commit = account.change_memberships(&ctx.store, |member| member.name = account.display_name.clone()).await?;
        commit.write_all(account.password_hash.is_some().then(|| super::directory::entry(&account)));
    }
    commit.write(Write::replace(&row, &account));
    Ok(Change { output: account.view(role(&who)), commit })
}
