//! The repository that a room's agents work on, and its pull requests.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_shared::{
    Context, Ctx, Error, Result,
    ids::{MemberId, RoomId, WorkspaceId},
    input::clip,
    outbound,
    principal::Caller,
    records::workspace::{Member, Role},
    store::{Store, retry},
};

use super::{
    Link, Repo, Target,
    github::{self, Connection, MAX_ANSWER_BYTES},
};

const TIME_TO_ANSWER: Duration = Duration::from_secs(20);

#[derive(Clone, Serialize, Deserialize)]
pub struct Linked {
    pub name: String,
    /// Without it, the default one.
    pub branch: Option<String>,
    pub by: MemberId,
}

async fn is_admin(store: &Store, workspace: WorkspaceId, id: MemberId) -> Result<bool> {
    Ok(Member::find(store, workspace, id).await?.is_some_and(|member| member.role >= Role::Admin))
}

impl Linked {
    /// An admin's link comes before anyone else's, then a whole repository before a branch, and then the newest.
    pub async fn to(store: &Store, workspace: WorkspaceId, room: RoomId) -> Result<Option<Self>> {
        let mut ranked = Vec::new();
        for Link { repo_full_name, target, linked_by: by, created_at, .. } in
            store.all(&super::of(workspace, room)).await?
        {
            let branch = match target {
                Target::Pr { .. } => continue,
                Target::Repo => None,
                Target::Branch { branch } => Some(branch),
            };
            let rank = (is_admin(store, workspace, by).await?, branch.is_none(), created_at);
            ranked.push((rank, Self { name: repo_full_name.0, branch, by }));
        }
        Ok(ranked.into_iter().max_by_key(|(rank, _)| *rank).map(|(_, linked)| linked))
    }

    /// Any member can link any name, so the workspace's token goes only with an admin's link.
    pub async fn reach<'a>(&'a self, ctx: &'a Ctx, workspace: WorkspaceId) -> Result<Repository<'a>> {
        let (connection, is_vouched_for) =
            futures::try_join!(ctx.store.get(Connection::key(workspace)), is_admin(&ctx.store, workspace, self.by))?;
        let token = connection.filter(|_| is_vouched_for).and_then(|connection| connection.token(ctx, workspace));
        Ok(Repository { ctx, name: &self.name, token })
    }
}

pub struct Repository<'a> {
    pub ctx: &'a Ctx,
    pub name: &'a str,
    pub token: Option<SecretString>,
}

#[derive(Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    #[serde(rename(deserialize = "html_url"))]
    pub url: String,
}

/// Enterprise Server has its API under a path, and GitHub itself on a host of its own.
fn site(ctx: &Context) -> String {
    ctx.settings.github_api_url.trim_end_matches("/api/v3").replacen("://api.", "://", 1)
}

async fn answer_to(request: RequestBuilder) -> Result<Value> {
    let answer = async {
        let response = request.timeout(TIME_TO_ANSWER).send().await.map_err(outbound::problem)?;
        let status = response.status();
        if status.is_redirection() {
            return Err(github::MOVED.into());
        }
        let body = outbound::bytes_of(response, MAX_ANSWER_BYTES).await?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let reason = body["errors"][0]["message"].as_str().or(body["message"].as_str()).unwrap_or("no reason");
        if status.is_success() { Ok(body) } else { Err(format!("answered {status}: {}", clip(reason, 300))) }
    };
    answer.await.map_err(|problem: String| Error::conflict(format!("GitHub {problem}")))
}

impl Repository<'_> {
    pub const HOW_TO_GET_A_TOKEN: &'static str =
        "An admin must give `connect_github` a token for it, and be the one who links it to the room";

    pub fn git_url(&self) -> String {
        format!("{}/{}.git", site(self.ctx), self.name)
    }

    /// A branch that has an open one gets no second.
    pub async fn open_pull_request(&self, head: &str, base: &str, title: &str, body: &str) -> Result<PullRequest> {
        let (owner, token) = (self.name.split('/').next().unwrap_or_default(), self.token.as_ref());
        let (all, open) =
            (format!("{}/pulls", self.name), format!("{}/pulls?state=open&head={owner}:{head}", self.name));
        let found = answer_to(github::request(self.ctx, Method::GET, &open, token).await?).await?.get(0).cloned();
        let new = json!({"head": head, "base": base, "title": title, "body": body});
        let pull = match found {
            Some(found) => found,
            None => answer_to(github::request(self.ctx, Method::POST, &all, token).await?.json(&new)).await?,
        };
        serde_json::from_value(pull).map_err(|_| Error::conflict("GitHub's answer is no pull request"))
    }

    pub async fn link(&self, who: &Caller, room: RoomId, pull: &PullRequest) -> Result<()> {
        let add = || super::add(self.ctx, who, room, Repo(self.name.into()), Target::Pr { pr_number: pull.number });
        retry(|| async { add().await?.commit.apply(self.ctx).await }).await
    }
}
