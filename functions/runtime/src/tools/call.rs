//! Making one call that has been allowed, with its timeout and its retries.

use std::time::Duration;

use anyhow::anyhow;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};
use trama_channels::env::Redactor;
use trama_shared::{
    Ctx, Error, Kind, Result, http::request::MAX_BODY_BYTES, input::clip, operation::Call, redaction::redact,
};

use super::{Reach, Source, Tool, Toolbox};
use crate::{
    coding::Bench,
    engine::{Fact, Failure, Run, Task, calls::MAX_SHOWN_OUTPUT},
    hosted, mcp,
};

const FIRST_PAUSE: Duration = Duration::from_millis(200);

impl Toolbox {
    /// An error is Trama's own, such as the store's, and is worth another attempt at the whole job.
    pub(crate) async fn call(&self, ctx: &Ctx, run: &Run, number: usize, bench: &Mutex<Bench>) -> Result<Vec<Fact>> {
        let invocation = &run.state.calls.all[number];
        let terms = invocation.terms.as_ref().ok_or_else(|| anyhow!("a call has no terms"))?;
        let tools = self.covering(ctx, run.workspace, std::slice::from_ref(&invocation.call.name)).await?;
        let tool = match tools.find(ctx, &invocation.call.name) {
            Ok(tool) => tool,
            Err(error) => return Ok(vec![Fact::CallEnded { call: number, outcome: Err(failure(&error)), tries: 1 }]),
        };
        if matches!(tool.reach, Reach::Outside | Reach::Sandbox) {
            ctx.store.settle().await?;
        }
        let (mut tries, mut facts) = (0, Vec::new());
        let last = loop {
            tries += 1;
            let ended = |outcome| Fact::CallEnded { call: number, outcome, tries };
            let mut outcome =
                timeout(Duration::from_millis(terms.timeout_millis), try_once(ctx, run, tool, number)).await;
            // That has only admitted it. The sandbox keeps the time itself, and tells what a stopped command printed.
            if let (Reach::Sandbox, Ok(Ok(_))) = (tool.reach, &outcome) {
                let (found, output) = Box::pin(bench.lock().await.call(ctx, run, invocation)).await?;
                facts.extend(found);
                outcome = Ok(output);
            }
            let failure = match outcome {
                Ok(Ok(plan)) if tool.name() == hosted::DELEGATE => {
                    let plan: hosted::Plan = serde_json::from_str(&plan).map_err(Error::internal)?;
                    break Fact::Delegated(number, plan.resumed(ctx, run, number).await?);
                }
                Ok(Ok(output)) => break ended(Ok(output)),
                Ok(Err(error)) if error.code == Some(mcp::INTERRUPTED) && !terms.is_repeatable => {
                    break Fact::CallLost(number);
                }
                Ok(Err(error)) if error.kind == Kind::Upstream => failure(&error),
                Ok(Err(error)) if error.is_transient() => return Err(error),
                Ok(Err(error)) => break ended(Err(failure(&error))),
                Err(_) if !terms.is_repeatable => break Fact::CallLost(number),
                Err(_) => {
                    Failure::new("TOOL_TIMEOUT", format!("The tool did not finish within {} ms", terms.timeout_millis))
                }
            };
            if tries >= terms.max_attempts {
                break ended(Err(failure));
            }
            sleep(FIRST_PAUSE * 2u32.pow(tries - 1)).await;
        };
        facts.push(last);
        Ok(facts)
    }
}

fn failure(error: &Error) -> Failure {
    let code = error.code.filter(|code| code.starts_with("MCP_"));
    Failure::new(code.unwrap_or("TOOL_EXECUTION_ERROR"), redact(&error.public_message()))
}

async fn try_once(ctx: &Ctx, run: &Run, tool: &Tool, number: usize) -> Result<String> {
    let (spec, invocation) = (&run.state.spec, &run.state.calls.all[number]);
    let (mut input, is_direct) =
        (invocation.call.input().unwrap_or_default(), matches!(spec.task, Task::Tool(_) | Task::Workflow(_)));
    let output = match &tool.source {
        Source::Foreign(foreign) => {
            foreign.call(ctx, invocation.terms.as_ref().map_or("", |terms| &terms.revision), input).await?
        }
        Source::Own(operation) => {
            input.remove("requestId");
            let request = Call {
                proof: spec.proof.clone(),
                input,
                client: Some(if is_direct { "a run" } else { "an agent run" }.into()),
                // The call's place in the run, so that repeating it after a crash replays its receipt.
                retry_key: Some(format!("run:{}:{number}", run.id)),
                deltas: None,
            };
            operation.call(ctx, request).await?.data()
        }
    };
    if output.len() > MAX_BODY_BYTES {
        return Err(Error::invalid("The tool's output is larger than 4 MB"));
    }
    // What only a model will read is kept only as far as it is shown.
    let output = Redactor::of(ctx, run.workspace, spec.room).await?.redact(&output);
    Ok(if is_direct || tool.name() == hosted::DELEGATE { output } else { clip(&output, MAX_SHOWN_OUTPUT) })
}
