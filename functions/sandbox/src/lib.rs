//! The guest is the one program that Trama starts in a sandbox, be that bubblewrap's or a MicroVM. It runs commands
//! within their limits, and packs and unpacks the files. It holds nothing of the server, which trusts none of its replies.

#[cfg(target_os = "linux")]
mod guest;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

#[cfg(target_os = "linux")]
pub use guest::serve;

#[cfg(not(target_os = "linux"))]
pub fn serve(_: Option<std::net::SocketAddr>) -> anyhow::Result<()> {
    anyhow::bail!("a sandbox needs Linux")
}

/// All that is under this is kept from one command to the next.
pub const ROOT: &str = "/work";
pub const PROJECT: &str = "/work/project";
pub const HOME: &str = "/work/home";
/// Where a MicroVM's endpoint sends requests unless it is told otherwise.
pub const HTTP_PORT: u16 = 8080;
/// On the sandbox's own loopback. The server accepts the connections.
pub const PROXY_PORT: u16 = 3128;
/// Of the bytes in one request or reply.
pub const CHUNK: usize = 4 * 1024 * 1024;
pub const MAX_MESSAGE: usize = 2 * CHUNK;
pub const MAX_PROCESSES: u64 = 1024;
pub const MAX_FILES: u64 = 500_000;
pub const MAX_LISTED_CHANGES: usize = 200;

/// A task is started, fed its input, and then drained until it ends.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Start(Task),
    Feed(Bytes),
    Drain,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Command(Command),
    /// Applies the archive that is its input.
    Unpack,
    /// Takes the files as they are now for what later changes are measured against.
    Mark,
    /// Writes an archive, and marks. With no change, it writes nothing.
    Pack {
        scope: Scope,
        max_bytes: u64,
    },
    /// Removes dependencies and caches, and leaves the sources.
    Uninstall,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Scope {
    Changes,
    /// The same, but a folder of dependencies is replaced whole, so that it can be laid over someone else's changes.
    Units,
    Everything,
}

/// A script for `sh`, in the project's folder. Whatever it leaves running is ended with it.
#[derive(Serialize, Deserialize)]
pub struct Command {
    pub script: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub millis: u64,
    pub memory_bytes: u64,
    pub output_bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub output: Bytes,
    pub ending: Option<Ending>,
}

#[derive(Serialize, Deserialize)]
pub enum Ending {
    /// With the start of its standard error.
    Exited(i32, String),
    Stopped(Limit),
    /// With the first of the sources that an archive changes.
    Done(Vec<(String, Change)>),
    Failed(String),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Limit {
    Time,
    Memory,
    Output,
    Processes,
    Files,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("messages have no fallible fields")
}

pub fn decode<T: DeserializeOwned>(message: &[u8]) -> anyhow::Result<T> {
    Ok(postcard::from_bytes(message)?)
}
