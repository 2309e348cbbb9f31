//! Types for what callers send. Each checks its own limits as it is read and states them in its schema.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref, str::FromStr, time::Duration};

use heck::ToSnakeCase;
use regex::{Regex, RegexBuilder};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::{Error, Result, store::Range};

/// The input of an operation that takes none.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Nothing {}

/// Gives a type an inline JSON Schema.
#[macro_export]
macro_rules! schema {
    ($(<const $bound:ident: $kind:ty>)? for $name:ty: $schema:tt) => {
        impl$(<const $bound: $kind>)? schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

/// Text that is not blank, of at most `MAX` characters, kept exactly as it was sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Text<const MAX: usize>(String);

impl<const MAX: usize> TryFrom<String> for Text<MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.trim().is_empty() {
            Err("must not be empty".into())
        } else if text.len() > MAX && text.chars().nth(MAX).is_some() {
            Err(format!("must be at most {MAX} characters"))
        } else {
            Ok(Self(text))
        }
    }
}

/// A name or title: one line of at most `MAX` characters, without the spaces around it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Line<const MAX: usize>(String);

impl<const MAX: usize> TryFrom<String> for Line<MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let line = Text::<MAX>::try_from(text.trim().to_owned())?.0;
        if line.contains(char::is_control) {
            return Err("must be one line, with no control characters".into());
        }
        Ok(Self(line))
    }
}

impl<const MAX: usize> Line<MAX> {
    pub fn widen<const WIDER: usize>(self) -> Line<WIDER> {
        const { assert!(WIDER >= MAX) };
        Line(self.0)
    }
}

macro_rules! string_like {
    ($($name:ident),*) => {$(
        schema!(<const MAX: usize> for $name<MAX>: {"type": "string", "minLength": 1, "maxLength": MAX});

        impl<const MAX: usize> Deref for $name<MAX> {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl<const MAX: usize> From<$name<MAX>> for String {
            fn from(text: $name<MAX>) -> String {
                text.0
            }
        }
    )*};
}
string_like!(Text, Line);

/// A field of an update: left out to keep what is stored, null or blank to clear it, or a new value.
#[derive(Default)]
pub enum Patch<T> {
    #[default]
    Keep,
    Clear,
    Set(T),
}

impl<T> Patch<T> {
    pub fn is_set(&self) -> bool {
        matches!(self, Patch::Set(_))
    }

    pub fn value(self) -> Option<T> {
        if let Patch::Set(value) = self { Some(value) } else { None }
    }

    pub fn apply<S: From<T>>(self, stored: &mut Option<S>) {
        match self {
            Patch::Keep => {}
            Patch::Clear => *stored = None,
            Patch::Set(value) => *stored = Some(value.into()),
        }
    }
}

/// The field needs `#[serde(default)]`, or leaving it out would clear it.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for Patch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Null => Ok(Patch::Clear),
            // Over MCP a null counts as left out, so there this is the way to clear.
            Value::String(text) if text.trim().is_empty() => Ok(Patch::Clear),
            value => T::deserialize(value).map(Patch::Set).map_err(de::Error::custom),
        }
    }
}

impl<T: JsonSchema> JsonSchema for Patch<T> {
    fn schema_name() -> Cow<'static, str> {
        Option::<T>::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Option::<T>::json_schema(generator)
    }
}

/// A whole number, from JSON or from a query string.
#[derive(Debug, Clone, Copy, Default)]
pub struct Whole(pub u64);
schema!(for Whole: {"type": "integer", "minimum": 0});

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = match Value::deserialize(deserializer)? {
            Value::Number(number) => number.as_f64(),
            Value::String(text) => text.trim().parse().ok(),
            _ => None,
        };
        number
            .filter(|number| *number >= 0.0 && number.fract() == 0.0)
            .map(|number| Whole(number as u64))
            .ok_or_else(|| de::Error::custom("must be a whole number, zero or more"))
    }
}

/// Yes or no, from JSON or from a query string.
#[derive(Debug, Clone, Copy, Default)]
pub struct Flag(pub bool);
schema!(for Flag: {"type": "boolean"});

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)?.to_string().trim_matches(['"', ' ']).to_lowercase().as_str() {
            "true" | "1" => Ok(Flag(true)),
            "false" | "0" => Ok(Flag(false)),
            _ => Err(de::Error::custom("must be true or false")),
        }
    }
}

// One of an enum's snake_case names, however it is typed: `In progress` is `in_progress`. This is no doc comment,
// since that would become the description of every such field.
#[derive(Clone, Copy, JsonSchema)]
#[schemars(transparent)]
pub struct Choice<T>(pub T);

impl<'de, T: Deserialize<'de>> Choice<T> {
    /// For `deserialize_with`, on a field that is also stored.
    pub fn inner<D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        Self::deserialize(deserializer).map(|choice| choice.0)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(de::value::StringDeserializer::new(String::deserialize(deserializer)?.to_snake_case()))
            .map(Choice)
    }
}

/// Values with commas between them.
#[derive(JsonSchema)]
#[schemars(transparent)]
pub struct List<T>(#[schemars(with = "String")] pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(|item| T::deserialize(de::value::StrDeserializer::new(item))).collect::<Result<_, _>>().map(List)
    }
}

/// A page size: `DEFAULT` when absent, and clamped to `MAX`.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct Limit<const DEFAULT: usize, const MAX: usize>(Option<Whole>);

impl<const DEFAULT: usize, const MAX: usize> Limit<DEFAULT, MAX> {
    pub fn get(self) -> usize {
        self.0.map_or(DEFAULT, |asked| asked.0.clamp(1, MAX as u64) as usize)
    }

    pub fn ascending(self, cursor: Option<ListCursor>) -> Range {
        Range { beyond: cursor.map(Into::into), descending: false, limit: self.get() }
    }

    pub fn descending(self, cursor: Option<ListCursor>) -> Range {
        Range { descending: true, ..self.ascending(cursor) }
    }
}

impl<const DEFAULT: usize, const MAX: usize> JsonSchema for Limit<DEFAULT, MAX> {
    fn schema_name() -> Cow<'static, str> {
        "Limit".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let description = format!("Page size. More than {MAX} counts as {MAX}.");
        json_schema!({"type": "integer", "minimum": 0, "default": DEFAULT, "description": description})
    }
}

/// The input of a plain list.
#[derive(Deserialize, JsonSchema)]
pub struct Paging {
    #[serde(default)]
    pub limit: ListLimit,
    pub cursor: Option<ListCursor>,
}

pub type ListLimit = Limit<500, 1000>;
/// The `cursor` of the page before.
pub type ListCursor = Line<200>;

impl Paging {
    pub fn range(self) -> Range {
        self.limit.ascending(self.cursor)
    }
}

/// How long a read may wait for something to happen.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct Wait(Option<Whole>);
schema!(for Wait: {"type": "integer", "minimum": 0, "description": "Milliseconds to wait for news. More than 25000 counts as 25000."});

impl Wait {
    /// An HTTP API ends a request after 30 s.
    const MAX_MILLIS: u64 = 25_000;

    pub fn get(self) -> Duration {
        Duration::from_millis(self.0.unwrap_or_default().0.min(Self::MAX_MILLIS))
    }
}

/// Deserializes a string through [`FromStr`], without copying it.
pub fn parsed<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    struct Parser<T>(PhantomData<T>);

    impl<T: FromStr<Err: fmt::Display>> de::Visitor<'_> for Parser<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }
    deserializer.deserialize_str(Parser(PhantomData))
}

/// Reads an operation's typed input, naming the field at fault.
pub fn read<I: de::DeserializeOwned>(input: &Value) -> Result<I> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let (path, problem) = (error.path().to_string(), error.inner().to_string());
        let missing = problem.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'));
        match (path.as_str(), missing) {
            (".", Some(field)) => Error::invalid_field(field, "is required"),
            (".", None) => Error::invalid(clip(&problem, 300)),
            _ => Error::invalid_field(clip(&path, 100), clip(&problem, 300)),
        }
    })
}

/// At most `max` characters of `text`, with an ellipsis as the last where it was cut.
pub fn clip(text: &str, max: usize) -> String {
    match text.chars().nth(max) {
        Some(_) => text.chars().take(max - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// It matches in time proportional to the text.
pub fn pattern(source: &str, ignores_case: bool) -> Result<Regex, String> {
    const MAX_COMPILED_PATTERN_BYTES: usize = 1024 * 1024;
    let built = RegexBuilder::new(source).case_insensitive(ignores_case).size_limit(MAX_COMPILED_PATTERN_BYTES).build();
    built.map_err(|error| {
        format!(
            "the pattern cannot be used: {}",
            error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ")
        )
    })
}
