//! `trama call`: any operation of the catalogue.

use anyhow::{Context, bail};
use heck::{ToLowerCamelCase, ToSnakeCase};
use serde_json::{Map, Value, json};
use trama_shared::{
    http::file::Bytes,
    operation::{Form, Operation},
};

use super::{
    Target,
    input::{read_bytes, read_text},
    output::{Format, cell, items},
    remote::route_of,
};

#[derive(clap::Args)]
pub struct Call {
    /// Without it, the operations are listed
    #[arg(value_parser = Names, hide_possible_values = true)]
    operation: Option<String>,
    /// Fields, as NAME=VALUE. A value is text where the field takes text, and JSON elsewhere
    fields: Vec<String>,
    /// A file with the whole input as JSON, or - for standard input
    #[arg(long, value_name = "FILE")]
    input: Option<String>,
    /// A file whose bytes are the field `content`
    #[arg(long, value_name = "FILE")]
    upload: Option<String>,
    /// Show the operation's fields, and do not call it
    #[arg(long, requires = "operation")]
    describe: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

fn callable() -> impl Iterator<Item = &'static Operation> {
    let has_json =
        |operation: &&Operation| route_of(operation).is_none_or(|route| !matches!(route.form, Form::Page(_)));
    trama_mcp::catalogue().iter().map(|operation| &**operation).filter(has_json)
}

/// Gives a shell the names to complete, without the catalogue being built for every other command.
#[derive(Clone)]
struct Names;

impl clap::builder::TypedValueParser for Names {
    type Value = String;

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        typed: &std::ffi::OsStr,
    ) -> Result<String, clap::Error> {
        Ok(typed.to_string_lossy().to_snake_case())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = clap::builder::PossibleValue> + '_>> {
        Some(Box::new(callable().map(|operation| operation.name.into())))
    }
}

/// A schema's one word or list of them, null aside.
fn words(value: &Value) -> String {
    let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(cell);
    Vec::from_iter(all.filter(|word| !word.is_empty() && word != "null")).join(" | ")
}

impl Call {
    pub async fn run(self) -> anyhow::Result<()> {
        let Some(name) = &self.operation else {
            let mut all = Vec::from_iter(
                callable().map(|operation| json!({"name": operation.name, "description": operation.description})),
            );
            all.sort_by_key(|operation| cell(&operation["name"]));
            return self.format.table(&all.into(), &[("OPERATION", "/name"), ("DOES", "/description")]);
        };
        let operation = callable().find(|operation| operation.name == name);
        let schema = Value::from(
            operation
                .with_context(|| format!("there is no operation {name}; `trama call` lists them"))?
                .standalone_input_schema(),
        );
        if self.describe {
            let field = |(name, field): (&String, &Value)| {
                let needed = items(&schema["required"]).contains(&json!(name)).then_some("required");
                json!({"name": name, "takes": words(&field["type"]), "needed": needed, "about": format!("{} {}", words(&field["enum"]), cell(&field["description"])).trim()})
            };
            let fields = schema["properties"].as_object().into_iter().flatten().map(field).collect();
            let columns = [("FIELD", "/name"), ("TAKES", "/takes"), ("", "/needed"), ("ABOUT", "/about")];
            return self.format.table(if self.format.json { &schema } else { &fields }, &columns);
        }
        let answer = self.target.connect()?.call(name, self.input(&schema["properties"])?.into()).await?;
        self.format.either(&answer, || format!("{answer:#}"))
    }

    fn input(&self, properties: &Value) -> anyhow::Result<Map<String, Value>> {
        let whole = self
            .input
            .as_deref()
            .map(|path| serde_json::from_str(&read_text(path)?).context("--input must be a JSON object"));
        let mut input: Map<_, _> = whole.transpose()?.unwrap_or_default();
        if let Some(path) = &self.upload {
            input.insert("content".into(), String::from(Bytes(read_bytes(path)?)).into());
        }
        for pair in &self.fields {
            let (typed, text) = pair.split_once('=').with_context(|| format!("`{pair}` must be NAME=VALUE"))?;
            let Some(name) = [typed.into(), typed.to_lower_camel_case()]
                .into_iter()
                .find(|name: &String| properties.get(name).is_some())
            else {
                bail!("it has no field {typed}; --describe shows those that it has");
            };
            let takes =
                |kind| properties[&name]["type"] == kind || items(&properties[&name]["type"]).contains(&json!(kind));
            let value = match serde_json::from_str(text) {
                Ok(value) if !takes("string") => value,
                _ if takes("array") => text.split(',').map(str::trim).collect(),
                _ => text.into(),
            };
            input.insert(name, value);
        }
        Ok(input)
    }
}
