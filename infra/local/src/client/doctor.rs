//! `trama doctor`: what depends on the gateways, queues and schedule around the code, and so cannot be tested offline.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use reqwest::{Method, header::WWW_AUTHENTICATE};
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, OnceCell},
    time::{sleep, timeout},
};
use trama_shared::{ids, time::Time};

use super::{
    Remote, Target, doorbell,
    output::{self, cell, items},
    rooms::Venue,
};

const TIME_FOR_A_CHECK: Duration = Duration::from_secs(120);
const TIME_TO_RING: Duration = Duration::from_secs(10);
const LONGEST_GAP_BETWEEN_SWEEPS: Duration = Duration::from_secs(180);

#[derive(clap::Args)]
pub struct Doctor {
    /// The deployment. It needs a person's token, and asks the model three short questions
    #[arg(value_name = "URL")]
    address: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Doctor {
    pub async fn run(mut self) -> anyhow::Result<()> {
        self.target.url = self.address.or(self.target.url);
        let remote = &self.target.connect()?;
        let me = remote.call("whoami", json!({})).await?;
        ensure!(me["workspaceId"].is_string(), "{} does not answer as Trama does", remote.url);
        // Asked once, since each asking probes the models' providers.
        let asked = OnceCell::new();
        let status = || asked.get_or_try_init(|| remote.call("get_status", json!({})));
        let passed = [
            report("status", async { readiness(status().await?) }).await?,
            report("address", async { address(remote, status().await?) }).await?,
            report("sweep", async { sweep(status().await?) }).await?,
            report("challenge", challenge(remote)).await?,
            report("streaming", streaming(remote)).await?,
            report("run", run(remote)).await?,
            report("doorbell", ring(remote)).await?,
        ];
        ensure!(!passed.contains(&false), "a check has failed");
        Ok(())
    }
}

async fn report(name: &str, check: impl Future<Output = anyhow::Result<String>>) -> anyhow::Result<bool> {
    let outcome = timeout(TIME_FOR_A_CHECK, check).await.context("it did not end in two minutes").flatten();
    let (mark, finding) = match &outcome {
        Ok(finding) => ("ok", finding.clone()),
        Err(error) => ("FAILED", format!("{error:#}")),
    };
    output::text(&format!("{mark:<7}{name:<11}{finding}")).map(|()| outcome.is_ok())
}

fn readiness(status: &Value) -> anyhow::Result<String> {
    ensure!(status["readiness"]["status"] == "ready", "no model answers: {}", status["llm"]["health"]);
    Ok(format!("version {}, on {}", cell(&status["version"]), cell(&status["storage"]["engine"])))
}

/// Otherwise links, and on one machine the doorbell, go round whatever is in front of the server.
fn address(remote: &Remote, status: &Value) -> anyhow::Result<String> {
    let api = cell(&status["endpoints"]["api"]);
    let own = api.trim_end_matches("/api/v1");
    ensure!(
        own.eq_ignore_ascii_case(&remote.url),
        "its links lead to {own}; if people use this address, set TRAMA_PUBLIC_URL to it"
    );
    Ok(format!("its links lead to {own}"))
}

/// By the deployment's own clock.
fn sweep(status: &Value) -> anyhow::Result<String> {
    let time = |field: &str| serde_json::from_value::<Time>(status[field].clone());
    let (now, last) =
        (time("timestamp")?, time("lastSweepAt").ok().context("it has never run; a new stack needs a minute")?);
    ensure!(now < last + LONGEST_GAP_BETWEEN_SWEEPS, "it last ran at {last}, so lost jobs and schedules are waiting");
    Ok(format!("it last ran {} s ago", now.seconds() - last.seconds()))
}

async fn challenge(remote: &Remote) -> anyhow::Result<String> {
    let visitor = Remote::new(remote.url.clone(), None)?;
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let refusal = visitor.request(Method::POST, "/api/mcp").json(&ping).send().await?;
    ensure!(refusal.status() == 401, "/api/mcp answers {} to a call with no token", refusal.status());
    let header = refusal
        .headers()
        .get(WWW_AUTHENTICATE)
        .context("its 401 has no WWW-Authenticate, so MCP clients cannot sign in")?;
    let about = visitor.request(Method::GET, "/.well-known/oauth-protected-resource/api/mcp").send().await?;
    let about: Value = about.error_for_status()?.json().await?;
    Ok(format!("{:.6}, for {}", header.to_str()?, cell(&about["resource"])))
}

async fn streaming(remote: &Remote) -> anyhow::Result<String> {
    let (session, began) = (format!("doctor-{}", ids::random()), Instant::now());
    let question = json!({"sessionId": session, "message": "Count from 1 to 40, in words."});
    let mut response = remote.request(Method::POST, "/api/v1/chat/stream").json(&question).send().await?;
    let status = response.status();
    if !status.is_success() {
        let refusal: Value = response.json().await.unwrap_or_default();
        bail!("it answered {status}: {}", cell(&refusal["error"]["message"]));
    }
    let (has_length, mut bytes, mut arrivals) = (response.content_length().is_some(), Vec::new(), Vec::new());
    while let Some(piece) = response.chunk().await? {
        bytes.extend_from_slice(&piece);
        arrivals.push(began.elapsed());
    }
    remote.call("delete_chat", json!({"sessionId": session})).await.ok();
    let text = String::from_utf8_lossy(&bytes);
    let last =
        text.lines().rev().find_map(|line| line.strip_prefix("data: ")?.parse::<Value>().ok()).unwrap_or_default();
    ensure!(last["type"] == "done", "the turn did not end well: {last}");
    let (first, end) = (arrivals[0], arrivals[arrivals.len() - 1]);
    // Only a quick model's whole answer may come at once.
    let was_held_back = end > Duration::from_secs(1) && end - first < Duration::from_millis(2);
    ensure!(!has_length && !was_held_back, "the answer came all at once, so something on its way buffers it");
    if arrivals.len() == 1 {
        return Ok("the model was too quick to tell whether it is buffered".into());
    }
    Ok(format!("its first piece came after {} ms, and its last after {} ms", first.as_millis(), end.as_millis()))
}

async fn run(remote: &Remote) -> anyhow::Result<String> {
    let (request, began) =
        (json!({"sessionId": format!("doctor-{}", ids::random()), "input": "Say OK."}), Instant::now());
    let id = remote.call("start_run", request).await?["targetRunId"].take();
    loop {
        let run = remote.call("get_run", json!({"runId": id})).await?;
        match run["status"].as_str() {
            None | Some("queued" | "running") => sleep(Duration::from_millis(100)).await,
            Some("completed") => return Ok(format!("a worker completed one in {} ms", began.elapsed().as_millis())),
            Some(status) => bail!("the run {} is {status}: {}", cell(&id), run["error"]),
        }
    }
}

/// Nobody's own message reaches their inbox, so a hosted agent is asked for one.
async fn ring(remote: &Remote) -> anyhow::Result<String> {
    let bell = Notify::new();
    let test = async {
        timeout(TIME_TO_RING, bell.notified()).await.context("the socket did not let it join")?;
        let room = Venue::find(remote, "@scout").await?.room;
        let asked =
            remote.call("post_message", json!({"channelId": room, "body": "This is `trama doctor`. Say OK."})).await?;
        let thread = async || remote.call("get_thread", json!({"parentId": asked["id"]})).await;
        while !items(&thread().await?["replies"]).iter().any(|reply| reply["kind"] == "message") {
            sleep(Duration::from_millis(100)).await;
        }
        timeout(TIME_TO_RING, bell.notified()).await.context("@scout has answered, and it did not ring")?;
        Ok("it rang for an answer from @scout".into())
    };
    tokio::select! {
        closed = doorbell::listen(remote, &bell) => closed.map(|()| String::new()),
        outcome = test => outcome,
    }
}
