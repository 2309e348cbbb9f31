//! Files in and out. Operations see them as base64 in JSON, and a file's own route takes and gives the bytes.

use std::ops::Deref;

use axum::{
    http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The input field that an upload's body becomes.
pub const CONTENT_FIELD: &str = "content";
const OPAQUE: &str = "application/octet-stream";
/// The only types that a browser is invited to show. SVG is none of them, since it can hold scripts.
pub const PICTURES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"];

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Bytes(pub Vec<u8>);
crate::schema!(for Bytes: {"type": "string", "contentEncoding": "base64"});

impl TryFrom<String> for Bytes {
    type Error = &'static str;

    fn try_from(mut text: String) -> Result<Self, Self::Error> {
        // The `base64` command wraps its lines.
        text.retain(|c| !c.is_ascii_whitespace());
        BASE64_STANDARD.decode(text).map(Self).map_err(|_| "must be base64")
    }
}

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> String {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Bytes {
    /// By the bytes themselves: a name or a header says whatever its sender likes.
    pub fn media_type(&self) -> &'static str {
        let plain = || if str::from_utf8(self).is_ok() { "text/plain" } else { OPAQUE };
        infer::get(self).map_or_else(plain, |kind| kind.mime_type())
    }

    pub fn is_picture(&self) -> bool {
        PICTURES.contains(&self.media_type())
    }
}

/// The output of an operation whose route is a download.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct File {
    pub name: String,
    pub content: Bytes,
}

/// Whatever the file holds, it cannot run as a page of this origin.
pub fn download(output: &str) -> Result<Response> {
    let File { name, content } = serde_json::from_str(output).map_err(Error::internal)?;
    let (media_type, manner) =
        if content.is_picture() { (content.media_type(), "inline") } else { (OPAQUE, "attachment") };
    let plain_name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    let name = utf8_percent_encode(&name, NON_ALPHANUMERIC);
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_DISPOSITION, &format!("{manner}; filename=\"{plain_name}\"; filename*=UTF-8''{name}")),
        (CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, content.0).into_response())
}
