//! Keeping secrets out of text that is stored, logged or shown to a model.

use std::{borrow::Cow, sync::LazyLock};

use regex_lite::Regex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::store::to_json;

pub const REDACTED: &str = "[redacted]";

/// Replaces Trama's own tokens, webhooks' secrets, JWTs and the usual provider keys in `text`.
pub fn redact(text: &str) -> Cow<'_, str> {
    const STARTS: [&str; 10] = ["whsec_", "whk_", "hpt_", "mgo_", "mct_", "mcr_", "oa_", "inv_", "sk-", "eyJ"];
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        // `sk-` ends many words, so it must begin one; in JSON text that may be after an escape.
        Regex::new(
            r"(?:whk_|hpt_|mgo_|mct_|mcr_|oa_|inv_)[\w-]{70,}|whsec_[A-Za-z0-9+/]{32,}=*|(\b|\\[nrt])sk-[\w-]*[A-Za-z0-9]{20}[\w-]*|eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+",
        )
        .expect("a valid pattern")
    });
    if STARTS.iter().any(|start| text.contains(start)) {
        TOKEN.replace_all(text, format!("${{1}}{REDACTED}"))
    } else {
        text.into()
    }
}

/// Replaces these very secrets in `text`, also where they are in JSON, or in JSON within JSON. One that is very short is
/// left, since taking it out of every text would show what it is.
pub fn without<'a>(text: &str, secrets: impl IntoIterator<Item = &'a SecretString>) -> String {
    let escaped = |text: &String| Some(to_json(text)).map(|quoted| quoted[1..quoted.len() - 1].to_owned());
    let secrets =
        secrets.into_iter().map(|secret| secret.expose_secret().trim().to_owned()).filter(|secret| secret.len() >= 6);
    let mut forms = Vec::from_iter(secrets.flat_map(|secret| std::iter::successors(Some(secret), escaped).take(3)));
    // The longest first, in case one holds another.
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    forms.iter().fold(text.into(), |text, form| text.replace(form, REDACTED))
}

pub fn redact_json(value: Value) -> Value {
    map_text(value, &|text| redact(text).into())
}

/// Changes each string and each key.
pub fn map_text(value: Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| map_text(item, change)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, value)| (change(&name), map_text(value, change))).collect()
        }
        other => other,
    }
}
