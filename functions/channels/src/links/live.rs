//! What GitHub says of a link. With a token, asking again is free while nothing has changed.

use std::time::Duration;

use futures::future::try_join_all;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, Response, StatusCode, header};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trama_shared::{
    Context, Kind, Result,
    ids::WorkspaceId,
    input::clip,
    outbound,
    store::{Row, Write},
    time::Time,
};

use super::{
    Link, Target,
    github::{Connection, MAX_ANSWER_BYTES, MOVED, request},
};

const FRESH_FOR: Duration = Duration::from_secs(60);
const ASKED_AT_ONCE: usize = 10;
const TIME_TO_ANSWER: Duration = Duration::from_secs(4);

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LinkState")]
pub struct Live {
    /// A pull request is `open`, `draft`, `merged` or `closed`; a repository `active` or `archived`; a branch `active`.
    state: Option<String>,
    title: Option<String>,
    url: Option<String>,
    head_sha: Option<String>,
    pub updated_at: Option<Time>,
    /// Why GitHub could not be asked. The rest is then as it was before.
    error: Option<String>,
    pub checked_at: Time,
    etag: Option<String>,
}

impl Live {
    /// From GitHub's own object, which is the same in its API and in its webhooks.
    pub fn of(target: &Target, object: &Value, checked_at: Time) -> Self {
        let text = |pointer: &str| object.pointer(pointer).and_then(Value::as_str).map(|text| clip(text, 500));
        let state = match target {
            Target::Pr { .. } if object["merged"] == true => "merged",
            Target::Pr { .. } if object["state"] == "closed" => "closed",
            Target::Pr { .. } if object["draft"] == true => "draft",
            Target::Pr { .. } => "open",
            _ if object["archived"] == true => "archived",
            _ => "active",
        };
        Self {
            state: Some(state.into()),
            title: text("/title").or_else(|| text("/description")),
            url: text("/html_url").or_else(|| text("/_links/html")),
            head_sha: text("/head/sha").or_else(|| text("/commit/sha")),
            updated_at: text("/updated_at").and_then(|time| time.parse().ok()),
            error: None,
            checked_at,
            etag: None,
        }
    }
}

/// The links, after asking about those that have gone longest without.
pub async fn refreshed(ctx: &Context, workspace: WorkspaceId, mut rows: Vec<Row<Link>>) -> Result<Vec<Link>> {
    let checked_at = |row: &Row<Link>| row.live.as_ref().map(|live| live.checked_at).unwrap_or_default();
    rows.sort_by_key(checked_at);
    let stale = rows.iter().take(ASKED_AT_ONCE).take_while(|row| checked_at(row) + FRESH_FOR <= ctx.now()).count();
    if stale > 0
        && let Some(connection) = ctx.store.get(Connection::key(workspace)).await?
        && connection.limited_until <= Some(ctx.now())
    {
        let token = connection.token(ctx, workspace);
        let refresh = async |row: &mut Row<Link>| {
            let (live, limited_until) = ask(ctx, row, token.as_ref()).await?;
            row.data.live = Some(live);
            note(ctx, Write::replace(row, &row.data)).await.map(|()| limited_until)
        };
        let limits = try_join_all(rows[..stale].iter_mut().map(refresh)).await?;
        if let limited_until @ Some(_) = limits.into_iter().max().flatten() {
            note(ctx, Write::replace(&connection, &Connection { limited_until, ..connection.data.clone() })).await?;
        }
    }
    Ok(rows.into_iter().map(|row| row.data).collect())
}

async fn note(ctx: &Context, write: Write) -> Result<()> {
    match ctx.store.commit(vec![write]).await {
        // Someone else has as good an answer.
        Err(error) if error.kind == Kind::Contended => Ok(()),
        outcome => outcome,
    }
}

/// With the end of a rate limit, if it has met one.
async fn ask(ctx: &Context, link: &Link, token: Option<&SecretString>) -> Result<(Live, Option<Time>)> {
    let known = Live { checked_at: ctx.now(), error: None, ..link.live.clone().unwrap_or_default() };
    let rest = match &link.target {
        Target::Repo => String::new(),
        Target::Branch { branch } => format!("/branches/{}", utf8_percent_encode(branch, NON_ALPHANUMERIC)),
        Target::Pr { pr_number } => format!("/pulls/{pr_number}"),
    };
    let path = format!("{}{rest}", link.repo_full_name.0);
    let mut request = request(ctx, Method::GET, &path, token).await?.timeout(TIME_TO_ANSWER);
    if let Some(etag) = &known.etag {
        request = request.header(header::IF_NONE_MATCH, etag);
    }
    let mut limited_until = None;
    let answer = async {
        let response = request.send().await.map_err(outbound::problem)?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(known.clone());
        }
        limited_until = end_of_limit(&response, ctx.now());
        if let Some(until) = limited_until {
            return Err(format!("is limiting requests until {until}"));
        }
        if response.status().is_redirection() {
            return Err(MOVED.into());
        }
        let etag = response.headers().get(header::ETAG).and_then(|etag| etag.to_str().ok()).map(Into::into);
        let object = serde_json::from_slice(&outbound::body_of(response, MAX_ANSWER_BYTES).await?)
            .map_err(|_| "sent no JSON")?;
        Ok::<_, String>(Live { etag, ..Live::of(&link.target, &object, known.checked_at) })
    };
    let live = answer.await.unwrap_or_else(|problem| Live { error: Some(format!("GitHub {problem}")), ..known });
    Ok((live, limited_until))
}

/// GitHub may ban those who keep asking before then.
fn end_of_limit(response: &Response, now: Time) -> Option<Time> {
    let number = |name| response.headers().get(name)?.to_str().ok()?.parse::<u32>().ok();
    let after = number("retry-after").map(|seconds| now + Duration::from_secs(seconds.into()));
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let until = after.or(reset.map(|seconds| Time::from_millis(i64::from(seconds) * 1000)));
    until.filter(|_| matches!(response.status(), StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS))
}
