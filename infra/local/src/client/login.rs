//! `trama login`: trades a password for a personal token, and keeps that where only its user can read it.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Remote,
    input::{ask, folder, read_file, write_file},
    output::{self, cell, items},
    remote::{Refusal, base_url},
};

/// Set for an agent's command, so that a `trama` which it runs does not act as the owner by accident.
pub const NO_LOGIN: &str = "TRAMA_NO_LOGIN";

#[derive(clap::Args)]
pub struct Login {
    /// The deployment's address
    #[arg(env = "TRAMA_URL")]
    url: Option<String>,
    /// It is asked for if left out. The password is asked for too, or read from standard input
    #[arg(long)]
    email: Option<String>,
    /// A workspace's name or id. The default is your first
    #[arg(long)]
    workspace: Option<String>,
    #[arg(long, default_value = "write", value_parser = ["read", "write", "admin"], ignore_case = true)]
    scope: String,
    /// Keep a personal token that you already have, from standard input
    #[arg(long, conflicts_with_all = ["email", "workspace", "scope"])]
    with_token: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub url: String,
    pub token: String,
    /// Unless the token was made elsewhere.
    connection: Option<String>,
}

impl Saved {
    fn path() -> Option<PathBuf> {
        folder().map(|folder| folder.join("login.json"))
    }

    pub fn read() -> anyhow::Result<Option<Self>> {
        Self::path()
            .filter(|_| std::env::var_os(NO_LOGIN).is_none())
            .map_or(Ok(None), |path| read_file(&path).context("run `trama login` again"))
    }

    async fn revoke(&self) -> anyhow::Result<()> {
        let Some(id) = &self.connection else { return Ok(()) };
        let remote = Remote::new(self.url.clone(), Some(self.token.clone().into()))?;
        remote.call("revoke_connection", json!({"connectionId": id})).await.map(drop)
    }
}

impl Login {
    pub async fn run(self) -> anyhow::Result<()> {
        let (path, earlier) =
            (Saved::path().context("set HOME or XDG_CONFIG_HOME")?, Saved::read().unwrap_or_default());
        let remote =
            Remote::new(base_url(self.url.as_deref().or(earlier.as_ref().map(|earlier| &*earlier.url))), None)?;
        let (token, connection) = match self.with_token {
            true => (ask("Token: ", true)?.trim().to_owned(), None),
            false => self.mint(&remote).await.map(|made| (cell(&made["token"]), Some(cell(&made["connectionId"]))))?,
        };
        let me = remote.with_token(&token).call("whoami", json!({})).await?;
        write_file(&path, &Saved { url: remote.url.clone(), token, connection })?;
        if let Some(earlier) = earlier {
            // It may have ended already, or its deployment with it.
            let _ = earlier.revoke().await;
        }
        output::text(&format!("Signed in to {} at {} as {}.", cell(&me["workspace"]), remote.url, cell(&me["mention"])))
    }

    async fn mint(&self, remote: &Remote) -> anyhow::Result<Value> {
        let email = self.email.clone().map_or_else(|| ask("E-mail address: ", false), Ok)?;
        let signed_in = remote.call("login", json!({"email": email, "password": ask("Password: ", true)?})).await?;
        let person = remote.with_token(&cell(&signed_in["accessToken"]));
        let made = async {
            let connection =
                json!({"name": "trama CLI", "scopes": [format!("workspace:{}", self.scope.to_lowercase())]});
            self.in_workspace(&person).await?.call("create_connection", connection).await
        };
        let made = made.await;
        person.call("logout", json!({})).await.and(made)
    }

    async fn in_workspace(&self, person: &Remote) -> anyhow::Result<Remote> {
        let Some(wanted) = self.workspace.as_deref().map(|name| name.trim().to_lowercase()) else {
            return Ok(person.clone());
        };
        let all = person.call("list_workspaces", json!({})).await?;
        let is_it = |workspace: &&Value| {
            ["workspaceId", "name"].iter().any(|field| cell(&workspace[field]).to_lowercase() == wanted)
        };
        match Vec::from_iter(items(&all["workspaces"]).iter().filter(is_it))[..] {
            [workspace] => Ok(person.in_workspace(cell(&workspace["workspaceId"]))),
            [] => bail!("you are in no workspace named {wanted}"),
            _ => bail!("several of your workspaces are named {wanted}; give its id"),
        }
    }
}

pub async fn log_out() -> anyhow::Result<()> {
    let (path, saved) = Saved::path().zip(Saved::read()?).context("you are not signed in")?;
    let revoked = saved.revoke().await;
    std::fs::remove_file(path)?;
    ensure!(
        revoked.as_ref().err().is_none_or(Refusal::token_has_ended),
        "the token is forgotten here, but could not be revoked: {:#}",
        revoked.unwrap_err()
    );
    output::text("Signed out.")
}
