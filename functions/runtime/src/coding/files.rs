//! `read_file`, `write_file` and `edit_file`.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trama_sandbox::{CHUNK, PROJECT};
use trama_shared::{
    Error, Result,
    input::{Flag, Line, Whole},
    redaction::REDACTED,
    schema,
};

use super::bench::Work;
use crate::model::excerpt;

const SHOWN_BYTES: usize = 20_000;
const READ: &str = r#"[ -f "$1" ] || { echo "$1 is no file" >&2; exit 1; }; cat "$1""#;
const WRITE: &str = r#"mkdir -p "$(dirname "$1")"; cat > "$1""#;

/// From the project's folder, with `./` first so that no program takes it for an option.
#[derive(Deserialize)]
#[serde(try_from = "Line<1000>")]
pub struct InProject(String);
schema!(for InProject: {"type": "string", "description": "From the project's folder."});

impl TryFrom<Line<1000>> for InProject {
    type Error = String;

    fn try_from(text: Line<1000>) -> Result<Self, String> {
        let rest = text.strip_prefix(PROJECT).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let parts = Vec::from_iter(rest.unwrap_or(&text).split('/').filter(|part| !["", "."].contains(part)));
        if parts.contains(&"..") || (rest.is_none() && text.starts_with('/')) {
            return Err(format!("must be within {PROJECT}"));
        }
        Ok(Self([&["."], &parts[..]].concat().join("/")))
    }
}

impl Deref for InProject {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

async fn text_of(work: &mut Work<'_>, path: &str) -> Result<String> {
    let bytes = work.sandbox.run(READ, &[path], &[], CHUNK as u64).await?;
    String::from_utf8(bytes).map_err(|_| Error::invalid_field("path", "is not text in UTF-8"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Read {
    path: InProject,
    /// From 1. A long file gives the `nextLine` to go on from.
    from_line: Option<Whole>,
}

pub(super) async fn read(work: &mut Work<'_>, Read { path, from_line }: Read) -> Result<Value> {
    let text = text_of(work, &path).await?;
    let (text, mut content) = (work.redactor.redact(&text), String::new());
    for (number, line) in
        (1..).zip(text.split_inclusive('\n')).skip_while(|(number, _)| *number < from_line.unwrap_or_default().0)
    {
        if !content.is_empty() && content.len() + line.len() > SHOWN_BYTES {
            return Ok(json!({"content": content, "nextLine": number}));
        }
        content += &excerpt(line, SHOWN_BYTES);
    }
    Ok(json!({"content": content}))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Write {
    path: InProject,
    content: String,
}

pub(super) async fn write(work: &mut Work<'_>, Write { path, content }: Write) -> Result<Value> {
    if content.contains(REDACTED)
        && text_of(work, &path).await.is_ok_and(|old| !old.contains(REDACTED) && work.redactor.redact(&old) != old)
    {
        return Err(Error::invalid_field(
            "content",
            "would replace a secret that is hidden from you; use edit_file around it",
        ));
    }
    work.sandbox.run(WRITE, &[&path], content.as_bytes(), 0).await?;
    Ok(json!({"bytesWritten": content.len()}))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Edit {
    path: InProject,
    /// It must be in the file once, unless `replaceAll`.
    old_text: String,
    new_text: String,
    #[serde(default)]
    replace_all: Flag,
}

pub(super) async fn edit(
    work: &mut Work<'_>,
    Edit { path, mut old_text, mut new_text, replace_all }: Edit,
) -> Result<Value> {
    let text = text_of(work, &path).await?;
    // Models write LF, whatever they have read.
    if text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count() {
        [old_text, new_text] = [old_text, new_text].map(|piece| piece.replace("\r\n", "\n").replace('\n', "\r\n"));
    }
    let count = if old_text.is_empty() { 0 } else { text.matches(&old_text).count() };
    if count == 0 || (count > 1 && !replace_all.0) {
        return Err(Error::invalid_field("oldText", format!("is in the file {count} times, and must be there once")));
    }
    if text.len() - count * old_text.len() + count * new_text.len() > CHUNK {
        return Err(Error::invalid_field("newText", "would make the file larger than 4 MB"));
    }
    write(work, Write { path, content: text.replace(&old_text, &new_text) }).await?;
    Ok(json!({"replacements": count}))
}
