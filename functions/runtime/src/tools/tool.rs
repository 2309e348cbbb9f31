//! One tool: an operation of Trama's own, or a capability of an MCP server.

use std::sync::{Arc, OnceLock};

use serde_json::{
    Map, Value, json,
    value::{RawValue, to_raw_value},
};
use trama_shared::{
    Context, Error, Result,
    operation::{Effect, Operation},
    principal::Bearer,
    records::workspace::Role,
    secrets::tagged_hash,
};

use crate::{coding, engine::calls::SideEffect, mcp::Foreign};

/// What a call can do to the world.
#[derive(Clone, Copy)]
pub struct Nature {
    pub level: SideEffect,
    pub is_repeatable: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// It only computes.
    Nowhere,
    Workspace,
    /// The run's own copy of its room's project.
    Sandbox,
    Outside,
}

/// For a tool whose input decides its nature. With no input, it gives the worst.
type NatureOfInput = fn(Option<&Map<String, Value>>) -> Nature;

pub enum Source {
    Own(Arc<Operation>),
    Foreign(Box<Foreign>),
}

pub struct Tool {
    pub source: Source,
    pub reach: Reach,
    pub nature: Option<NatureOfInput>,
    pub is_enabled: fn(&Context) -> bool,
    /// Its input's schema, and the hash of its definition. They are made on first use, to keep cold starts short.
    pub definition: OnceLock<(Arc<RawValue>, String)>,
}

impl Tool {
    pub fn new(operation: impl Into<Arc<Operation>>, reach: Reach) -> Self {
        Self::of(Source::Own(operation.into()), reach)
    }

    pub fn of(source: Source, reach: Reach) -> Self {
        Self { source, reach, nature: None, is_enabled: |_| true, definition: OnceLock::new() }
    }

    pub fn foreign(&self) -> Option<&Foreign> {
        if let Source::Foreign(foreign) = &self.source { Some(foreign) } else { None }
    }

    pub fn name(&self) -> &str {
        match &self.source {
            Source::Own(operation) => operation.name,
            Source::Foreign(foreign) => &foreign.name,
        }
    }

    /// An MCP tool also goes by its stable id.
    pub fn answers_to(&self, name: &str) -> bool {
        name == self.name() || (self.foreign().is_some() && crate::mcp::plain_name(name) == self.name())
    }

    pub fn description(&self) -> &str {
        match &self.source {
            Source::Own(operation) => operation.description,
            Source::Foreign(foreign) => foreign.description(),
        }
    }

    /// A workspace's operation is repeatable because its receipt answers for it.
    pub fn nature(&self, ctx: &Context, input: Option<&Map<String, Value>>) -> Nature {
        let level = match (&self.source, self.reach) {
            (Source::Foreign(foreign), _) => {
                return Nature { level: foreign.level(), is_repeatable: foreign.level() <= SideEffect::Read };
            }
            (_, Reach::Sandbox) => {
                let level = coding::tools::side_effect(ctx, self.name());
                return Nature { level, is_repeatable: level <= SideEffect::Write };
            }
            // So that it is made by itself, in its turn.
            _ if self.name() == crate::hosted::DELEGATE => SideEffect::Write,
            (_, Reach::Nowhere) => SideEffect::None,
            (Source::Own(operation), _) if operation.effect == Effect::Read => SideEffect::Read,
            _ => SideEffect::Write,
        };
        self.nature.map_or(Nature { level, is_repeatable: true }, |nature| nature(input))
    }

    pub fn definition(&self) -> &(Arc<RawValue>, String) {
        self.definition.get_or_init(|| {
            let (revision, schema) = match &self.source {
                Source::Foreign(foreign) => (foreign.capability.hash.clone(), foreign.input_schema()),
                Source::Own(operation) => {
                    let mut schema = Value::from(operation.standalone_input_schema());
                    // The run gives each call its retry key.
                    schema["properties"].as_object_mut().map(|fields| fields.remove("requestId"));
                    (tagged_hash(&json!([operation.name, schema])), schema)
                }
            };
            (to_raw_value(&schema).expect("a schema is JSON").into(), revision)
        })
    }

    pub fn stays_in_the_room(&self) -> bool {
        self.reach != Reach::Outside
            && matches!(&self.source, Source::Own(operation) if operation.policy.role == Role::Guest)
    }

    pub fn authorize(&self, who: &Bearer) -> Result<()> {
        match &self.source {
            _ if who.is_shut_in() && !self.stays_in_the_room() => {
                Err(Error::forbidden("This run may use nothing outside its room"))
            }
            Source::Own(operation) if operation.is_public() => Ok(()),
            Source::Own(operation) => operation.authorize(who),
            Source::Foreign(_) if who.is_api_key() => {
                Err(Error::forbidden("An API key cannot use an MCP server's tools"))
            }
            Source::Foreign(_) => Ok(()),
        }
    }

    pub fn validate(&self, mut input: Map<String, Value>) -> Result<()> {
        match &self.source {
            Source::Own(operation) => {
                input.remove("requestId");
                (operation.validate)(&input.into())
            }
            Source::Foreign(foreign) => foreign.validate(&input.into()),
        }
    }
}
