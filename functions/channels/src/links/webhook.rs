//! GitHub's webhook: it keeps links current, and sets off the automations that wait for pull requests.

use std::collections::BTreeSet;

use aws_lc_rs::hmac;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{
    Commit, Ctx, Error, Result,
    http::file::Bytes,
    ids::WorkspaceId,
    input::{self, clip},
    operation::{Anyone, Change, Done, Form, Method, Operation, Route},
    store::{Write, retry},
    time::Time,
};

use super::{Link, Repo, Target, github::Connection, live::Live, of, rooms_of};
use crate::automations::triggers::PullRequestOpened;

pub const PATH: &str = "/api/v1/github";
/// A push to a pull request is not among them, or an agent's own push would set it off again.
const OPENINGS: [&str; 3] = ["opened", "reopened", "ready_for_review"];

pub fn operation() -> Operation {
    let route = Route::workspace(Method::Post, &format!("{PATH}/{{workspace_id}}")).form(Form::Upload);
    Operation::write("receive_github_event", "Where GitHub sends a workspace's events, signed.", receive)
        .route(route.with_headers(&["X-GitHub-Event", "X-Hub-Signature-256"]))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Delivery {
    workspace_id: WorkspaceId,
    x_git_hub_event: String,
    x_hub_signature256: String,
    content: Bytes,
}

async fn check_signature(ctx: &Ctx, delivery: &Delivery) -> Result<()> {
    let connection = ctx.store.get(Connection::key(delivery.workspace_id)).await?;
    let secret = connection.and_then(|connection| ctx.signer.open(&delivery.workspace_id, &connection.webhook_secret));
    let signature = delivery.x_hub_signature256.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok());
    let is_good = secret.zip(signature).is_some_and(|(secret, signature)| {
        hmac::verify(
            &hmac::Key::new(hmac::HMAC_SHA256, secret.expose_secret().as_bytes()),
            &delivery.content.0,
            &signature,
        )
        .is_ok()
    });
    if is_good { Ok(()) } else { Err(Error::forbidden("X-Hub-Signature-256 is not by this workspace's secret")) }
}

async fn receive(ctx: Ctx, _: Anyone, delivery: Delivery) -> Result<Change<Done>> {
    check_signature(&ctx, &delivery).await?;
    let event: Value = serde_json::from_slice(&delivery.content.0)
        .map_err(|_| Error::invalid("Set the webhook's content type to application/json"))?;
    let (workspace, mut commit) = (delivery.workspace_id, Commit::default());
    let Ok(repo) = input::read::<Repo>(&event["repository"]["full_name"]) else { return Ok(Change::done(commit)) };
    let (pull, mut rooms) =
        (event.get("pull_request").filter(|_| delivery.x_git_hub_event == "pull_request"), BTreeSet::new());
    for (room, id) in ctx.store.all(&rooms_of(workspace, &repo)).await? {
        let update = || async {
            let Some(row) = ctx.store.get(of(workspace, room).key(id)).await? else { return Ok(false) };
            if let Some(live) = changed(&row, &event, pull, ctx.now()) {
                ctx.store.commit(vec![Write::replace(&row, &Link { live: Some(live), ..row.data.clone() })]).await?;
            }
            Ok(matches!(row.target, Target::Repo))
        };
        rooms.extend(retry(update).await?.then_some(room));
    }
    if let Some(pull) = pull.filter(|_| !rooms.is_empty() && OPENINGS.iter().any(|action| event["action"] == *action)) {
        let event = json!({
            "repository": repo, "action": event["action"], "number": pull["number"], "title": pull["title"], "author": pull["user"]["login"],
            "url": pull["html_url"], "at": pull["updated_at"], "description": pull["body"].as_str().map(|body| clip(body, 4000)),
        });
        commit.queue(&ctx, workspace, &PullRequestOpened { rooms: Vec::from_iter(rooms), event });
    }
    Ok(Change::done(commit))
}

/// Deliveries come in no order, so an older one changes nothing. A branch is only marked to be asked about again.
fn changed(link: &Link, event: &Value, pull: Option<&Value>, now: Time) -> Option<Live> {
    match &link.target {
        Target::Pr { pr_number } => {
            let live = Live::of(&link.target, pull.filter(|pull| pull["number"] == *pr_number)?, now);
            link.live.as_ref().is_none_or(|known| known.updated_at <= live.updated_at).then_some(live)
        }
        Target::Branch { branch } if event["ref"].as_str()?.trim_start_matches("refs/heads/") == branch => {
            let mut live = link.live.clone()?;
            live.checked_at = Time::default();
            Some(live)
        }
        _ => None,
    }
}
