//! Reading and setting the workspace's and a room's budget, and telling admins when the workspace's runs low.

use schemars::JsonSchema;
use serde::Deserialize;
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{JobId, RoomId, Uuid, WorkspaceId},
    input::{Nothing, Patch},
    job::{Attempt, Handler, Progress},
    operation::{Change, Method, Operation, Route},
    principal::Caller,
    records::{
        budgets::{Account, BudgetNotice, BudgetView, Credits, NOTICE_AT_PERCENT},
        rooms::EnteredRoom,
        workspace::Member,
    },
    store::retry,
};

use crate::{
    messages::{Draft, Voice, compose},
    once::Once,
    rooms::{ARoom, ROOM_IN_INPUT, dms},
};

pub fn operations() -> Vec<Operation> {
    let route = |method| Route::workspace(method, "/api/v1/channels/{channelId}/budget").in_camel_case();
    let set = |operation: Operation| operation.action().for_admins().audit("budget", &["channelId", "monthlyCredits"]);
    vec![
        Operation::read("get_channel_budget", "A room's monthly budget for agents, and where it stands.", get_of_room)
            .route(route(Method::Get))
            .action()
            .not_for_guests()
            .preload(ROOM_IN_INPUT),
        set(Operation::write("set_channel_budget", "Set a room's monthly budget, or clear it.", set_of_room))
            .route(route(Method::Put)),
        Operation::read(
            "get_workspace_budget",
            "The monthly budget for all the workspace's model calls.",
            get_of_workspace,
        )
        .action()
        .not_for_guests(),
        set(Operation::write(
            "set_workspace_budget",
            "Set that budget, or go back to the operator's default.",
            set_of_workspace,
        )),
    ]
}

async fn get_of_room(ctx: Ctx, who: Caller, input: ARoom) -> Result<BudgetView> {
    BudgetView::load(&ctx, who.workspace.id, Account::Room(who.require_room(&ctx, input.channel_id).await?.id)).await
}

async fn get_of_workspace(ctx: Ctx, who: Caller, _: Nothing) -> Result<BudgetView> {
    BudgetView::load(&ctx, who.workspace.id, Account::Workspace).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SetOfRoom {
    channel_id: RoomId,
    #[serde(default, alias = "monthly_credits")]
    monthly_credits: Patch<Credits>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SetOfWorkspace {
    #[serde(default)]
    monthly_credits: Patch<Credits>,
}

async fn set(ctx: &Ctx, workspace: WorkspaceId, account: Account, limit: Patch<Credits>) -> Result<Change<BudgetView>> {
    if matches!(limit, Patch::Keep) {
        return Err(Error::invalid_field("monthlyCredits", "is required; null clears it"));
    }
    let (output, write) = BudgetView::set(ctx, workspace, account, limit.value()).await?;
    Ok(Change { output, commit: Commit::of([write]) })
}

async fn set_of_room(ctx: Ctx, who: Caller, input: SetOfRoom) -> Result<Change<BudgetView>> {
    let room = who.require_room(&ctx, input.channel_id).await?;
    set(&ctx, room.workspace, Account::Room(room.id), input.monthly_credits).await
}

async fn set_of_workspace(ctx: Ctx, who: Caller, input: SetOfWorkspace) -> Result<Change<BudgetView>> {
    set(&ctx, who.workspace.id, Account::Workspace, input.monthly_credits).await
}

pub fn notice_handler() -> Handler {
    Handler::new(|ctx: Ctx, Attempt { workspace, job, .. }, notice: BudgetNotice| async move {
        for admin in &Member::admins(&ctx.store, workspace).await? {
            retry(|| tell(&ctx, workspace, job, admin, &notice)).await?;
        }
        Ok(Progress::Done)
    })
}

/// In the admin's DM with themselves, which nobody else reads.
async fn tell(ctx: &Ctx, workspace: WorkspaceId, job: JobId, admin: &Member, notice: &BudgetNotice) -> Result<()> {
    let Some(once) = Once::first(ctx, workspace, &(job, admin.id)).await? else { return Ok(()) };
    let (dm, commit) = dms::find_or_create(&ctx.store, workspace, std::slice::from_ref(admin)).await?;
    commit.apply(ctx).await?;
    let Some(room) = EnteredRoom::load(&ctx.store, workspace, admin, dm).await? else { return Ok(()) };
    let body = format!(
        "This workspace has spent {} of its {} credits for the month, which is over {NOTICE_AT_PERCENT}%. When they are gone, agents, chat and runs \
        stop until the next month. An admin raises the budget with `set_workspace_budget`.",
        notice.spent, notice.limit.0,
    );
    let draft = Draft { author: &Member::impersonal(Uuid::nil(), "Trama"), body, parent: None, voice: Voice::Alert };
    once.apply(ctx, compose(ctx, &room, draft).await?.commit).await
}
