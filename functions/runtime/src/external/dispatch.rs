//! Telling a remote agent of its run, signed as Standard Webhooks has it. The agent reports and answers over MCP.

use std::time::Duration;

use anyhow::anyhow;
use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::json;
use trama_channels::{env::Redactor, messages::Message};
use trama_shared::{
    Ctx, Result,
    ids::{RunId, WorkspaceId},
    job::{Attempt, Handler, Job, Lane, Progress},
    outbound,
    records::workspace::AgentProfile,
    store::retry,
};

use crate::{
    engine::{Failure, Run, fail, steer::steer},
    hosted::agent_in_room,
};

const TIME_TO_ACCEPT: Duration = Duration::from_secs(15);
const MAX_TRIES: u32 = 5;

#[derive(Serialize, Deserialize)]
pub struct Dispatch {
    pub run: RunId,
}

impl Job for Dispatch {
    const KIND: &'static str = "dispatch";
    const LANE: Lane = Lane::Jobs;
}

struct Miss {
    problem: String,
    may_pass: bool,
}

impl Miss {
    fn last(problem: &str) -> Self {
        Self { problem: problem.into(), may_pass: false }
    }
}

pub fn handler() -> Handler {
    Handler::new(|ctx: Ctx, attempt: Attempt, job: Dispatch| async move {
        let run = Run::load_ends(&ctx.store, attempt.workspace, job.run).await?;
        let Some(run) = run.filter(|run| !run.state.has_ended()) else { return Ok(Progress::Done) };
        match send(&ctx, &run).await? {
            Ok(()) => Ok(Progress::Done),
            Err(miss) if miss.may_pass && attempt.number < MAX_TRIES => {
                Err(anyhow!("a remote agent {}", miss.problem).into())
            }
            Err(miss) => {
                retry(|| give_up(&ctx, attempt.workspace, job.run, &miss.problem)).await.map(|()| Progress::Done)
            }
        }
    })
}

async fn give_up(ctx: &Ctx, workspace: WorkspaceId, id: RunId, problem: &str) -> Result<()> {
    let run = Run::require(&ctx.store, workspace, id).await?;
    if run.state.has_ended() {
        return Ok(());
    }
    let facts = fail(&run.state, Failure::new("dispatch_failed", format!("My URL {problem}."))).facts;
    steer(ctx, run, facts).await?.1.apply(ctx).await
}

async fn send(ctx: &Ctx, run: &Run) -> Result<Result<(), Miss>> {
    let (workspace, spec) = (run.workspace, &run.state.spec);
    let summons = spec.summons().ok_or_else(|| anyhow!("a run that answers nothing was dispatched"))?;
    let (presence, profile, message, redactor) = futures::try_join!(
        agent_in_room(&ctx.store, workspace, summons),
        ctx.store.get(AgentProfile::key(workspace, summons.agent)),
        ctx.store.get(Message::key(workspace, summons.message.place())),
        Redactor::of(ctx, workspace, spec.room),
    )?;
    let open = |sealed| ctx.signer.open(&(workspace, summons.agent), sealed);
    let endpoint = profile
        .as_ref()
        .and_then(|profile| profile.endpoint.as_ref())
        .and_then(|(url, secret)| open(url).zip(open(secret)));
    let (Some((url, secret)), Some(message)) =
        (endpoint, presence.and(message).filter(|message| !message.value.is_deleted))
    else {
        return Ok(Err(Miss::last("is no longer set, or the message is gone")));
    };
    let Ok(url) = ctx.settings.guard.check("url", url.expose_secret()) else {
        return Ok(Err(Miss::last(outbound::REFUSAL)));
    };
    let body = json!({
        "type": "dispatch", "dispatchRunId": run.id, "workspaceId": workspace, "agentId": summons.agent, "channelId": spec.room,
        "messageId": summons.message, "author": message.value.author_name, "authorId": message.value.author,
        "body": redactor.redact(spec.brief.as_ref().map_or(&message.value.body, |brief| &brief.task)),
        "managerRunId": spec.brief.as_ref().map(|brief| brief.manager), "mcpUrl": ctx.settings.mcp_url(),
    })
    .to_string();
    let (key, sent_at) = (
        BASE64_STANDARD.decode(secret.expose_secret().trim_start_matches("whsec_")).map_err(anyhow::Error::from)?,
        ctx.now().seconds(),
    );
    let signature =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), format!("{}.{sent_at}.{body}", run.id).as_bytes());
    let request =
        ctx.guarded_client().await?.post(url).timeout(TIME_TO_ACCEPT).header("content-type", "application/json");
    let request = request.header("webhook-id", run.id.to_string()).header("webhook-timestamp", sent_at);
    Ok(
        match request
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)))
            .body(body)
            .send()
            .await
        {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(Miss {
                problem: format!("answered {}", response.status()),
                may_pass: outbound::may_pass(response.status()),
            }),
            Err(error) => Err(Miss { problem: outbound::problem(error), may_pass: true }),
        },
    )
}
