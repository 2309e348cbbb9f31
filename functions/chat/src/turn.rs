//! One question and its answer.

use std::time::Duration;

use anyhow::anyhow;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_runtime::{
    engine::{self, Phase, Run, Task},
    history,
    model::{self, Usage},
    sessions::{Session, SessionName, Submission},
};
use trama_shared::{
    Ctx, Error, Kind, Result,
    doorbell::{Topic, Vigil},
    ids::{self, RunId, Uuid},
    input::{Line, Text},
    job::Handler,
    operation::{Method, Operation},
    principal::Caller,
    records::credentials::Permission,
    secrets::{Fingerprint, redact},
    settings::Provider,
};

/// How long a turn waits behind its session's others. CloudFront gives up after 120 s.
const LONGEST_WAIT: Duration = Duration::from_secs(100);

pub fn operation() -> Operation {
    let driver = engine::handler(trama_runtime::toolbox());
    let description = "Send a message to the model and get its answer. A session's turns go one at a time.";
    Operation::read("chat", description, move |ctx, who, input| chat(ctx, who, input, driver.clone()))
        .starting_a_run()
        .route(crate::route(Method::Post, "/api/v1/chat").field_code("message", "INVALID_MESSAGE"))
        .not_for_guests()
        .api_key(Permission::ChatWrite)
        .trace("run", &["sessionId", "runId"])
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Question {
    /// Without it, a new session begins.
    session_id: Option<SessionName>,
    message: Text<1_000_000>,
    /// An alias such as `default`, or a configured model's name.
    model: Option<Line<200>>,
    provider: Option<Provider>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Answer {
    session_id: String,
    run_id: RunId,
    message_id: Uuid,
    content: String,
    model: String,
    provider: Provider,
    finish_reason: String,
    usage: Usage,
}

async fn chat(ctx: Ctx, who: Caller, question: Question, driver: Handler) -> Result<Answer> {
    let (workspace, key) = (who.workspace.id, who.notes.retry_key.as_deref());
    // A repeated request must arrive at the session that its first try began.
    let new_session =
        || format!("sess_{}", key.map_or_else(ids::random, |key| ids::derived(&(who.member.id, key))).simple());
    let session =
        Session { owner: who.member.id, name: question.session_id.clone().map_or_else(new_session, Into::into) };
    let submission = Submission {
        run: session.run_id(workspace, key),
        user: who.member.id,
        key: key.map(|key| (key.into(), Fingerprint::of(&question))),
        model: Some(model::choose(&ctx.settings, question.model.as_deref())?),
        task: Task::Chat { message: redact(question.message.trim()).into() },
    };
    session.submit(&ctx, workspace, &submission, Some(&driver)).await?;

    let mut vigil = Vigil::start(&*ctx.doorbell, Topic::RunEnd(submission.run), LONGEST_WAIT);
    let mut run = Run::load(&ctx.store, workspace, submission.run)
        .await?
        .ok_or_else(|| anyhow!("a submitted run has no ledger"))?;
    run.await_end(&ctx.store, &mut vigil).await?;
    answer(session, run)
}

fn answer(session: Session, Run { id, state, .. }: Run) -> Result<Answer> {
    match (state.phase, state.reply, state.spec.model) {
        (Phase::Completed, Some(reply), Some(model)) => Ok(Answer {
            session_id: session.name,
            run_id: id,
            message_id: history::answer_id(id),
            content: reply.text,
            model: model.name,
            provider: model.provider,
            finish_reason: reply.finish_reason,
            usage: state.usage,
        }),
        (Phase::Failed(failure), ..) => Err(Error::new(Kind::Upstream, format!("{} (run {id})", failure.message))),
        _ => Err(Error::new(
            Kind::Unavailable,
            format!("The turn has not ended yet, and goes on. Follow it at /api/v1/runtime/runs/{id}"),
        )),
    }
}
