//! What users write for runs to follow: YAML, templates, patterns and JSON Schemas.

use std::sync::LazyLock;

use jsonschema::{PatternOptions, Validator};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use trama_shared::{Error, Result, input::clip, redaction::redact};

pub const MAX_FILE_BYTES: usize = 512 * 1024;
const MAX_FILLED_BYTES: usize = 2 * 1024 * 1024;
const MAX_SCHEMA_PARTS: usize = 20_000;
const MAX_VALIDATION_WORK: usize = 2_000_000;
const MAX_SCHEMA_DEPTH: usize = 64;

/// A file's text, however its editor saved it.
pub fn text_of(bytes: &[u8]) -> Result<String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::invalid("The file is larger than the limit of 512 KiB"));
    }
    decode(bytes)
}

/// The same, at any size.
pub fn decode(bytes: &[u8]) -> Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        _ => Err(Error::invalid("The file is not in UTF-8; save it again in that encoding")),
    }
}

/// JSON is YAML too.
pub fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        Error::invalid(format!(
            "{}. In YAML, a value that holds `: ` or begins with a bracket needs quotes",
            clip(&error.to_string(), 300)
        ))
    })
}

/// For text that must be stored exactly as it is, so that redacting it is no answer.
pub fn check_no_secret(what: &str, text: &str) -> Result<()> {
    match redact(text) == text {
        true => Ok(()),
        false => Err(Error::invalid(format!("{what} must not hold a token or an API key, which a run would store"))),
    }
}

/// What is at a dotted path.
pub fn look_up<'a>(values: &'a Map<String, Value>, path: &str) -> Option<&'a Value> {
    // A name may itself have dots, as `utility.hash` has.
    let cuts = path.match_indices('.').map(|(at, _)| at);
    let within = |at| match (values.get(&path[..at])?, &path[at + 1..]) {
        (Value::Object(inner), rest) => look_up(inner, rest),
        (Value::Array(items), rest) => match rest.split_once('.') {
            Some((index, rest)) => look_up(items.get(index.parse::<usize>().ok()?)?.as_object()?, rest),
            None => items.get(rest.parse::<usize>().ok()?),
        },
        _ => None,
    };
    values.get(path).or_else(|| cuts.into_iter().find_map(within))
}

/// The value itself, whatever its type, where the template is one placeholder and nothing else.
pub fn sole_value<'a>(template: &str, values: &'a Map<String, Value>) -> Option<&'a Value> {
    let inside = |opening, closing| template.strip_prefix(opening)?.strip_suffix(closing);
    look_up(values, inside("{{", "}}").or(inside("${", "}"))?.trim())
}

/// Replaces `{{name}}` and `${name}`, once. A name that `values` lacks stays as it is.
pub fn fill(template: &str, values: &Map<String, Value>) -> Result<String> {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{([^{}]{1,200})\}\}|\$\{([^{}]{1,200})\}").expect("a valid pattern"));
    if !template.contains('{') {
        return Ok(template.into());
    }
    let mut bytes = template.len();
    let filled = PLACEHOLDER.replace_all(template, |found: &regex::Captures| {
        let (whole, [name]) = found.extract();
        let text = match look_up(values, name.trim()).filter(|_| bytes <= MAX_FILLED_BYTES) {
            Some(Value::String(text)) => text.clone(),
            Some(value) => value.to_string(),
            None => whole.into(),
        };
        bytes += text.len();
        text
    });
    check_filled_size(bytes).map(|()| filled.into())
}

pub fn check_filled_size(bytes: usize) -> Result<()> {
    if bytes > MAX_FILLED_BYTES {
        Err(Error::invalid("With its variables, the text is larger than 2 MB"))
    } else {
        Ok(())
    }
}

/// Whether a part of a schema stays within the budget once its references are written out. One that refers to itself
/// does not, and could take twice as long to validate for each level of the value.
fn is_finite(root: &Value, part: &Value, depth: usize, budget: &mut usize) -> bool {
    *budget = budget.saturating_sub(1);
    let has_room = *budget > 0 && depth < MAX_SCHEMA_DEPTH;
    let mut check = |inner| is_finite(root, inner, depth + 1, budget);
    match part {
        _ if !has_room => false,
        Value::Array(items) => items.iter().all(check),
        Value::Object(fields) => fields.iter().all(|(keyword, inner)| match (keyword.as_str(), inner.as_str()) {
            ("$ref", Some(target)) => {
                target.strip_prefix('#').and_then(|pointer| root.pointer(pointer)).is_some_and(&mut check)
            }
            ("$id", Some(_)) => depth == 0,
            ("$dynamicRef" | "$recursiveRef", Some(_)) => false,
            _ => check(inner),
        }),
        _ => true,
    }
}

pub struct Schema {
    validator: Validator,
    parts: usize,
}

fn size(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(size).sum::<usize>(),
        Value::Object(fields) => 1 + fields.values().map(size).sum::<usize>(),
        Value::String(text) => 1 + text.len() / 100,
        _ => 1,
    }
}

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let mut budget = MAX_SCHEMA_PARTS;
        if !is_finite(schema, schema, 0, &mut budget) {
            return Err(format!(
                "a schema may refer only to its own parts, as `#/…`, never in a circle, and has {MAX_SCHEMA_PARTS} parts at most"
            ));
        }
        let built = jsonschema::options().with_pattern_options(PatternOptions::regex()).build(schema);
        let validator = built.map_err(|error| format!("it is not a JSON Schema: {}", clip(&error.to_string(), 200)))?;
        Ok(Self { validator, parts: MAX_SCHEMA_PARTS - budget })
    }

    /// The first thing that is wrong with the value. At worst each part of the schema is tried on each of the value's.
    pub fn violation(&self, value: &Value) -> Result<Option<String>> {
        if self.parts * size(value) > MAX_VALIDATION_WORK {
            return Err(Error::invalid(format!(
                "The schema's parts times the value's are more than {MAX_VALIDATION_WORK}, which is too much to check"
            )));
        }
        Ok(self.validator.validate(value).err().map(|error| {
            let place = error.instance_path().as_str();
            clip(
                &if place.is_empty() { error.masked().to_string() } else { format!("{place}: {}", error.masked()) },
                300,
            )
        }))
    }
}
