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

use crate::{engine::Run, model::Turn, sessions::Session};

/// How much of a session's past the model is shown.
const REMEMBERED_EXCHANGES: usize = 20;
const REMEMBERED_BYTES: usize = 24_000;

#[derive(Serialize, Deserialize)]
pub struct Exchange {
    pub run: RunId,
    pub asked_at: Time,
    pub question: String,
    pub answer: String,
    pub model: Option<ModelName>,
}

pub fn exchanges(workspace: WorkspaceId, session: &Session) -> Log<Exchange> {
    Log::new(format!("history#{workspace}#{}#{}", session.owner, session.name))
}

/// The id of the answer that a chat run gave.
pub fn answer_id(run: RunId) -> Uuid {
    ids::derived(&(run, "answer"))
}

pub(crate) async fn context(store: &Store, workspace: WorkspaceId, session: &Session) -> Result<Vec<Turn>> {
    let recent = exchanges(workspace, session).window(store, None, None, REMEMBERED_EXCHANGES).await?.rows;
    let (mut turns, mut bytes) = (Vec::new(), 0);
    for Exchange { question, answer, .. } in recent.into_iter().rev().map(|row| row.data.value) {
        bytes += question.len() + answer.len();
        // The newest is kept whatever its size: the model has taken it once, and a follow-up is about it.
        if bytes > REMEMBERED_BYTES && !turns.is_empty() {
            break;
        }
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
