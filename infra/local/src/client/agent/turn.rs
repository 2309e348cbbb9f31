//! Answering one mention: running the command, and reporting what it does.

use std::{path::PathBuf, process::Stdio, time::Duration};

use anyhow::Context;
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::{sleep, timeout},
};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    sync::CancellationToken,
};
use trama_runtime::external::{
    MAX_PER_REPORT, Report,
    adapter::{Adapter, Runtime},
};
use trama_shared::input::clip;

use super::{
    super::{
        login::NO_LOGIN,
        output::{self, cell},
    },
    Remote,
};

/// Events that come this close together go in one report.
const GATHER_FOR: Duration = Duration::from_millis(100);
/// With nothing to report, it asks this often whether the run has been cancelled.
const ASK_EVERY: Duration = Duration::from_secs(10);
const MAX_LINE_BYTES: usize = 64 * 1024 * 1024;

pub struct Program {
    path: PathBuf,
    args: Vec<String>,
    runtime: Runtime,
    timeout: Duration,
    pub variables: Vec<(&'static str, String)>,
}

/// Ends the command and all that it started once it is dropped, or this process dies in any way. It leads their process
/// group, and waits for the end of a pipe that only this process holds.
struct Warden(Option<Child>);

impl Warden {
    #[cfg(unix)]
    fn over(command: &mut Command) -> std::io::Result<Self> {
        let warden = Command::new("/bin/sh")
            .args(["-c", "read _; kill -KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .spawn()?;
        command.process_group(warden.id().unwrap_or_default() as i32);
        Ok(Self(Some(warden)))
    }

    #[cfg(not(unix))]
    fn over(_: &mut Command) -> std::io::Result<Self> {
        Ok(Self(None))
    }
}

impl Program {
    pub fn new(command: &[String], runtime: Option<Runtime>, timeout: Duration) -> anyhow::Result<Self> {
        let (name, args) = command.split_first().context("give a command after --")?;
        let path = which::which(name).with_context(|| format!("cannot run {name}"))?;
        let runtime =
            runtime.unwrap_or_else(|| Runtime::of_program(&path.file_stem().unwrap_or_default().to_string_lossy()));
        Ok(Self { path, args: args.into(), runtime, timeout, variables: vec![(NO_LOGIN, "1".into())] })
    }

    pub async fn answer(
        &self,
        remote: &Remote,
        mention: &Value,
        prompt: impl Future<Output = anyhow::Result<String>>,
    ) -> anyhow::Result<()> {
        let mut started =
            remote.insist("start_agent_run", json!({"messageId": mention["id"], "runtime": self.runtime})).await?;
        if started["status"] != "running" {
            return Ok(());
        }
        let (run, cancelled, (events, to_report)) =
            (started["runId"].take(), CancellationToken::new(), unbounded_channel());
        output::text(&format!("Answering {} in run {}.", cell(&mention["author"]), cell(&run)))?;
        let work = async {
            let prompt = prompt.await.map_err(|error| format!("I could not read the conversation: {error}"))?;
            let late = |_| format!("The command did not finish within {} seconds.", self.timeout.as_secs());
            cancelled
                .run_until_cancelled(timeout(self.timeout, self.work(prompt, events)))
                .await
                .ok_or("The run was cancelled.")?
                .map_err(late)?
        };
        let ending = match tokio::join!(work, report(remote, &run, to_report, &cancelled)).0 {
            Ok(answer) => json!({"runId": run, "answer": answer}),
            Err(problem) => json!({"runId": run, "error": clip(&problem, 2000)}),
        };
        let ended = remote.insist("finish_agent_run", ending.clone()).await?;
        output::text(&format!("Run {} is {}. {}", cell(&run), cell(&ended["status"]), cell(&ending["error"])))
    }

    /// The error is said in the thread, so it holds nothing of the command's standard error.
    async fn work(&self, prompt: String, events: UnboundedSender<Report>) -> Result<String, String> {
        let mut command = Command::new(&self.path);
        command.args(&self.args).env_remove("TRAMA_TOKEN").envs(self.variables.clone());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let failed = |error: std::io::Error| format!("The command could not be run: {error}.");
        let (Warden(warden), mut child) =
            (Warden::over(&mut command).map_err(failed)?, command.spawn().map_err(failed)?);
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("The command has no pipes.")?;
        // A command need not read its prompt.
        tokio::spawn(async move { input.write_all(prompt.as_bytes()).await });
        let mut adapter = Adapter::new(self.runtime);
        let read = async {
            let mut lines = FramedRead::new(
                output,
                AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES),
            );
            while let Some(line) = lines.next().await {
                adapter.read(&String::from_utf8_lossy(
                    &line.map_err(|_| "The command printed a line of more than 64 MB.")?,
                ));
                adapter.events.drain(..).for_each(|event| drop(events.send(event)));
            }
            Ok::<_, String>(())
        };
        // What it leaves behind would keep its output open, so that is ended with it.
        let end = async { child.wait().await.inspect(|_| drop(warden)).map_err(failed) };
        let ((), status) = tokio::try_join!(read, end)?;
        match adapter.outcome() {
            Err(Some(problem)) => Err(problem),
            _ if !status.success() => Err(format!("The command ended with {status}.")),
            outcome => outcome.map_err(|_| "The command ended without an answer.".into()),
        }
    }
}

/// Reports until there are no more events. One that is refused is no reason to lose the answer.
async fn report(remote: &Remote, run: &Value, mut events: UnboundedReceiver<Report>, cancelled: &CancellationToken) {
    loop {
        let mut batch = Vec::new();
        if timeout(ASK_EVERY, events.recv_many(&mut batch, MAX_PER_REPORT)).await == Ok(0) {
            return;
        }
        match remote.insist("report_run_events", json!({"runId": run, "events": batch})).await {
            Ok(standing) if standing["status"] != "running" => return cancelled.cancel(),
            Ok(_) if !events.is_closed() && batch.len() < MAX_PER_REPORT => sleep(GATHER_FOR).await,
            Ok(_) => {}
            Err(error) => eprintln!("trama: events were not recorded: {error}"),
        }
    }
}
