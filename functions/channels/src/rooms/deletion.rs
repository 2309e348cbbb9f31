//! Deleting a room: at once for its members, and then item by item.

use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Result,
    ids::RoomId,
    job::{Attempt, Handler, Job, Lane, Progress},
    operation::{Change, Done, Operation},
    principal::Caller,
    records::{
        budgets::Account,
        handovers::RoomDeleted,
        rooms::{Seat, Visibility},
    },
    store::{Range, Write},
};

use super::{ARoom, ROOM_IN_INPUT, enter_channel};
use crate::{
    artifacts, automations, env, links,
    messages::{Feed, files, pins},
    project,
};

const POSTS_PER_ATTEMPT: usize = 200;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write(
            "delete_channel",
            "Delete a room with its messages and files, for good. A private room's tasks go with it.",
            delete,
        )
        .action()
        .for_admins()
        .destructive()
        .confirm("delete channel permanently")
        .audit("channel", &["channelId"])
        .preload(ROOM_IN_INPUT),
    ]
}

async fn delete(ctx: Ctx, who: Caller, input: ARoom) -> Result<Change<Done>> {
    let room = enter_channel(&ctx, &who, input.channel_id).await?;
    let mut commit = Commit::of([Write::delete(room.row())]);
    commit.write_all(room.name_key(room.workspace).map(Write::discard));
    commit.queue(&ctx, room.workspace, &EraseRoom { room: room.id });
    commit.queue(
        &ctx,
        room.workspace,
        &RoomDeleted { room: room.id, was_public: room.visibility == Visibility::Public },
    );
    Ok(Change::done(commit))
}

#[derive(Serialize, Deserialize)]
struct EraseRoom {
    room: RoomId,
}

impl Job for EraseRoom {
    const KIND: &'static str = "erase_room";
    const LANE: Lane = Lane::Jobs;
}

pub fn handler() -> Handler {
    Handler::new(erase)
}

/// A thread goes before the post that leads to it.
async fn erase(ctx: Ctx, Attempt { workspace, .. }: Attempt, job: EraseRoom) -> Result<Progress<EraseRoom>> {
    let (store, feed) = (&ctx.store, Feed::room(job.room));
    let posts = store.query(feed.log(workspace).partition(), Range::first(POSTS_PER_ATTEMPT)).await?.rows;
    for post in posts.iter().filter(|post| post.value.last_reply_at.is_some()) {
        store.clear(Feed::thread(feed.place(post.seq)).log(workspace).partition()).await?;
    }
    store.remove_unchanged(&posts).await?;
    if !posts.is_empty() {
        return Ok(Progress::Continue(job));
    }
    store.clear(&Seat::of(workspace, job.room)).await?;
    store.clear(&pins::of(workspace, job.room)).await?;
    links::erase_all(store, workspace, job.room).await?;
    automations::erase_all(store, workspace, job.room).await?;
    artifacts::erase_all(store, workspace, job.room).await?;
    project::erase(store, workspace, job.room).await?;
    store
        .commit(vec![Write::discard(env::key(workspace, job.room)), Account::Room(job.room).set_limit(workspace, None)])
        .await?;
    files::erase_all(store, workspace, job.room).await.map(|()| Progress::Done)
}
