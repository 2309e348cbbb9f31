//! Personal tokens: named, scoped, shown once and stored as fingerprints.

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, CredentialId, MemberId, WorkspaceId},
    input::{Line, Paging},
    operation::{Change, Done, Operation},
    principal::Caller,
    records::credentials::{Connection, Scope},
    secrets::{self, Fingerprint},
    store::{More, Write},
    time::Time,
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write("create_connection", "Make a personal token. It is shown once.", create)
            .action()
            .audit(&["connectionId", "scopes"])
            .shown_once(&["token"]),
        Operation::read("list_connections", "The caller's personal tokens, without their secrets.", list).action(),
        Operation::write("revoke_connection", "End one of the caller's personal tokens.", revoke)
            .action()
            .audit(&["connectionId"]),
    ]
}

pub fn mint(
    ctx: &Ctx,
    workspace: WorkspaceId,
    member: MemberId,
    name: String,
    scope: Scope,
) -> (CredentialId, SecretString, Write) {
    let id = CredentialId(ids::random());
    let token = secrets::mint(Connection::TOKEN_PREFIX, &[workspace.0, member.0, id.0]);
    let connection =
        Connection { id, name, scope, token: Fingerprint::of(&token.expose_secret()), created_at: ctx.now() };
    (id, token, Write::create(Connection::of(workspace, member).key(id), &connection))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    name: Line<80>,
    /// Write includes read, and admin includes both.
    #[schemars(length(min = 1))]
    scopes: Vec<Scope>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Created {
    connection_id: CredentialId,
    token: String,
    scopes: Vec<Scope>,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<Created>> {
    let scope =
        input.scopes.into_iter().max().ok_or_else(|| Error::invalid_field("scopes", "must name at least one scope"))?;
    if scope > who.scope {
        return Err(Error::forbidden("A new token cannot have a wider scope than the one that makes it"));
    }
    let (connection_id, token, write) = mint(&ctx, who.workspace.id, who.member.id, input.name.into(), scope);
    let output = Created { connection_id, token: token.expose_secret().into(), scopes: scope.included() };
    Ok(Change { output, commit: Commit::of([write]) })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ConnectionView {
    connection_id: CredentialId,
    name: String,
    scopes: Vec<Scope>,
    created_at: Time,
}

#[derive(Serialize, JsonSchema)]
struct Connections {
    connections: Vec<ConnectionView>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, paging: Paging) -> Result<Connections> {
    let (found, more) = ctx.store.list(&Connection::of(who.workspace.id, who.member.id), paging.range()).await?.split();
    let view = |Connection { id, name, scope, created_at, .. }| ConnectionView {
        connection_id: id,
        name,
        scopes: scope.included(),
        created_at,
    };
    Ok(Connections { connections: found.into_iter().map(view).collect(), more })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Revoke {
    connection_id: CredentialId,
}

async fn revoke(ctx: Ctx, who: Caller, input: Revoke) -> Result<Change<Done>> {
    let key = Connection::of(who.workspace.id, who.member.id).key(input.connection_id);
    let connection = ctx.store.get(key).await?.ok_or_else(|| Error::not_found("Connection"))?;
    Ok(Change { output: Done {}, commit: Commit::of([Write::delete(&connection)]) })
}
