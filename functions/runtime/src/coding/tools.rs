//! The tools that need a sandbox. As operations they only admit a call, since making it needs the run.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use trama_shared::{Context, Ctx, Error, Result, input, operation::Operation, principal::Caller};

use super::{apps, bench::Work, files, harness, repository, shell};
use crate::engine::calls::SideEffect;

const SHELL: &str = "shell";
const READ_FILE: &str = "read_file";
const WRITE_FILE: &str = "write_file";
const EDIT_FILE: &str = "edit_file";
pub const SAVE_APP: &str = "save_app";
pub const OPEN_APP: &str = "open_app";
pub const OPEN_PULL_REQUEST: &str = "open_pull_request";
/// No model is offered it: it is the one call of a run that a harness leads.
pub const CODING_AGENT: &str = "coding_agent";
pub const USUAL: [&str; 7] = [SHELL, READ_FILE, WRITE_FILE, EDIT_FILE, SAVE_APP, OPEN_APP, OPEN_PULL_REQUEST];

pub fn needs_a_sandbox(tool: &str) -> bool {
    tool == CODING_AGENT || USUAL.contains(&tool)
}

fn declare<I: DeserializeOwned + JsonSchema + Send + 'static>(
    name: &'static str,
    description: &'static str,
) -> Operation {
    let admit = async |_: Ctx, who: Caller, _: I| who.workspace.features.check_zero_to_one().map(|()| Value::Null);
    Operation::read(name, description, admit).agent_tool().not_for_guests().not_for_people()
}

pub fn operations() -> [Operation; 8] {
    [
        declare::<shell::Input>(
            SHELL,
            "Run a command in the project's folder. Files stay for your next call; variables, the working folder and background processes do not.",
        ),
        declare::<files::Read>(READ_FILE, "Read a text file of the project."),
        declare::<files::Write>(WRITE_FILE, "Create or replace a file of the project."),
        declare::<files::Edit>(EDIT_FILE, "Replace one exact piece of text in a file of the project."),
        declare::<apps::Save>(
            SAVE_APP,
            "Save a folder of static files, with an index.html, as the next version of the room's web app of this title. Put the `previewUrl` in your answer. Only a person can publish it.",
        ),
        declare::<apps::Open>(
            OPEN_APP,
            "Copy the files of one of the room's apps into a folder, to revise them. Other files in it stay, so choose an empty one.",
        ),
        declare::<repository::Proposal>(
            OPEN_PULL_REQUEST,
            "Commit all changes, push this thread's branch, and open its pull request or add to it.",
        ),
        declare::<harness::Input>(CODING_AGENT, "Hand the whole task to Claude Code or Codex, in the sandbox."),
    ]
}

/// Without a network, all that a command does is in its layer, so it can simply be made again.
pub fn side_effect(ctx: &Context, tool: &str) -> SideEffect {
    match tool {
        READ_FILE => SideEffect::Read,
        SHELL | CODING_AGENT if ctx.settings.sandbox.network.is_on() => SideEffect::ExternalEffect,
        OPEN_PULL_REQUEST => SideEffect::ExternalEffect,
        _ => SideEffect::Write,
    }
}

pub(super) async fn perform(work: &mut Work<'_>, tool: &str, given: Map<String, Value>) -> Result<Value> {
    let given = &given.into();
    match tool {
        SHELL => shell::run(work, input::read(given)?).await,
        READ_FILE => files::read(work, input::read(given)?).await,
        WRITE_FILE => files::write(work, input::read(given)?).await,
        EDIT_FILE => files::edit(work, input::read(given)?).await,
        SAVE_APP => apps::save(work, input::read(given)?).await,
        OPEN_APP => apps::open(work, input::read(given)?).await,
        OPEN_PULL_REQUEST => repository::propose(work, input::read(given)?).await,
        CODING_AGENT => harness::run(work, input::read(given)?).await,
        _ => Err(Error::not_found("Tool")),
    }
}
