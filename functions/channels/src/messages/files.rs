//! Attachments. A file is uploaded to a room, and then posted there; until then only its uploader can read it.

use std::{collections::BTreeSet, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Context, Ctx, Error, Result,
    http::file::{Bytes, File},
    ids::{self, FileId, JobId, MemberId, MessageId, RoomId, WorkspaceId},
    input::Line,
    job::{self, Attempt, Handler, Job, Lane, Progress},
    operation::{Change, Form, Method, Operation, Route},
    principal::Caller,
    records::{rooms::EnteredRoom, workspace::Member},
    store::{Partition, Row, Store, Write},
};

use crate::rooms;

pub const MAX_PER_MESSAGE: usize = 10;
const UNPOSTED_IS_KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write(
            "upload_file",
            "Upload a file to a room. Post it within a day, by its id in `fileIds`.",
            upload,
        )
        .route(Route::workspace(Method::Post, "/api/v1/channels/{channel_id}/files").form(Form::Upload).status(201))
        .for_all_clients()
        .seldom_used()
        .trace("file", &["channelId", "id"])
        .preload(rooms::ROOM_IN_INPUT),
        Operation::read("get_file", "An attachment's content.", download)
            .route(Route::workspace(Method::Get, "/api/v1/channels/{channel_id}/files/{file_id}").form(Form::Download))
            .mcp_tool_for_agents_too()
            .preload(rooms::ROOM_IN_INPUT),
    ]
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    id: FileId,
    pub name: String,
    /// As told by its first bytes.
    content_type: String,
    size: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct AttachmentView {
    #[serde(flatten)]
    attachment: Attachment,
    /// It needs a credential of someone in the room.
    url: String,
}

impl Attachment {
    pub fn view(self, ctx: &Context, room: RoomId) -> AttachmentView {
        let url = format!("{}/api/v1/channels/{room}/files/{}", ctx.settings.public_url, self.id);
        AttachmentView { attachment: self, url }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Upload {
    attachment: Attachment,
    uploader: MemberId,
    message: Option<MessageId>,
}

fn uploads(workspace: WorkspaceId, room: RoomId) -> Partition<Upload> {
    Partition::new(format!("files#{workspace}#{room}"))
}

fn blob_name(room: RoomId, file: FileId) -> String {
    format!("{room}/{file}")
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NewFile {
    channel_id: RoomId,
    name: Line<255>,
    content: Bytes,
}

async fn upload(
    ctx: Ctx,
    who: Caller,
    NewFile { channel_id, name, content }: NewFile,
) -> Result<Change<AttachmentView>> {
    let room = who.require_room(&ctx, channel_id).await?;
    rooms::check_may_post(&room, &who.member)?;
    // Some clients send the whole path.
    let name = name.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or("file");
    if content.is_empty() {
        return Err(Error::invalid_field("content", "must not be empty"));
    }
    let id = FileId(ids::random());
    let attachment =
        Attachment { id, name: name.into(), content_type: content.media_type().into(), size: content.len() };
    // The timer comes first, so that no blob is ever left with nothing that knows of it.
    let mut timer = Commit::default();
    timer.queue_at(room.workspace, &EraseFile { room: room.id, file: id }, ctx.now() + UNPOSTED_IS_KEPT_FOR);
    timer.apply(&ctx).await?;
    ctx.store.put_file(room.workspace, &blob_name(room.id, id), content.0).await?;
    let upload = Upload { attachment, uploader: who.member.id, message: None };
    let commit = Commit::of([Write::create(uploads(room.workspace, room.id).key(id), &upload)]);
    Ok(Change { output: upload.attachment.view(&ctx, room.id), commit })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AFile {
    channel_id: RoomId,
    file_id: FileId,
}

async fn download(ctx: Ctx, who: Caller, input: AFile) -> Result<File> {
    let missing = || Error::not_found("File");
    let room = who.enter(&ctx, input.channel_id).await?.ok_or_else(missing)?;
    let upload = ctx.store.get(uploads(room.workspace, room.id).key(input.file_id)).await?;
    let upload =
        upload.filter(|upload| upload.message.is_some() || upload.uploader == who.member.id).ok_or_else(missing)?;
    let content = Bytes(ctx.store.file(room.workspace, &blob_name(room.id, input.file_id)).await?);
    Ok(File { name: upload.data.attachment.name, content })
}

/// Adds the writes that give the author's uploads to a new message.
pub async fn attach(
    ctx: &Ctx,
    commit: &mut Commit,
    room: &EnteredRoom,
    author: &Member,
    message: MessageId,
    files: &[FileId],
) -> Result<Vec<Attachment>> {
    if files.len() > MAX_PER_MESSAGE || BTreeSet::from_iter(files).len() < files.len() {
        return Err(Error::invalid_field("fileIds", format!("must name at most {MAX_PER_MESSAGE} files, each once")));
    }
    let keys = Vec::from_iter(files.iter().map(|file| uploads(room.workspace, room.id).key(file)));
    let found = ctx.store.get_rows(keys).await?;
    let attach = |upload: Option<Row<Upload>>| {
        let upload = upload.filter(|upload| upload.uploader == author.id && upload.message.is_none());
        let upload = upload.ok_or_else(|| {
            Error::invalid_field("fileIds", "must name files that you uploaded to this room and have not yet posted")
        })?;
        commit.write(Write::replace(&upload, &Upload { message: Some(message), ..upload.data.clone() }));
        commit.write(Write::discard(job::Record::key(room.workspace, JobId(upload.attachment.id.0))));
        Ok(upload.data.attachment)
    };
    found.into_iter().map(attach).collect()
}

/// Adds the writes that make a deleted message's files unreadable, and the jobs that erase them.
pub fn detach(ctx: &Ctx, commit: &mut Commit, room: &EnteredRoom, files: &[Attachment]) {
    for file in files {
        commit.write(Write::discard(uploads(room.workspace, room.id).key(file.id)));
        commit.queue(ctx, room.workspace, &EraseFile { room: room.id, file: file.id });
    }
}

pub async fn erase_all(store: &Store, workspace: WorkspaceId, room: RoomId) -> Result<()> {
    store.clear(&uploads(workspace, room)).await?;
    store.erase_files_in(workspace, &room.to_string()).await
}

/// Erases a file, unless a message has it.
#[derive(Serialize, Deserialize)]
struct EraseFile {
    room: RoomId,
    file: FileId,
}

impl Job for EraseFile {
    const KIND: &'static str = "erase_file";
    const LANE: Lane = Lane::Jobs;

    fn id(&self) -> JobId {
        JobId(self.file.0)
    }
}

pub fn handler() -> Handler {
    Handler::new(|ctx: Ctx, Attempt { workspace, .. }, EraseFile { room, file }| async move {
        match ctx.store.get(uploads(workspace, room).key(file)).await? {
            Some(upload) if upload.message.is_some() => return Ok(Progress::Done),
            Some(upload) => ctx.store.commit(vec![Write::delete(&upload)]).await?,
            None => {}
        }
        ctx.store.erase_file(workspace, &blob_name(room, file)).await.map(|()| Progress::Done)
    })
}
