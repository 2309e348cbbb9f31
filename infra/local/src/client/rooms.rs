//! `trama post`, `read` and `mentions`.

use serde_json::{Value, json};
use trama_shared::{
    ids::{MessageId, RoomId},
    time::{DAY, Moment, Time},
};

use super::{
    Remote, Target,
    doorbell::Inbox,
    names::id_of,
    output::{Format, cell, items},
};

const MESSAGE_COLUMNS: [(&str, &str); 5] =
    [("ID", "/id"), ("TIME", "/created_at"), ("FROM", "/author"), ("REPLIES", "/reply_count"), ("MESSAGE", "/body")];

/// A room, or a thread in it.
pub struct Venue {
    pub room: RoomId,
    thread: Option<MessageId>,
}

impl Venue {
    /// From a room's name or id, `@handle` for a DM, or a message's id or URL for its thread.
    pub async fn find(remote: &Remote, typed: &str) -> anyhow::Result<Self> {
        let typed = typed.trim();
        let id = match typed.strip_prefix('@') {
            _ if typed.contains("://") => {
                cell(&remote.call("resolve_message_link", json!({"url": typed})).await?["message"]["id"])
            }
            Some(_) => {
                let member =
                    id_of(&remote.all("list_members", json!({}), "members").await?, "mention", typed, "member")?;
                cell(&remote.call("open_dm", json!({"memberIds": [member]})).await?["channelId"])
            }
            None if typed.parse::<RoomId>().is_ok() => typed.into(),
            None => id_of(&remote.all("list_channels", json!({}), "channels").await?, "name", typed, "room")?,
        };
        // A room's id spells the place before its first message.
        let id: MessageId = id.parse().map_err(anyhow::Error::msg)?;
        Ok(Self { room: id.place().room, thread: (id.place().post > 0).then_some(id) })
    }
}

/// The messages, each followed by its newest replies. An agent's answers are all in threads.
pub async fn with_replies(remote: &Remote, messages: &[Value]) -> anyhow::Result<Vec<Value>> {
    let unfold = async |message: &Value| {
        let thread = match message["reply_count"] == 0 {
            true => Value::Null,
            false => remote.call("get_thread", json!({"parentId": message["id"]})).await?,
        };
        let replies = items(&thread["replies"]).iter().filter(|reply| reply["kind"] != "progress");
        anyhow::Ok(Vec::from_iter([message].into_iter().chain(replies).cloned()))
    };
    Ok(futures::future::try_join_all(messages.iter().map(unfold)).await?.concat())
}

#[derive(clap::Args)]
pub struct Post {
    /// A room's name or id, @handle for a DM, or a message's id or URL to reply in its thread
    to: String,
    /// Markdown. Without it, standard input is posted. Put -- before text that begins with a hyphen
    #[arg(allow_negative_numbers = true)]
    words: Vec<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

impl Post {
    pub async fn run(self) -> anyhow::Result<()> {
        let remote = self.target.connect()?;
        let Venue { room, thread } = Venue::find(&remote, &self.to).await?;
        let body = if self.words.is_empty() || self.words == ["-"] {
            super::input::read_text("-")?.trim_end().into()
        } else {
            self.words.join(" ")
        };
        let posted = remote.call("post_message", json!({"channelId": room, "parentId": thread, "body": body})).await?;
        self.format.either(&posted, || cell(&posted["id"]))
    }
}

#[derive(clap::Args)]
pub struct Read {
    /// A room's name or id, @handle for a DM, or a message's id or URL for its thread
    from: Option<String>,
    /// Up to 200
    #[arg(long, short = 'n', default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=200))]
    limit: u32,
    /// Only what came before this message or time
    #[arg(long)]
    before: Option<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

impl Read {
    pub async fn run(self) -> anyhow::Result<()> {
        let remote = self.target.connect()?;
        let Some(from) = &self.from else {
            let rooms = remote.all("list_channels", json!({}), "channels").await?.into();
            return self
                .format
                .table(&rooms, &[("ID", "/id"), ("KIND", "/kind"), ("NAME", "/name"), ("TOPIC", "/topic")]);
        };
        let (Venue { room, thread }, limit, before) = (Venue::find(&remote, from).await?, self.limit, &self.before);
        let messages =
            match thread {
                None => remote
                    .call("read_channel", json!({"channelId": room, "limit": limit, "before": before}))
                    .await?["messages"]
                    .take(),
                Some(id) => {
                    let thread =
                        remote.call("get_thread", json!({"parentId": id, "limit": limit, "before": before})).await?;
                    thread.get("root").into_iter().chain(items(&thread["replies"])).cloned().collect()
                }
            };
        let is_unfolded = room.is_dm() && thread.is_none();
        let messages = if is_unfolded { with_replies(&remote, items(&messages)).await?.into() } else { messages };
        self.format.table(&messages, &MESSAGE_COLUMNS)
    }
}

#[derive(clap::Args)]
pub struct Mentions {
    /// Go on printing new ones as they come: a line each, with --json an object each
    #[arg(long, short)]
    follow: bool,
    /// A date, or the `created_at` of the last one that you have handled. The default is a week ago, or now with --follow
    #[arg(long)]
    since: Option<Moment>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

impl Mentions {
    pub async fn run(self) -> anyhow::Result<()> {
        let (remote, usual) =
            (self.target.connect()?, if self.follow { Time::system() } else { Time::system() - DAY * 7 });
        let mut since = json!(self.since.map_or(usual, Moment::start));
        if self.follow {
            return self.print_as_they_come(Inbox::follow(&remote, since)).await;
        }
        let mut all = Vec::new();
        loop {
            let mut page = remote.call("list_mentions", json!({"since": since, "limit": 200})).await?;
            all.extend(items(&page["mentions"]).iter().rev().cloned());
            if page["hasMore"] != true {
                let mut columns = MESSAGE_COLUMNS;
                columns[3] = ("WHY", "/reason");
                return self.format.table(&all.into(), &columns);
            }
            since = page["cursor"].take();
        }
    }

    async fn print_as_they_come(&self, mut inbox: Inbox) -> anyhow::Result<()> {
        loop {
            for mention in inbox.next().await? {
                let [id, time, author, body] =
                    ["id", "created_at", "author", "body"].map(|field| cell(&mention[field]));
                self.format.either(&mention, || format!("{id}  {time}  {author}: {}", body.replace('\n', "\n    ")))?;
            }
        }
    }
}
