//! Reading the action record.

use schemars::JsonSchema;
use serde::Serialize;
use trama_shared::{
    Ctx, Result,
    input::Paging,
    operation::{Operation, audit::ActionRecord},
    principal::Caller,
    store::{More, Range},
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_actions", "Who changed the workspace's set-up and credentials, newest first.", list)
            .action()
            .for_admins(),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Actions {
    actions: Vec<ActionRecord>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, paging: Paging) -> Result<Actions> {
    let newest_first = Range { descending: true, ..paging.range() };
    let (actions, more) = ctx.store.list(&ActionRecord::of(who.workspace.id), newest_first).await?.split();
    Ok(Actions { actions, more })
}
