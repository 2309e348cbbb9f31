//! One HTTP exchange with a provider, read as it streams.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use aws_smithy_eventstream::{
    frame::{DecodedFrame, MessageFrameDecoder},
    smithy::parse_response_headers,
};
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use reqwest::{Client, RequestBuilder, Response, StatusCode, header};
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio::time::timeout;
use trama_shared::{
    Ctx, Result,
    input::clip,
    models::{Provider, Providers},
    outbound,
    redaction::redact,
};

use super::{
    draft::Draft,
    providers::{self, Prompt},
};

const MAX_REPLY_BYTES: usize = 1024 * 1024;
/// Each few characters of a reply come in an envelope of a few hundred.
const MAX_STREAM_BYTES: usize = 64 * MAX_REPLY_BYTES;
/// A connection can be used again only if its response is read to the end.
const TIME_TO_CLOSE: Duration = Duration::from_millis(20);
const TIME_FOR_A_PROBE: Duration = Duration::from_secs(3);

/// Why a try failed, in words that are safe to post in a room.
#[derive(Debug)]
pub enum Trouble {
    Passing {
        message: String,
        retry_after: Option<Duration>,
    },
    /// The provider will not take this request, but may take a smaller one.
    Refused(String),
    Final(String),
}

impl Trouble {
    pub fn passing(message: impl Into<String>) -> Self {
        Trouble::Passing { message: message.into(), retry_after: None }
    }

    fn unreadable() -> Self {
        Trouble::Final("The model server's answer is not in its provider's format".into())
    }

    fn too_large() -> Self {
        Trouble::Final("The model server's answer is larger than 1 MB".into())
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Trouble::Passing { message, .. } | Trouble::Refused(message) | Trouble::Final(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Trouble {}

type Chunks = BoxStream<'static, Result<Bytes, Trouble>>;
/// Each event's JSON. Null stands for OpenAI's `[DONE]`.
type Events = BoxStream<'static, Result<Value, Trouble>>;

/// `is_billed` is true from when the request leaves, unless the provider is not reached, or turns it down.
pub async fn exchange(
    client: &Client,
    all: &Providers,
    prompt: &Prompt<'_>,
    is_billed: &mut bool,
    tell: &mut (dyn FnMut(&str) + Send),
) -> Result<Draft, Trouble> {
    let provider = prompt.model.provider;
    let request = providers::request(client, all, prompt).await?;
    *is_billed = true;
    let sent = send(request, provider, all.longest_silence).await;
    let response = sent.inspect_err(|trouble| *is_billed = !matches!(trouble, Trouble::Passing { .. }))?;
    if !response.status().is_success() {
        *is_billed = false;
        return Err(refusal(all, provider, response).await);
    }
    let (mut events, mut draft) = (events(response, all.longest_silence), Draft::default());
    while !draft.is_closed {
        let event = match events.try_next().await {
            Ok(Some(event)) => event,
            Err(trouble) if draft.finish_reason.is_none() => return Err(trouble),
            _ => break,
        };
        if let Some(error) = event.get("error").filter(|error| !error.is_null()) {
            *is_billed = draft.bytes() > 0;
            return Err(error_event(all, error, &event));
        }
        let told = draft.text.len();
        providers::absorb(provider, &mut draft, &event);
        if draft.bytes() > MAX_REPLY_BYTES {
            return Err(Trouble::too_large());
        }
        if draft.text.len() > told {
            tell(&draft.text[told..]);
        }
    }
    if draft.is_closed {
        timeout(TIME_TO_CLOSE, events.next()).await.ok();
    }
    match draft.finish_reason.as_deref() {
        Some("error" | "abort") => Err(Trouble::passing("The model server gave up partway through its answer")),
        Some("malformed_tool_use" | "malformed_model_output" | "schema_enforcement_failed") => {
            Err(Trouble::passing("The model's answer was malformed"))
        }
        Some(_) => Ok(draft),
        None => Err(Trouble::passing("The model server's answer ended before it was complete")),
    }
}

/// Whether the provider answers and takes the key. It costs no tokens.
pub async fn probe(ctx: &Ctx, provider: Provider) -> Result<bool> {
    let (client, all) = (ctx.http_client().await?, &ctx.settings.models.providers);
    let status = async {
        Ok::<_, Trouble>(
            send(providers::probe(client, all, provider).await?, provider, TIME_FOR_A_PROBE).await?.status(),
        )
    };
    Ok(status
        .await
        .is_ok_and(|status| status.is_success() || (provider == Provider::Bedrock && !status.is_server_error())))
}

/// A hang is not tried again, since the model may still be at work, and charging for it.
fn silent(patience: Duration) -> Trouble {
    Trouble::Final(format!("The model server said nothing for {} seconds", patience.as_secs()))
}

/// The server's address is the operator's business, so it reaches neither the room nor the log.
fn log_failure(error: reqwest::Error) {
    tracing::warn!(error = format!("{:#}", anyhow::Error::from(error.without_url())), "a model call failed");
}

async fn send(request: RequestBuilder, provider: Provider, patience: Duration) -> Result<Response, Trouble> {
    timeout(patience, request.send()).await.map_err(|_| silent(patience))?.map_err(|error| {
        log_failure(error);
        Trouble::passing(format!(
            "The model server could not be reached; the operator should check {}",
            providers::settings(provider).0
        ))
    })
}

fn chunks(response: Response, patience: Duration) -> Chunks {
    let next = move |(mut response, seen): (Response, usize)| async move {
        let chunk = timeout(patience, response.chunk()).await.map_err(|_| silent(patience))?.map_err(|error| {
            log_failure(error);
            Trouble::passing("The connection to the model server was cut before its answer was complete")
        })?;
        let seen = seen + chunk.as_ref().map_or(0, Bytes::len);
        if seen > MAX_STREAM_BYTES {
            Err(Trouble::too_large())
        } else {
            Ok(chunk.map(|chunk| (chunk, (response, seen))))
        }
    };
    stream::try_unfold((response, 0), next).boxed()
}

async fn whole(chunks: Chunks) -> Result<Value, Trouble> {
    let bytes = chunks.map_ok(Vec::from).try_concat().await?;
    serde_json::from_slice(&bytes).ok().filter(Value::is_object).ok_or_else(Trouble::unreadable)
}

fn events(response: Response, patience: Duration) -> Events {
    let media_type = response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    match media_type.unwrap_or_default().split(';').next().unwrap_or_default() {
        "text/event-stream" => server_sent(chunks(response, patience)),
        "application/vnd.amazon.eventstream" => framed(chunks(response, patience)),
        // A server that cannot stream gives its whole answer at once.
        _ => stream::once(whole(chunks(response, patience))).chain(stream::iter([Ok(Value::Null)])).boxed(),
    }
}

fn server_sent(chunks: Chunks) -> Events {
    let trouble = |error| match error {
        sse_stream::Error::Body(cause) => cause.downcast().map_or_else(|_| Trouble::unreadable(), |trouble| *trouble),
        _ => Trouble::unreadable(),
    };
    let parse = |event: sse_stream::Sse| async move {
        match event.data.as_deref().map(str::trim) {
            None | Some("") => Ok(None),
            Some("[DONE]") => Ok(Some(Value::Null)),
            Some(data) => serde_json::from_str(data).map(Some).map_err(|_| Trouble::unreadable()),
        }
    };
    SseStream::from_bytes_stream(chunks).map_err(trouble).try_filter_map(parse).boxed()
}

/// AWS's event stream. An event becomes `{type: payload}`, and an exception an `error`.
fn framed(chunks: Chunks) -> Events {
    let (mut decoder, mut pending) = (MessageFrameDecoder::new(), BytesMut::new());
    let mut decode = move |chunk: Bytes| {
        let mut events = Vec::new();
        pending.extend_from_slice(&chunk);
        while let DecodedFrame::Complete(message) = decoder.decode_frame(&mut pending).ok()? {
            let (headers, mut payload) =
                (parse_response_headers(&message).ok()?, serde_json::from_slice::<Value>(message.payload()).ok()?);
            events.push(Ok(match headers.message_type.as_str() {
                "event" => json!({headers.smithy_type.as_str(): payload}),
                _ => json!({"error": {"type": headers.smithy_type.as_str(), "message": payload.get_mut("message").map(Value::take)}}),
            }));
        }
        Some(events)
    };
    chunks.map(move |chunk| decode(chunk?).map(stream::iter).ok_or_else(Trouble::unreadable)).try_flatten().boxed()
}

fn error_event(all: &Providers, error: &Value, event: &Value) -> Trouble {
    let message = format!("The model server reported an error{}", explanation(all, event));
    match error["type"].as_str() {
        Some("invalid_request_error" | "validationException" | "exceed_context_size_error") => {
            Trouble::Refused(message)
        }
        Some("throttlingException") => Trouble::Passing { message, retry_after: Some(pause_for_a_quota()) },
        _ => Trouble::passing(message),
    }
}

async fn refusal(all: &Providers, provider: Provider, response: Response) -> Trouble {
    let is_throttled =
        response.headers().get("x-amzn-errortype").is_some_and(|kind| kind.as_bytes().starts_with(b"Throttling"));
    let (status, retry_after) = (response.status(), retry_after(&response).or(is_throttled.then(pause_for_a_quota)));
    let advice = response.headers().get("x-should-retry").and_then(|advice| advice.to_str().ok()?.parse().ok());
    let said = match status {
        // These answers tend to quote part of the key, or to name the account.
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            format!("; the operator should check {}", providers::settings(provider).1)
        }
        _ => explanation(all, &whole(chunks(response, TIME_FOR_A_PROBE)).await.unwrap_or_default()),
    };
    let number = status.as_u16();
    let message = format!(
        "The model server answered {number}{}{said}",
        status.canonical_reason().map(|reason| format!(" {reason}")).unwrap_or_default()
    );
    match number {
        _ if advice.unwrap_or(outbound::may_pass(status)) => Trouble::Passing { message, retry_after },
        400 | 413 | 422 => Trouble::Refused(message),
        _ => Trouble::Final(message),
    }
}

/// Bedrock's are by the minute, and it does not say how long to wait. Two of these span one.
fn pause_for_a_quota() -> Duration {
    Duration::from_secs(fastrand::u64(30..40))
}

/// In milliseconds, in seconds, or as a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let value = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.trim());
    let span = |name, per_second: f64| Duration::try_from_secs_f64(value(name)?.parse::<f64>().ok()? / per_second).ok();
    let until = || {
        let date = httpdate::parse_http_date(value("retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    span("retry-after-ms", 1000.0).or_else(|| span("retry-after", 1.0)).or_else(until)
}

fn explanation(all: &Providers, body: &Value) -> String {
    let said = [&body["error"]["message"], &body["error"], &body["message"], &body["Message"]]
        .into_iter()
        .find_map(Value::as_str);
    said.map(|said| format!(": {}", clip(&redact(&providers::without_keys(all, said)), 300))).unwrap_or_default()
}
