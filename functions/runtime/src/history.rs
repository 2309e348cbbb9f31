//! What has been said in a chat session. A question and its answer are one entry, so they always alternate.

use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Result,
    ids::{self, RunId, Uuid, WorkspaceId},
    log::Log,
    settings::ModelName,
    store::Store,
    time::Time,
};

use crate::{
    engine::Run,
    model::{Turn, excerpt},
    sessions::Session,
};

const REMEMBERED_EXCHANGES: usize = 20;
/// Less than this of an exchange is not worth showing.
const LEAST_EXCERPT: usize = 200;

#[derive(Serialize, Deserialize)]
pub struct Exchange {
    pub run: RunId,
    pub asked_at: Time,
    pub question: String,
    pub answer: String,
    pub model: Option<ModelName>,
}

pub fn exchanges(workspace: WorkspaceId, session: &Session) -> Log<Exchange> {
    Log::new(format!("history#{workspace}#{}#{}", session.owner, session.name)).with_distinct_times()
}

/// The id of the answer that a chat run gave.
pub fn answer_id(run: RunId) -> Uuid {
    ids::derived(&(run, "answer"))
}

/// The newest exchanges that fit in `bytes`. The oldest of them may be cut short.
pub(crate) async fn context(
    store: &Store,
    workspace: WorkspaceId,
    session: &Session,
    mut bytes: usize,
) -> Result<Vec<Turn>> {
    let recent = exchanges(workspace, session).window(store, None, None, REMEMBERED_EXCHANGES).await?.rows;
    let mut turns = Vec::new();
    for Exchange { question, answer, .. } in recent.into_iter().rev().map(|row| row.data.value) {
        if bytes < LEAST_EXCERPT {
            break;
        }
        let answer = excerpt(&answer, bytes - question.len().min(bytes / 2));
        let question = excerpt(&question, bytes - answer.len());
        bytes -= question.len() + answer.len();
        turns.extend([Turn::Assistant { text: answer, calls: Vec::new() }, Turn::User(question)]);
    }
    turns.reverse();
    Ok(turns)
}

/// A turn that failed leaves no trace here, so the caller can simply ask again.
pub(crate) async fn add_exchange(ctx: &Ctx, run: &Run, question: &str) -> Result<Commit> {
    let Some(reply) = run.state.answer() else { return Ok(Commit::default()) };
    let (log, model) = (exchanges(run.workspace, &run.state.spec.session), run.state.spec.model.clone());
    let exchange = Exchange {
        run: run.id,
        asked_at: run.created_at,
        question: question.into(),
        answer: reply.text.clone(),
        model,
    };
    Ok(Commit::of([log.append_at(log.head(&ctx.store).await?, ctx.now(), exchange).1]))
}
