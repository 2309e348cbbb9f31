//! One tool, resource or prompt of a server, and how it stands since it was first seen.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_shared::{ids::MemberId, secrets::tagged_hash, time::Time};

use crate::engine::calls::SideEffect;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CapabilityKind {
    Tool,
    Resource,
    Prompt,
}

/// Who offers a capability. All but the version is part of its hash.
#[derive(Clone, Serialize, Deserialize)]
pub struct Provenance {
    pub identity: String,
    pub protocol: String,
    pub version: String,
}

/// What a server says that it has, at one moment.
#[derive(Clone)]
pub struct Survey {
    pub provenance: Provenance,
    pub offers: Vec<(CapabilityKind, Value)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Capability {
    pub kind: CapabilityKind,
    /// For a resource, its URI.
    pub name: String,
    pub descriptor: Value,
    pub provenance: Provenance,
    pub hash: String,
    pub standing: Standing,
    /// How it has changed since it was approved, and what it was then.
    pub drift: Vec<String>,
    pub approved_descriptor: Option<Value>,
    /// Its terms are the default for the next, so that a change cannot shake them off.
    #[serde(default)]
    pub last_approval: Option<Approval>,
    pub first_seen_at: Time,
    pub last_seen_at: Time,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    New,
    Approved(Approval),
    Changed,
    Removed,
    Quarantined { reason: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    pub by: MemberId,
    pub at: Time,
    pub level: SideEffect,
    pub restrictions: Vec<String>,
    pub expires_at: Option<Time>,
}

impl CapabilityKind {
    pub const ALL: [Self; 3] = [Self::Tool, Self::Resource, Self::Prompt];
}

impl Capability {
    pub fn offered(kind: CapabilityKind, descriptor: Value, provenance: &Provenance, now: Time) -> Self {
        Self {
            name: descriptor[if kind == CapabilityKind::Resource { "uri" } else { "name" }]
                .as_str()
                .unwrap_or_default()
                .into(),
            hash: tagged_hash(&json!([kind, descriptor, provenance.identity, provenance.protocol])),
            provenance: provenance.clone(),
            standing: Standing::New,
            drift: vec!["capability_added".into()],
            approved_descriptor: None,
            last_approval: None,
            first_seen_at: now,
            last_seen_at: now,
            kind,
            descriptor,
        }
    }

    pub fn is(&self, other: &Capability) -> bool {
        (self.kind, &self.name) == (other.kind, &other.name)
    }

    pub fn approval(&self, now: Time) -> Option<&Approval> {
        let Standing::Approved(approval) = &self.standing else { return None };
        approval.expires_at.is_none_or(|expiry| now < expiry).then_some(approval)
    }

    /// What the server's own hints say. MCP takes a hint that is left out for the worse.
    pub fn declared_level(&self) -> Option<SideEffect> {
        let hint = |name: &str| self.descriptor["annotations"][name].as_bool();
        match (hint("readOnlyHint"), hint("destructiveHint"), hint("openWorldHint")) {
            _ if self.kind != CapabilityKind::Tool => Some(SideEffect::Read),
            (_, Some(true), _) => Some(SideEffect::Irreversible),
            (Some(true), ..) => Some(SideEffect::Read),
            (None, None, _) => None,
            (_, Some(false), Some(false)) => Some(SideEffect::Write),
            _ => Some(SideEffect::ExternalEffect),
        }
    }

    /// An approval ends with the first change, even if that is changed back.
    pub fn change_to(&mut self, new: Capability) {
        let (old, now) = (&self.descriptor, &new.descriptor);
        let differs = |fields: &[&str]| fields.iter().any(|field| old[field] != now[field]);
        let changes = [
            ("description_changed", differs(&["description", "title"])),
            ("input_schema_changed", differs(&["inputSchema", "arguments"])),
            ("output_schema_changed", differs(&["outputSchema", "mimeType"])),
            ("annotations_changed", differs(&["annotations", "_meta", "icons"])),
            ("server_identity_changed", self.provenance.identity != new.provenance.identity),
            ("protocol_version_changed", self.provenance.protocol != new.provenance.protocol),
            ("capability_added", matches!(self.standing, Standing::Removed)),
        ];
        changes.into_iter().filter(|(_, has_changed)| *has_changed).for_each(|(change, _)| self.note(change));
        if matches!(self.standing, Standing::Removed)
            || (self.hash != new.hash && matches!(self.standing, Standing::Approved(_)))
        {
            self.standing = Standing::Changed;
        }
        (self.descriptor, self.provenance, self.hash, self.last_seen_at) =
            (new.descriptor, new.provenance, new.hash, new.last_seen_at);
    }

    pub fn note(&mut self, change: &str) {
        if !self.drift.iter().any(|known| known == change) {
            self.drift.push(change.into());
        }
    }
}
