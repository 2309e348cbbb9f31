//! Listing runs.

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use trama_shared::{
    Ctx, Result,
    input::{self, Choice, Flag, Limit, ListCursor},
    operation::{Form, Method, Operation, Route},
    principal::Caller,
    records::runs::RunStatus,
    store::Range,
};

use super::{run::RunView, visible};
use crate::{
    engine::{Run, listing::List},
    sessions::SessionName,
    shelf::Listed,
};

const READ_AT_ONCE: usize = 16;
/// How many runs a request with a filter looks through.
const EXAMINED: usize = 200;

pub fn operation() -> Operation {
    Operation::read("list_runs", "Runs, newest first, without their input and output. With a filter, a page can be short and still have a cursor.", list)
        .route(Route::runtime(Method::Get, "/api/v1/runtime/runs").form(Form::Whole))
        .not_for_guests()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ListRuns {
    /// Not only the caller's own, but all that they can see. Others' chat turns are listed only with the one status `waiting_human`.
    all: Option<Flag>,
    status: Option<input::List<Choice<RunStatus>>>,
    session_id: Option<SessionName>,
    #[serde(default)]
    limit: Limit<20, 200>,
    cursor: Option<ListCursor>,
}

async fn list(ctx: Ctx, who: Caller, input: ListRuns) -> Result<Listed<RunView>> {
    let (workspace, limit, is_all) = (who.workspace.id, input.limit.get(), input.all.unwrap_or_default().0);
    let wanted = input.status.map(|statuses| Vec::from_iter(statuses.0.into_iter().map(|status| status.0)));
    let source = match wanted.as_deref() {
        Some([RunStatus::WaitingHuman]) => List::Waiting,
        _ if is_all => List::Workspace,
        _ => List::Of(who.member.id),
    };
    let examined = if is_all || wanted.is_some() || input.session_id.is_some() { EXAMINED } else { limit };
    let page = ctx
        .store
        .list(&source.of(workspace), Range { beyond: input.cursor.map(Into::into), descending: true, limit: examined })
        .await?;
    let candidates =
        page.rows.iter().map(|row| row.data).filter(|listing| is_all || listing.user == who.member.id).collect();
    let store = &ctx.store;
    let mut runs = stream::iter(visible(&ctx, &who, candidates).await?)
        .map(|listing| Run::require(store, workspace, listing.run))
        .buffered(READ_AT_ONCE);
    let mut data = Vec::new();
    while let Some(run) = runs.try_next().await? {
        let is_of_session = input.session_id.as_deref().is_none_or(|name| name == run.state.spec.session.name);
        if is_of_session && wanted.as_ref().is_none_or(|wanted| wanted.contains(&run.state.status())) {
            data.push(RunView::brief(&run));
        }
        if let Some(at) = page
            .rows
            .iter()
            .position(|row| data.len() == limit && row.run == run.id)
            .filter(|at| at + 1 < page.rows.len())
        {
            return Ok(Listed { data, more: Some(page.rows[at].key.address.sort.clone()).into() });
        }
    }
    Ok(Listed { data, more: page.cursor().into() })
}
