//! Turns an HTTP request into a [`Call`].

use axum::{
    RequestPartsExt,
    body::{Body, HttpBody},
    extract::{RawPathParams, Request},
    http::{HeaderMap, header::AUTHORIZATION},
};
use heck::ToLowerCamelCase;
use http_body_util::BodyExt;
use serde_json::Value;

use super::file::{Bytes, CONTENT_FIELD};
use crate::{
    Context, Error, Kind, Result,
    ids::WorkspaceId,
    input::clip,
    operation::{Audience, Call, Form, Operation, Route},
    principal::{Notes, Proof, missing_token},
};

pub const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
/// An oversize body is read and dropped up to here: many clients hear no answer until they have sent it all.
const MAX_DRAINED_BYTES: usize = 8 * MAX_BODY_BYTES;
const MAX_JSON_DEPTH: usize = 64;
const MAX_JSON_VALUES: usize = 100_000;
const MAX_CLIENT_NAME: usize = 80;

pub(super) async fn read(ctx: &Context, operation: &Operation, route: &Route, request: Request) -> Result<Call> {
    let (mut parts, body) = request.into_parts();
    let Notes { client, retry_key, .. } = notes(&parts.headers);
    let mut call = Call { client, retry_key, ..Call::default() };
    let is_offered = operation.policy.audience == Audience::AnyoneOrMember && parts.headers.contains_key(AUTHORIZATION);
    if !operation.is_public() || is_offered {
        call.proof = Some(rest_proof(ctx, operation, &parts.headers)?);
    }
    if route.takes_json() {
        match json_body(body).await? {
            Some(Value::Object(fields)) => {
                call.input.extend(fields.into_iter().map(|(name, value)| (route.field(name), value)))
            }
            Some(_) => return Err(Error::invalid("The request body must be a JSON object")),
            None => {}
        }
    } else {
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let given = query.filter(|(_, value)| !value.is_empty());
        call.input.extend(given.map(|(name, value)| (route.field(name.into()), value.into())));
        if route.form == Form::Upload {
            call.input.insert(CONTENT_FIELD.into(), String::from(Bytes(limited(body).await?)).into());
        }
    }
    for (name, value) in route.headers.iter().filter_map(|name| Some((name, header(&parts.headers, name)?))) {
        // An entity tag comes in quotes.
        call.input.insert(name.to_lower_camel_case(), value.trim_start_matches("W/").trim_matches('"').into());
    }
    let in_path: RawPathParams = parts.extract().await.map_err(|_| Error::invalid("The path is not valid UTF-8"))?;
    call.input.extend(in_path.iter().map(|(name, value)| (route.field(name.into()), value.into())));
    Ok(call)
}

fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_owned())
}

/// Whether this is a browser with no credential.
pub(super) fn is_from_visitor(headers: &HeaderMap) -> bool {
    !headers.contains_key(AUTHORIZATION) && is_from_browser(headers)
}

pub(super) fn is_from_browser(headers: &HeaderMap) -> bool {
    header(headers, "accept").is_some_and(|accept| accept.contains("text/html"))
}

pub fn notes(headers: &HeaderMap) -> Notes {
    let client =
        header(headers, "x-hilos-client").filter(|name| !name.is_empty()).map(|name| clip(&name, MAX_CLIENT_NAME));
    Notes { client, retry_key: header(headers, "idempotency-key"), ..Notes::default() }
}

fn rest_proof(ctx: &Context, operation: &Operation, headers: &HeaderMap) -> Result<Proof> {
    let key = header(headers, "x-api-key")
        .filter(|_| operation.policy.permission.is_some() && !headers.contains_key(AUTHORIZATION));
    let proof = match key {
        Some(key) => Proof::from_api_key(&key, chosen_workspace(headers)?)?,
        None => bearer_proof(ctx, headers)?,
    };
    if proof.is_for_mcp_only() {
        return Err(Error::new(Kind::Unauthorized, "An agent's or a connector's token works only at /api/mcp")
            .code("AUTH_TOKEN_INVALID"));
    }
    Ok(proof)
}

pub fn bearer_proof(ctx: &Context, headers: &HeaderMap) -> Result<Proof> {
    let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    let (_, token) =
        credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(missing_token)?;
    Proof::from_bearer(ctx, token.trim(), chosen_workspace(headers)?)
}

fn chosen_workspace(headers: &HeaderMap) -> Result<Option<WorkspaceId>> {
    let chosen = header(headers, "x-workspace-id").filter(|id| !id.is_empty()).map(|id| id.parse());
    chosen.transpose().map_err(|problem| Error::invalid(format!("x-workspace-id {problem}")))
}

/// The body's JSON, whatever its `Content-Type` says, or nothing if it is empty.
pub async fn json_body(body: Body) -> Result<Option<Value>> {
    let bytes = limited(body).await?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    if text.trim_ascii().is_empty() {
        return Ok(None);
    }
    check_shape(text)?;
    serde_json::from_slice(text)
        .map_err(|error| Error::invalid(format!("The request body is not valid JSON in UTF-8: {error}")))
}

pub async fn limited(mut body: Body) -> Result<Vec<u8>> {
    let too_large = || Error::new(Kind::TooLarge, "The request body is larger than the limit of 4 MB");
    let (mut bytes, mut seen) = (Vec::new(), 0);
    while seen + body.size_hint().lower() <= MAX_DRAINED_BYTES as u64 {
        let Some(frame) = body.frame().await else {
            return if seen <= MAX_BODY_BYTES as u64 { Ok(bytes) } else { Err(too_large()) };
        };
        let data = frame.map_err(|_| Error::invalid("The request body was cut short"))?.into_data().unwrap_or_default();
        seen += data.len() as u64;
        if seen <= MAX_BODY_BYTES as u64 {
            bytes.extend_from_slice(&data);
        }
    }
    Err(too_large())
}

/// Before it is parsed, since a small value takes a hundred times its text in memory.
fn check_shape(json: &[u8]) -> Result<()> {
    let (mut depth, mut values, mut is_in_text, mut bytes) = (0usize, 1, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (is_in_text, byte) {
            (_, b'"') => is_in_text = !is_in_text,
            (true, b'\\') => _ = bytes.next(),
            (false, b'[' | b'{') => (depth, values) = (depth + 1, values + 1),
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            (false, b',') => values += 1,
            _ => {}
        }
        if depth > MAX_JSON_DEPTH {
            return Err(Error::invalid(format!("The request body is nested more than {MAX_JSON_DEPTH} levels deep")));
        }
    }
    match values > MAX_JSON_VALUES {
        true => Err(Error::invalid(format!("The request body has more than {MAX_JSON_VALUES} values"))),
        false => Ok(()),
    }
}
