//! A run that Claude Code or Codex leads. To the engine it is one call, and then a pull request if files have changed.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trama_channels::messages::MAX_BODY;
use trama_sandbox::{Ending, Limit, Task};
use trama_shared::{
    Error, Result,
    input::{Text, clip},
    records::workspace::Harness,
};

use super::{
    bench::Work,
    tools::{CODING_AGENT, OPEN_PULL_REQUEST},
};
use crate::{
    engine::{Decision, Effect, Fact, Stage::*, State, close, fail, through},
    external::adapter::{Adapter, Runtime},
    model::{ToolCall, Turn},
    sandbox::problem,
};

const MAX_OUTPUT_BYTES: u64 = 32 * 1024 * 1024;
const NOT_FOUND: i32 = 127;
const MAX_TITLE: usize = 72;

/// Neither asks for permission, since the sandbox is the limit. Their own records of the session stay out of the project.
fn command_of(harness: Harness) -> (Runtime, &'static str) {
    match harness {
        Harness::Claude => (
            Runtime::Claude,
            "CLAUDE_CONFIG_DIR=/tmp/claude CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
            exec claude -p --output-format stream-json --verbose --dangerously-skip-permissions",
        ),
        Harness::Codex => (
            Runtime::Codex,
            "mkdir -p /tmp/codex; CODEX_HOME=/tmp/codex \
            exec codex exec --json --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox -",
        ),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    task: Text<{ 2 * MAX_BODY }>,
}

pub(super) async fn run(work: &mut Work<'_>, Input { task }: Input) -> Result<Value> {
    let harness = work.setup.harness.ok_or_else(|| Error::conflict("This agent has no harness"))?;
    let background = work.run.state.conversation.iter().filter_map(|turn| match turn {
        Turn::System(text) | Turn::Background(text) => Some(text.as_str()),
        _ => None,
    });
    let (prompt, (runtime, script)) = (Vec::from_iter(background.chain([&*task])).join("\n\n"), command_of(harness));
    let command = work.command(script, &[], MAX_OUTPUT_BYTES);
    let (limits, mut adapter) = (command.limits, Adapter::new(runtime));
    work.sandbox.start(Task::Command(command)).await?;
    work.sandbox.feed(prompt.as_bytes()).await?;
    let (output, ending) = work.sandbox.finish(MAX_OUTPUT_BYTES).await?;
    work.redactor.redact(&String::from_utf8_lossy(&output)).lines().for_each(|line| adapter.read(line));
    // The sandbox sees every change, and the harness only those made by its own tools.
    work.reports.extend(adapter.events.drain(..).filter(|event| &*event.r#type != "file.changed"));
    match (adapter.outcome(), &ending) {
        (Ok(answer), Ending::Exited(0, _)) => Ok(json!({"answer": answer})),
        // It answers, so that its files are saved.
        (_, Ending::Stopped(Limit::Time)) if work.setup.is_warm => {
            let reason = problem(&ending, limits);
            Ok(
                json!({"answer": format!("The task is not finished. {reason}. Reply to have it go on."), "stopped": reason}),
            )
        }
        (_, Ending::Exited(NOT_FOUND, _)) => {
            Err(Error::conflict("The operator has not installed this agent's harness in the sandbox"))
        }
        (Err(Some(reason)), _) => Err(Error::conflict(clip(&reason, 2000))),
        _ => Err(Error::conflict(problem(&ending, limits))),
    }
}

pub fn decide(state: &State) -> Decision {
    let call = |name: &str, input: Value| {
        let acted = &[Acting, ObservationRecorded, Verifying][if state.stage == HumanReview { 0 } else { 1 }..];
        let stages =
            [if state.calls.all.is_empty() { &[] } else { acted }, &[Reasoning, ActionSelected, PolicyChecked, Acting]]
                .concat();
        let call = ToolCall { id: name.into(), name: name.into(), arguments: input.to_string() };
        through(state, &stages, [Fact::CallsOpened(vec![call])], Effect::Nothing)
    };
    let field = |output: &str, name: &str| Some(output.parse::<Value>().ok()?[name].as_str()?.to_owned());
    let (task, outcome) = (Turn::last_question(&state.conversation), |n: usize| state.calls.all.get(n)?.outcome());
    let answer = match outcome(0) {
        None => return call(CODING_AGENT, json!({"task": task})),
        Some(Err(failure)) => return fail(state, failure.clone()),
        Some(Ok(_)) if state.reply.is_some() => return close(state),
        Some(Ok(output)) => field(output, "answer").unwrap_or_default(),
    };
    let has_changes = state.project.as_ref().is_some_and(|draft| !draft.unpushed.is_empty());
    let is_finished =
        outcome(0).is_some_and(|made| made.as_ref().is_ok_and(|output| field(output, "stopped").is_none()));
    let ending = match outcome(1) {
        None if has_changes && is_finished && state.spec.tools.iter().any(|tool| tool == OPEN_PULL_REQUEST) => {
            let words = Vec::from_iter(task.split_whitespace().skip_while(|word| word.starts_with('@'))).join(" ");
            let title = clip(if words.is_empty() { "Changes" } else { &words }, MAX_TITLE);
            return call(OPEN_PULL_REQUEST, json!({"title": title, "body": answer}));
        }
        None => String::new(),
        Some(Ok(output)) => format!("\n\nPull request: {}", field(output, "url").unwrap_or_default()),
        Some(Err(failure)) => format!("\n\nNo pull request was opened. {}", failure.message),
    };
    Decision::note([Fact::Answered(answer + &ending)])
}
