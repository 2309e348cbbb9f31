//! Git's smart HTTP. The server makes these requests itself, and passes only packs to and from the sandbox. So the
//! token never enters it, nothing in it can choose the ref that is pushed, and a Lambda needs no git.

use std::{collections::HashMap, time::Duration};

use bytes::{Bytes, BytesMut};
use reqwest::{RequestBuilder, Response, StatusCode, header};
use secrecy::ExposeSecret;
use trama_channels::links::Repository;
use trama_shared::{Error, Result, input::clip, outbound};

const TIME_TO_ANSWER: Duration = Duration::from_secs(120);
const FLUSH: &str = "0000";
const DELIMITER: &str = "0001";
const NO_COMMIT: &str = "0000000000000000000000000000000000000000";
const MAX_REFS: usize = 1000;

pub fn is_commit(text: &str) -> bool {
    text.len() == NO_COMMIT.len() && text.bytes().all(|c| c.is_ascii_hexdigit())
}

fn line(text: &str) -> String {
    format!("{:04x}{text}\n", text.len() + 5)
}

fn trouble(problem: impl std::fmt::Display) -> Error {
    Error::conflict(format!("GitHub {problem}"))
}

/// A response, as packets that each follow their length.
pub struct Packets {
    response: Response,
    pending: BytesMut,
}

impl Packets {
    async fn take(&mut self, length: usize) -> Result<Bytes> {
        while self.pending.len() < length {
            let chunk = self.response.chunk().await.map_err(|error| trouble(outbound::problem(error)))?;
            self.pending.extend_from_slice(&chunk.ok_or_else(|| trouble("broke off its answer"))?);
        }
        Ok(self.pending.split_to(length).freeze())
    }

    /// Nothing at the end.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let length = str::from_utf8(&self.take(4).await?).ok().and_then(|hex| usize::from_str_radix(hex, 16).ok());
        match length.ok_or_else(|| trouble("did not answer in git's protocol"))? {
            0 => Ok(None),
            length => self.take(length.saturating_sub(4)).await.map(Some),
        }
    }

    async fn next_line(&mut self) -> Result<Option<String>> {
        let text = self.next().await?.map(|bytes| String::from_utf8_lossy(&bytes).trim_end().to_owned());
        match text.as_ref().and_then(|text| text.strip_prefix("ERR ")) {
            Some(reason) => Err(trouble(format_args!("refused: {}", clip(reason, 300)))),
            None => Ok(text),
        }
    }

    /// The next piece of a pack. The first byte of each packet says whether it is that, progress, or an error.
    pub async fn next_piece(&mut self) -> Result<Option<Bytes>> {
        while let Some(packet) = self.next().await? {
            match packet.first() {
                Some(1) => return Ok(Some(packet.slice(1..))),
                Some(3) => {
                    return Err(trouble(format_args!(
                        "gave up: {}",
                        clip(&String::from_utf8_lossy(&packet[1..]), 300)
                    )));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

/// The protocol has a client ask what a service offers before it calls it.
async fn discover(repo: &Repository<'_>, service: &str) -> Result<()> {
    let url = format!("{}/info/refs?service={service}", repo.git_url());
    send(repo, repo.ctx.http_client().await?.get(url)).await.map(drop)
}

async fn call(repo: &Repository<'_>, service: &str, body: Vec<u8>) -> Result<Packets> {
    let request = repo.ctx.http_client().await?.post(format!("{}/{service}", repo.git_url()));
    send(repo, request.header(header::CONTENT_TYPE, format!("application/x-{service}-request")).body(body)).await
}

async fn send(repo: &Repository<'_>, request: RequestBuilder) -> Result<Packets> {
    let mut request = request.header(header::USER_AGENT, "git/trama").header("git-protocol", "version=2");
    if let Some(token) = &repo.token {
        request = request.basic_auth("x-access-token", Some(token.expose_secret()));
    }
    let response = request.timeout(TIME_TO_ANSWER).send().await.map_err(|error| trouble(outbound::problem(error)))?;
    match response.status() {
        StatusCode::OK => Ok(Packets { response, pending: BytesMut::new() }),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Err(trouble(format_args!(
            "refused {}, or has no such repository. {}",
            repo.name,
            Repository::HOW_TO_GET_A_TOKEN
        ))),
        status if status.is_redirection() => {
            Err(trouble(format_args!("says that {} has moved; link its new name", repo.name)))
        }
        status => Err(trouble(format_args!("answered {status}"))),
    }
}

async fn command(repo: &Repository<'_>, name: &str, arguments: &[String]) -> Result<Packets> {
    let arguments = String::from_iter(arguments.iter().map(|argument| line(argument)));
    call(repo, "git-upload-pack", format!("{}{DELIMITER}{arguments}{FLUSH}", line(&format!("command={name}"))).into())
        .await
}

#[derive(Default)]
pub struct Branches {
    pub default: Option<String>,
    pub tips: HashMap<String, String>,
}

/// The default branch, and those of `wanted` that exist.
pub async fn branches(repo: &Repository<'_>, wanted: &[&str]) -> Result<Branches> {
    let prefixes = wanted.iter().map(|name| format!("ref-prefix refs/heads/{name}"));
    let arguments = Vec::from_iter(prefixes.chain(["ref-prefix HEAD".into(), "symrefs".into()]));
    discover(repo, "git-upload-pack").await?;
    let (mut packets, mut found) = (command(repo, "ls-refs", &arguments).await?, Branches::default());
    while found.tips.len() < MAX_REFS
        && let Some(line) = packets.next_line().await?
    {
        let tip = line.split(' ').next().filter(|tip| is_commit(tip));
        let Some((tip, (_, name))) = tip.zip(line.split_once("refs/heads/")) else { continue };
        if line.contains(" HEAD symref-target:") {
            found.default = Some(name.into());
        }
        found.tips.insert(name.into(), tip.into());
    }
    Ok(found)
}

/// Asks for a pack. With it come the commits at which its history is cut off.
pub async fn fetch(repo: &Repository<'_>, mut arguments: Vec<String>) -> Result<(Vec<String>, Packets)> {
    arguments.extend(["thin-pack", "ofs-delta", "no-progress", "done"].map(String::from));
    let (mut packets, mut edges) = (command(repo, "fetch", &arguments).await?, Vec::new());
    loop {
        match packets.next_line().await?.ok_or_else(|| trouble("sent no pack"))?.as_str() {
            "packfile" => return Ok((edges, packets)),
            line => edges.extend(line.strip_prefix("shallow ").filter(|id| is_commit(id)).map(String::from)),
        }
    }
}

/// It moves the branch only if that is still at `old`.
pub async fn push(repo: &Repository<'_>, branch: &str, old: Option<&str>, new: &str, pack: &[u8]) -> Result<()> {
    let order = line(&format!("{} {new} refs/heads/{branch}\0report-status", old.unwrap_or(NO_COMMIT)));
    discover(repo, "git-receive-pack").await?;
    let mut packets = call(repo, "git-receive-pack", [order.as_bytes(), FLUSH.as_bytes(), pack].concat()).await?;
    let (unpacked, moved) =
        (packets.next_line().await?.unwrap_or_default(), packets.next_line().await?.unwrap_or_default());
    if moved.starts_with("ok ") {
        Ok(())
    } else {
        Err(trouble(format_args!("refused the push: {}", clip(&format!("{unpacked}; {moved}"), 300))))
    }
}
