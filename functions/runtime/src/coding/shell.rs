//! `shell`.

use std::{sync::LazyLock, time::Instant};

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trama_sandbox::{Ending, Task};
use trama_shared::{
    Result,
    input::{Text, clip},
};

use super::bench::Work;
use crate::{external::Report, sandbox::problem};

const MAX_OUTPUT_BYTES: u64 = 8 * 1024 * 1024;
/// Of the start and of the end of the output. A failure is usually at the end.
const SHOWN_BYTES: (usize, usize) = (4000, 12_000);
/// The options come first, and then the command.
const IN_BASH: &str = r#"exec 2>&1; command -v bash >/dev/null && exec bash $1 -c "$2"; exec sh -c "$2""#;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    command: Text<30_000>,
}

/// What follows the last of its programs that is a usual way to test, lint or build.
fn after_check(command: &str) -> Option<&str> {
    static CHECK: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x) (^|[;&|\n(]) \s* (\w+=\S*\s+)* (timeout\s+\w+\s+)? ([\w./-]*/)? (
            (npm|pnpm|yarn|bun|deno|cargo|go|make|just|mvn|gradlew?|dotnet|mix)\s+(run\s+)?
                (test|nextest|check|lint|clippy|vet|typecheck|build)
            | ((npx|uv\s+run|bundle\s+exec|python3?(\s+-m)?|node|bash|sh)\s+)?
                (pytest|unittest|tox|mypy|ruff\s+check|jest|vitest|mocha|tsc|eslint|rspec|--test|[\w./-]*(test|check)[\w.-]*\.(sh|py|[cm]?js))
            )\b";
        Regex::new(pattern).expect("a valid pattern")
    });
    // What follows `<<` is a file's text.
    let last = CHECK.find_iter(command.split("<<").next()?).last()?;
    Some(command[last.end()..].trim_end())
}

fn ends_of(text: &str) -> String {
    let (head, tail) =
        (text.floor_char_boundary(SHOWN_BYTES.0), text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES.1)));
    if tail <= head {
        text.into()
    } else {
        format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
    }
}

pub(super) async fn run(work: &mut Work<'_>, Input { command }: Input) -> Result<Value> {
    let (check, began) = (after_check(&command), Instant::now());
    // A check that is piped into `tail` has still failed.
    let task = work.command(IN_BASH, &[if check.is_some() { "-o pipefail" } else { "" }, &command], MAX_OUTPUT_BYTES);
    let limits = task.limits;
    work.sandbox.start(Task::Command(task)).await?;
    let (output, ending) = work.sandbox.finish(MAX_OUTPUT_BYTES).await?;
    let code = if let Ending::Exited(code, _) = ending { Some(code) } else { None };
    if let Some(rest) = check {
        // Then the status is another program's.
        let passed = (![";", "||", "\n"].iter().any(|sign| rest.contains(sign))).then_some(code == Some(0));
        let (command, millis) = (clip(&command, 1000), began.elapsed().as_millis() as u64);
        let check = json!({"command": command, "passed": passed, "exitCode": code, "durationMs": millis});
        work.reports.push(Report::new("check.completed", check));
    }
    // Secrets go first, since half of one would no longer be recognised.
    let mut result =
        json!({"exitCode": code, "output": ends_of(&work.redactor.redact(&String::from_utf8_lossy(&output)))});
    if code.is_none() {
        result["error"] = problem(&ending, limits).into();
    }
    Ok(result)
}
