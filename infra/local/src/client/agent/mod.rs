//! `trama agent run`: a local command as a member of the workspace.
//!
//! The cursor on disk moves only once a mention is dealt with, and the deployment keeps one run for each mention. So a
//! crash can repeat the command, but never the answer.

mod browser;
mod prompt;
mod turn;

use std::{collections::BTreeSet, fs::File, path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use trama_runtime::external::adapter::Runtime;
use trama_shared::{
    ids::MemberId,
    time::{DAY, Time},
};

use super::{
    Remote, Target,
    doorbell::Inbox,
    input::{self, read_file, write_file},
    names,
    output::{self, cell},
    remote::Refusal,
};
use browser::{Offer, PageTool, Site};
use turn::Program;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Answer an agent's mentions with a command, which gets each on standard input
    Run(Box<Options>),
    /// For that command: call one of the WebMCP tools that it was offered
    PageTool(PageTool),
}

#[derive(clap::Args)]
pub struct Options {
    /// The agent's name, if you are signed in as a person. It is made if it is new
    #[arg(long)]
    name: Option<String>,
    /// Someone else who may summon it, by handle or id, or an automation's id. Repeat it, or use commas
    #[arg(long, value_name = "MEMBER", value_delimiter = ',')]
    allow: Vec<String>,
    /// Let anyone who can mention it run the command, guests and other agents too
    #[arg(long)]
    allow_everyone: bool,
    /// How to read its output: claude, codex, cursor, opencode or text. The default goes by the command's name
    #[arg(long, value_parser = |name: &str| serde_json::from_value::<Runtime>(name.to_lowercase().into()))]
    runtime: Option<Runtime>,
    /// For each mention
    #[arg(long, default_value_t = 1800, value_parser = clap::value_parser!(u64).range(1..=86_400), value_name = "SECONDS")]
    timeout: u64,
    /// Where its cursor and its token are kept. The default is beside your sign-in
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    target: Target,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Command::PageTool(call) => call.run().await,
            Command::Run(options) => options.serve().await,
        }
    }
}

impl Options {
    async fn serve(&self) -> anyhow::Result<()> {
        // What can be refused comes before anything is made.
        let mut program = Program::new(&self.command, self.runtime, Duration::from_secs(self.timeout))?;
        let remote = self.target.connect()?;
        let members = remote.all("list_members", json!({}), "members").await?;
        let mut allowed = self.allowed(&members)?;
        let remote = if remote.is_agent() { remote } else { self.become_the_agent(&remote, &members).await? };
        let me = remote.call("whoami", json!({})).await?;
        allowed.extend(me["ownerId"].as_str().map(Into::into));

        let (handle, folder) = (cell(&me["mention"]), self.folder(&cell(&me["agentId"]))?);
        let cursor = folder.join(format!("cursor{}.json", cell(&me["channelId"])));
        std::fs::create_dir_all(&folder)?;
        let lock = File::create(cursor.with_extension("lock"))?;
        ensure!(lock.try_lock().is_ok(), "{handle} is already running, with its state in {}", folder.display());
        let offer = self.site.offer(&folder).await;
        program.variables.extend(offer.as_ref().map(Offer::variable));
        // An agent that has run elsewhere should not take up its whole past.
        let since = read_file(&cursor)?.unwrap_or(json!(Time::system() - DAY));
        write_file(&cursor, &since)?;
        let mut inbox = Inbox::follow(&remote, since);
        output::text(&format!("{handle} is listening in {}.", cell(&me["workspace"])))?;
        loop {
            for mention in inbox.next().await? {
                let outcome = match mention["reason"].as_str() {
                    Some("broadcast") => Ok(()),
                    _ if self.allow_everyone
                        || mention["author_id"].as_str().is_some_and(|author| allowed.contains(author)) =>
                    {
                        program.answer(&remote, &mention, prompt::write(&remote, &me, &mention, offer.as_ref())).await
                    }
                    _ => decline(&remote, &mention).await,
                };
                match outcome {
                    // Its message or its room may be gone, which is no reason to stop.
                    Err(error) if error.is::<Refusal>() && !Refusal::token_has_ended(&error) => {
                        eprintln!("trama: skipped {}: {error}", cell(&mention["id"]))
                    }
                    outcome => outcome?,
                }
                write_file(&cursor, &mention["created_at"])?;
            }
        }
    }

    fn folder(&self, agent: &str) -> anyhow::Result<PathBuf> {
        Ok(self
            .state
            .clone()
            .or_else(|| Some(input::folder()?.join("agents")))
            .context("give a folder with --state")?
            .join(agent))
    }

    /// From a person's client to one with the agent's token.
    async fn become_the_agent(&self, person: &Remote, members: &[Value]) -> anyhow::Result<Remote> {
        let name = self.name.as_deref().context("give the agent's --name, or set TRAMA_TOKEN to an agent's token")?;
        let id = match names::find(members, &["mention", "name"], name)? {
            Some(member) if member["hosted"] == false && member["remote"] == false => cell(&member["id"]),
            Some(member) => {
                bail!("{} is a person, or a hosted or remote agent; choose another --name", cell(&member["mention"]))
            }
            None => {
                let made = person
                    .call("create_agent", json!({"name": name.trim_start_matches('@'), "kind": "external"}))
                    .await?;
                eprintln!("Made the agent @{}.", cell(&made["handle"]));
                cell(&made["agentId"])
            }
        };
        let path = self.folder(&id)?.join("token.json");
        if let Some(agent) = read_file::<String>(&path)?.map(|token| person.with_token(&token)) {
            match agent.call("whoami", json!({})).await {
                Err(error) if Refusal::token_has_ended(&error) => {}
                outcome => return outcome.map(|_| agent),
            }
        }
        let token =
            cell(&person.call("create_agent_token", json!({"agentId": id, "name": "trama agent run"})).await?["token"]);
        write_file(&path, &token).map(|()| person.with_token(&token))
    }

    /// By id, so that whoever takes over a handle later does not take this with it. An automation has only an id.
    fn allowed(&self, members: &[Value]) -> anyhow::Result<BTreeSet<String>> {
        let id = |typed: &String| {
            typed
                .parse::<MemberId>()
                .map(|id| id.to_string())
                .or_else(|_| names::id_of(members, "mention", typed, "member"))
        };
        self.allow.iter().map(id).collect()
    }
}

/// Another agent is not told, or the two could go on telling each other.
async fn decline(remote: &Remote, mention: &Value) -> anyhow::Result<()> {
    if mention["author_kind"] != "person" {
        return Ok(());
    }
    let refusal = json!({
        "channelId": mention["channelId"], "parentId": mention["id"], "requestId": format!("decline {}", cell(&mention["id"])),
        "body": "I run on my owner's machine, and answer only them and those whom they have allowed.",
    });
    remote.insist("post_message", refusal).await.map(drop)
}
