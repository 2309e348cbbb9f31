//! `trama runs` and `trama approve`.

use std::io::IsTerminal;

use anyhow::{Context, ensure};
use serde_json::json;
use trama_shared::ids::RunId;

use super::{
    Remote, Target, diff,
    output::{self, Format, cell, items},
};

#[derive(clap::Args)]
pub struct Runs {
    #[command(subcommand)]
    command: Option<RunsCommand>,
    /// Not only your own, but all that you can see
    #[arg(long)]
    all: bool,
    /// Such as running, waiting_human or failed, with commas between
    #[arg(long)]
    status: Option<String>,
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: u32,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum RunsCommand {
    /// Show what a run did
    Show { run: RunId },
    /// Stop a run
    Cancel { run: RunId },
    /// Take up an agent's failed or cancelled run from where it stopped
    Retry { run: RunId },
    /// Compare two runs' regression views. The exit status is 1 if they differ
    Diff { a: RunId, b: RunId },
}

impl Runs {
    pub async fn run(self) -> anyhow::Result<()> {
        let (remote, format) = (self.target.connect()?, self.format);
        match self.command {
            None => {
                let runs = remote
                    .call("list_runs", json!({"all": self.all, "status": self.status, "limit": self.limit}))
                    .await?;
                let columns = [
                    ("ID", "/id"),
                    ("STARTED", "/createdAt"),
                    ("KIND", "/kind"),
                    ("STATUS", "/status"),
                    ("AGENT", "/agentRef/id"),
                    ("TOKENS", "/usage/totalTokens"),
                    ("ERROR", "/error/message"),
                ];
                format.table(&runs["data"], &columns)
            }
            Some(RunsCommand::Show { run }) => show(&remote, run, format).await,
            Some(RunsCommand::Cancel { run }) => {
                format.either(&remote.call("cancel_run", json!({"runId": run})).await?, || "Cancelled.".into())
            }
            Some(RunsCommand::Retry { run }) => {
                let retried = remote.call("retry_run", json!({"runId": run})).await?;
                format.either(&retried, || cell(&retried["runId"]))
            }
            Some(RunsCommand::Diff { a, b }) => diff::run(&remote, a, b, format).await,
        }
    }
}

async fn show(remote: &Remote, run: RunId, format: Format) -> anyhow::Result<()> {
    let (mut events, mut after) = (Vec::new(), json!(0));
    loop {
        let mut page = remote.call("read_run_events", json!({"runId": run, "after": after, "limit": 200})).await?;
        events.extend(
            items(&page["events"])
                .iter()
                .filter(|event| format.json || !cell(&event["type"]).starts_with("fsm."))
                .cloned(),
        );
        if page["hasMore"] != true {
            return format.table(
                &events.into(),
                &[("#", "/sequence"), ("TIME", "/createdAt"), ("EVENT", "/type"), ("PAYLOAD", "/payload")],
            );
        }
        after = page["nextAfter"].take();
    }
}

#[derive(clap::Args)]
pub struct Approve {
    /// A task's id, or a run's if it has one task. Without it, the tasks are listed
    task: Option<String>,
    /// Say no instead
    #[arg(long, requires = "task")]
    reject: bool,
    #[arg(long, requires = "task")]
    reason: Option<String>,
    /// For admins: this agent need not ask for this tool again
    #[arg(long, requires = "task", conflicts_with = "reject")]
    always: bool,
    /// Do not ask, even on a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

impl Approve {
    pub async fn run(self) -> anyhow::Result<()> {
        let remote = self.target.connect()?;
        let pending = remote.all("list_human_tasks", json!({}), "data").await?;
        let Some(id) = self.task.map(|id| id.trim().to_lowercase()) else {
            let columns =
                [("TASK", "/taskId"), ("ASKED", "/requestedAt"), ("FOR", "/subjectRef"), ("INPUT", "/metadata/input")];
            return self.format.table(&pending.into(), &columns);
        };
        let mut found = pending.iter().filter(|task| task["taskId"] == id || task["runId"] == id);
        let task =
            found.next().with_context(|| format!("no task {id} waits for you; `trama approve` lists those that do"))?;
        ensure!(found.next().is_none(), "that run has several tasks; `trama approve` lists their ids");
        let subject = format!("{} {}", cell(&task["subjectRef"]), cell(&task["metadata"]["input"]));
        if !self.yes && !self.reject && std::io::stdin().is_terminal() {
            let question = format!("{}.\n{subject}\nApprove? [y/N] ", cell(&task["reason"]));
            ensure!(
                super::input::ask(&output::printable(&question), false)?.trim().to_lowercase().starts_with('y'),
                "nothing was decided"
            );
        }
        let decision = json!({
            "runId": task["runId"], "taskId": task["taskId"], "decision": if self.reject { "rejected" } else { "approved" },
            "expectedRevision": task["revision"], "expectedSubjectHash": task["subjectHash"], "reason": self.reason, "alwaysAllow": self.always,
        });
        let decided = remote.call("decide_human_task", decision).await?;
        self.format.either(&decided, || format!("{} {subject}", if self.reject { "Rejected" } else { "Approved" }))
    }
}
