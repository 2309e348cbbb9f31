//! A place where commands can run. A driver only starts one and carries messages to its guest, so all that is built on
//! it is the same on one machine and on AWS.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod microvm;
#[cfg(target_os = "linux")]
mod proxy;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Serialize;
use trama_sandbox::{CHUNK, Command, Ending, Limit, Limits, MAX_FILES, MAX_PROCESSES, Reply, Request, Task};
use trama_shared::{
    Context, Ctx, Error, Kind, Result, ids::WorkspaceId, input::clip, records::funds::Allowance, settings::SandboxHost,
};

/// The guest keeps a command to its time. This much more, and it is the guest that has failed.
const GRACE: Duration = Duration::from_secs(60);

#[async_trait]
trait Link: Send + Sync {
    async fn exchange(&mut self, request: Vec<u8>) -> anyhow::Result<Bytes>;

    /// Dropping one ends it too, though perhaps not at once.
    async fn close(self: Box<Self>);
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SandboxStatus")]
pub struct Availability {
    available: bool,
    /// `bubblewrap` or `microvm`.
    driver: Option<&'static str>,
    /// Why there is none.
    reason: Option<String>,
    /// Whether commands can reach any host.
    network: bool,
}

pub fn availability(ctx: &Context) -> Availability {
    let (found, network) = (driver(ctx), ctx.settings.sandbox.network.is_on());
    Availability { available: found.is_ok(), driver: found.ok(), reason: found.err().map(Into::into), network }
}

/// Its name, or why there is none.
pub fn driver(ctx: &Context) -> Result<&'static str, &str> {
    match &ctx.settings.sandbox.host {
        SandboxHost::None(reason) => Err(reason),
        SandboxHost::MicroVms(_) => Ok("microvm"),
        #[cfg(target_os = "linux")]
        SandboxHost::Bubblewrap(machine) => bubblewrap::problem(machine).map_or(Ok("bubblewrap"), Err),
        #[cfg(not(target_os = "linux"))]
        SandboxHost::Bubblewrap(_) => Err("A sandbox on one machine needs Linux"),
    }
}

pub(crate) async fn serves(ctx: &Context, workspace: WorkspaceId) -> Result<bool> {
    Ok(ctx.settings.sandbox.is_for_outsiders || !Allowance::load(ctx, workspace).await?.is_an_outsiders())
}

fn broken(cause: anyhow::Error) -> Error {
    tracing::warn!(error = format!("{cause:#}"), "a sandbox failed");
    Error::new(Kind::Upstream, "The sandbox did not start, or stopped answering")
}

pub struct Sandbox {
    link: Box<dyn Link>,
    pub limits: Limits,
    /// Of the task that is under way.
    deadline: Option<Instant>,
}

impl Sandbox {
    /// An empty one. On one machine it waits for a place.
    pub async fn open(ctx: &Ctx) -> Result<Self> {
        let settings = &ctx.settings.sandbox;
        driver(ctx).map_err(|reason| Error::conflict(format!("There is no sandbox. {reason}")))?;
        let link: Box<dyn Link> = match &settings.host {
            SandboxHost::MicroVms(service) => Box::new(microvm::start(ctx, service).await.map_err(broken)?),
            #[cfg(target_os = "linux")]
            SandboxHost::Bubblewrap(machine) => Box::new(bubblewrap::start(ctx, machine).await.map_err(broken)?),
            _ => return Err(broken(anyhow::anyhow!("it has no driver"))),
        };
        let limits =
            Limits { millis: settings.seconds * 1000, memory_bytes: settings.memory_bytes, output_bytes: CHUNK as u64 };
        Ok(Self { link, limits, deadline: None })
    }

    pub async fn close(self) {
        self.link.close().await;
    }

    /// One whose task was left halfway is of no more use.
    pub fn is_busy(&self) -> bool {
        self.deadline.is_some()
    }

    async fn ask(&mut self, request: Request) -> Result<Reply> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let exchange =
            tokio::time::timeout(left.unwrap_or_default(), self.link.exchange(trama_sandbox::encode(&request)));
        async { trama_sandbox::decode(&exchange.await??) }.await.map_err(broken)
    }

    async fn tell(&mut self, request: Request) -> Result<()> {
        self.ask(request)
            .await?
            .ending
            .map_or(Ok(()), |ending| Err(broken(anyhow::anyhow!(problem(&ending, self.limits)))))
    }

    pub async fn start(&mut self, task: Task) -> Result<()> {
        self.deadline = Some(Instant::now() + Duration::from_millis(self.limits.millis) + GRACE);
        self.tell(Request::Start(task)).await
    }

    pub async fn feed(&mut self, bytes: &[u8]) -> Result<()> {
        for chunk in bytes.chunks(CHUNK) {
            self.tell(Request::Feed(Bytes::copy_from_slice(chunk))).await?;
        }
        Ok(())
    }

    pub async fn drain(&mut self) -> Result<Reply> {
        let reply = self.ask(Request::Drain).await?;
        self.deadline.take_if(|_| reply.ending.is_some());
        Ok(reply)
    }

    /// The rest of the task's output, and how it ended.
    pub async fn finish(&mut self, max_bytes: u64) -> Result<(Vec<u8>, Ending)> {
        let mut output = Vec::new();
        while output.len() as u64 <= max_bytes + 1 {
            let reply = self.drain().await?;
            output.extend_from_slice(&reply.output);
            if let Some(ending) = reply.ending {
                return Ok((output, ending));
            }
        }
        Err(broken(anyhow::anyhow!("the guest let a command pass its limit of output")))
    }

    /// The same, for a task that is to succeed.
    pub async fn succeed(&mut self, max_bytes: u64) -> Result<Vec<u8>> {
        match self.finish(max_bytes).await? {
            (output, Ending::Exited(0, _) | Ending::Done(_)) => Ok(output),
            (_, ending) => Err(Error::conflict(problem(&ending, Limits { output_bytes: max_bytes, ..self.limits }))),
        }
    }

    /// One of Trama's own scripts, which gets none of the room's values.
    pub fn script(&self, script: &str, args: &[&str], max_bytes: u64) -> Task {
        let (script, args) = (format!("set -e\n{script}"), args.iter().map(|arg| (*arg).into()).collect());
        Task::Command(Command {
            script,
            args,
            env: Vec::new(),
            limits: Limits { output_bytes: max_bytes, ..self.limits },
        })
    }

    /// What such a script prints.
    pub async fn run(&mut self, script: &str, args: &[&str], input: &[u8], max_bytes: u64) -> Result<Vec<u8>> {
        self.start(self.script(script, args, max_bytes)).await?;
        self.feed(input).await?;
        self.succeed(max_bytes).await
    }

    pub async fn perform(&mut self, task: Task) -> Result<()> {
        self.start(task).await?;
        self.succeed(0).await.map(drop)
    }
}

/// Why a task did not succeed.
pub fn problem(ending: &Ending, limits: Limits) -> String {
    let passed = |what: String| format!("It was stopped at the limit of {what}");
    match ending {
        Ending::Exited(code, errors) if errors.trim().is_empty() => format!("It ended with the status {code}"),
        Ending::Exited(_, reason) | Ending::Failed(reason) => clip(reason.trim(), 2500),
        Ending::Stopped(Limit::Time) => passed(format!("{} seconds", limits.millis as f64 / 1000.0)),
        Ending::Stopped(Limit::Memory) => passed(format!("{} MB of memory", limits.memory_bytes >> 20)),
        Ending::Stopped(Limit::Output) => passed(format!("{} MB of output", limits.output_bytes >> 20)),
        Ending::Stopped(Limit::Processes) => passed(format!("{MAX_PROCESSES} processes and threads")),
        Ending::Stopped(Limit::Files) => passed(format!("{MAX_FILES} files")),
        Ending::Done(_) => "It gave an answer that does not fit".into(),
    }
}
