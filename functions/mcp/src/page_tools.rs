//! Which operations a room's page offers over WebMCP: the everyday ones that are about one room or one message.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};
use trama_shared::operation::{Effect, Operation, Risk};

/// The page fills this in.
pub const ROOM_FIELD: &str = "channelId";
/// These must name messages of the room in view.
pub const MESSAGE_FIELDS: [&str; 2] = ["messageId", "parentId"];

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PageTool {
    pub name: &'static str,
    description: String,
    input_schema: Map<String, Value>,
    annotations: Value,
    /// The same command over MCP or REST, where it is told the room.
    remote_command: &'static str,
    #[serde(skip)]
    pub takes_the_room: bool,
}

impl PageTool {
    pub fn takes(&self, field: &str) -> bool {
        self.input_schema["properties"].get(field).is_some()
    }

    pub fn of(operation: &Operation) -> Option<Self> {
        let (name, policy) = (operation.name, &operation.policy);
        if !(operation.is_mcp_tool && policy.admits_people && matches!(policy.risk, Risk::Read | Risk::Write)) {
            return None;
        }
        let mut schema = operation.standalone_input_schema();
        let required = schema.get_mut("required")?.as_array_mut()?;
        let takes_the_room = required.iter().any(|field| field == ROOM_FIELD);
        if !takes_the_room && !required.iter().any(|field| MESSAGE_FIELDS.iter().any(|known| field == known)) {
            return None;
        }
        required.retain(|field| field != ROOM_FIELD);
        schema.get_mut("properties")?.as_object_mut()?.remove(ROOM_FIELD);
        Some(Self {
            name,
            description: format!(
                "{} It acts in the room in view, as the person who is signed in.",
                operation.description
            ),
            input_schema: schema,
            annotations: json!({"readOnlyHint": operation.effect == Effect::Read, "untrustedContentHint": true}),
            remote_command: name,
            takes_the_room,
        })
    }
}
