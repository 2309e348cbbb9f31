//! Seeing what servers have, and approving or quarantining one exact revision of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::MemberId,
    input::{Choice, Line, Text},
    operation::{Change, Method, Operation},
    principal::Caller,
    redaction::redact,
    secrets::tagged_hash,
    time::Time,
};

use super::{
    capability::{Approval, Capability, CapabilityKind, Standing},
    catalogue::{Catalogue, Draft},
    connection::Target,
    foreign::tool_name,
    route,
};
use crate::engine::calls::SideEffect;

const MAX_RESTRICTIONS: usize = 20;

pub fn operations() -> Vec<Operation> {
    let decision = |operation: Operation, verb| {
        let path = format!("servers/{{serverId}}/capabilities/{{capabilityId}}/{verb}");
        let fields = &["serverId", "capabilityId", "capabilityHash", "sideEffectLevel"];
        operation.route(route(Method::Post, &path)).action().for_admins().audit("mcp_capability", fields)
    };
    vec![
        Operation::read(
            "list_mcp_capabilities",
            "The tools, resources and prompts of the workspace's MCP servers.",
            list,
        )
        .route(route(Method::Get, "capabilities"))
        .not_for_guests(),
        Operation::read("list_mcp_drifts", "Those of them that have changed, gone, or been quarantined.", drifts)
            .route(route(Method::Get, "drifts"))
            .not_for_guests(),
        decision(Operation::write("approve_mcp_capability", "Let exactly this revision be used.", approve), "approve"),
        decision(
            Operation::write("quarantine_mcp_capability", "Keep it from use until it is approved again.", quarantine),
            "quarantine",
        ),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Trust {
    /// `untrusted`, `restricted` or `trusted`.
    level: &'static str,
    /// `operator` or `admin`.
    source: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    approved_by: Option<MemberId>,
    restrictions: Vec<String>,
}

impl Trust {
    pub fn of(target: &Target, approval: Option<&Approval>) -> Self {
        let restrictions = approval.map(|approval| approval.restrictions.clone()).unwrap_or_default();
        let level = approval.map_or("untrusted", |_| if restrictions.is_empty() { "trusted" } else { "restricted" });
        let source = if target.is_operators { "operator" } else { "admin" };
        Self { level, source, approved_by: approval.map(|approval| approval.by), restrictions }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "McpCapability")]
pub struct CapabilityView {
    id: String,
    server_id: String,
    kind: CapabilityKind,
    /// For a resource, its URI.
    remote_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stable_tool_id: Option<String>,
    protocol_version: String,
    /// The server's.
    capability_version: String,
    capability_hash: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_hash: Option<String>,
    descriptor_hash: String,
    descriptor: Value,
    /// What it was when it was last approved, if that is something else.
    #[serde(skip_serializing_if = "Option::is_none")]
    approved_descriptor: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    normalized_tool_spec: Option<Value>,
    /// The least that it can be approved with, if its server says.
    declared_side_effect_level: Option<SideEffect>,
    trust: Trust,
    /// `new`, `approved`, `changed`, `removed` or `quarantined`; or `stable` once an approval has expired.
    drift_state: &'static str,
    drift_types: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    quarantine_reason: Option<String>,
    first_seen_at: Time,
    last_seen_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    approved_at: Option<Time>,
}

impl CapabilityView {
    pub fn of(target: &Target, known: Capability, now: Time) -> Self {
        let (name, approval) = (tool_name(&target.id, known.kind, &known.name), known.approval(now).cloned());
        let stable_tool_id = (known.kind == CapabilityKind::Tool).then(|| super::foreign::stable_id(&name));
        let level = approval.as_ref().map_or(usual_level(&known), |approval| approval.level);
        let (drift_state, quarantine_reason) = match &known.standing {
            Standing::New => ("new", None),
            Standing::Approved(_) => (if approval.is_some() { "approved" } else { "stable" }, None),
            Standing::Changed => ("changed", None),
            Standing::Removed => ("removed", None),
            Standing::Quarantined { reason } => ("quarantined", Some(reason.clone())),
        };
        Self {
            normalized_tool_spec: stable_tool_id.as_ref().map(|id| {
                json!({
                    "id": id, "name": name, "description": known.descriptor["description"], "inputSchema": known.descriptor["inputSchema"],
                    "source": "mcp", "sourceRef": {"serverId": target.id, "capabilityId": known.name}, "sideEffectLevel": level,
                })
            }),
            id: name,
            server_id: target.id.clone(),
            kind: known.kind,
            stable_tool_id,
            schema_hash: known.descriptor.get("inputSchema").map(tagged_hash),
            descriptor_hash: tagged_hash(&known.descriptor),
            declared_side_effect_level: known.declared_level(),
            trust: Trust { restrictions: known.last_approval.map(|last| last.restrictions).unwrap_or_default(), ..Trust::of(target, approval.as_ref()) },
            approved_at: approval.map(|approval| approval.at),
            approved_descriptor: known.approved_descriptor.filter(|then| *then != known.descriptor),
            remote_name: known.name,
            protocol_version: known.provenance.protocol,
            capability_version: known.provenance.version,
            capability_hash: known.hash,
            descriptor: known.descriptor,
            drift_state,
            drift_types: known.drift,
            quarantine_reason,
            first_seen_at: known.first_seen_at,
            last_seen_at: known.last_seen_at,
        }
    }
}

fn usual_level(known: &Capability) -> SideEffect {
    known
        .declared_level()
        .max(known.last_approval.as_ref().map(|last| last.level))
        .unwrap_or(SideEffect::ExternalEffect)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Filter {
    server_id: Option<Line<100>>,
}

async fn list(ctx: Ctx, who: Caller, filter: Filter) -> Result<Vec<CapabilityView>> {
    let mut views = Vec::new();
    for (target, server) in Catalogue::fresh(&ctx, who.workspace.id, None).await? {
        if filter.server_id.as_deref().is_none_or(|id| id.eq_ignore_ascii_case(&target.id)) {
            views.extend(server.capabilities.into_iter().map(|known| CapabilityView::of(&target, known, ctx.now())));
        }
    }
    Ok(views)
}

async fn drifts(ctx: Ctx, who: Caller, filter: Filter) -> Result<Vec<CapabilityView>> {
    let mut all = list(ctx, who, filter).await?;
    all.retain(|view| ["changed", "removed", "quarantined"].contains(&view.drift_state));
    Ok(all)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Decided {
    status: &'static str,
    capability_hash: String,
}

/// A tool and a prompt may share a name, and then the hash says which is meant.
async fn decide(
    ctx: &Ctx,
    who: &Caller,
    (server, name, hash): (&str, &str, Option<&str>),
    change: impl Fn(&mut Capability) -> Result<&'static str>,
) -> Result<Change<Decided>> {
    let mut draft = Draft::load(ctx, who.workspace.id).await?;
    let mut named =
        Vec::from_iter(draft.server(ctx, server)?.1.capabilities.iter_mut().filter(|known| known.name == name));
    if named.is_empty() {
        return Err(Error::not_found("Capability").code("MCP_CAPABILITY_NOT_FOUND"));
    }
    named.retain(|known| hash.is_none_or(|hash| hash.eq_ignore_ascii_case(&known.hash)));
    let stale = Error::conflict("capabilityHash is not the hash of what the server has now; read it again");
    let mut outcome = Err(stale.code("MCP_CAPABILITY_HASH_MISMATCH"));
    for known in named {
        outcome = Ok(Decided { status: change(known)?, capability_hash: known.hash.clone() });
    }
    Ok(Change { output: outcome?, commit: Commit::of(draft.writes()) })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Approve {
    server_id: Line<100>,
    /// Its `remoteName`.
    capability_id: Line<2000>,
    capability_hash: Line<100>,
    /// The default is the higher of what its server declares and what it last had, or else `external_effect`.
    side_effect_level: Option<Choice<SideEffect>>,
    /// With any, each call waits for a person, who is shown them. The default is those that it last had.
    restrictions: Option<Vec<Line<200>>>,
    expires_at: Option<Time>,
}

async fn approve(ctx: Ctx, who: Caller, input: Approve) -> Result<Change<Decided>> {
    let (at, restrictions) =
        (ctx.now(), input.restrictions.map(|all| Vec::from_iter(all.into_iter().map(String::from))));
    if restrictions.as_ref().is_some_and(|all| all.len() > MAX_RESTRICTIONS) {
        return Err(Error::invalid_field("restrictions", format!("must hold at most {MAX_RESTRICTIONS}")));
    }
    if input.expires_at.is_some_and(|expiry| expiry <= at) {
        return Err(Error::invalid_field("expiresAt", "must be in the future"));
    }
    let change = |known: &mut Capability| {
        let level = input.side_effect_level.map_or(usual_level(known), |level| level.0);
        if let Some(declared) = known.declared_level().filter(|declared| level < *declared) {
            return Err(Error::invalid_field(
                "sideEffectLevel",
                format!("cannot be lower than {}, which the server declares", json!(declared)),
            ));
        }
        if matches!(known.standing, Standing::Removed) {
            return Err(Error::conflict("The server no longer has it").code("MCP_CAPABILITY_REMOVED"));
        }
        let restrictions =
            restrictions.clone().or(known.last_approval.take().map(|last| last.restrictions)).unwrap_or_default();
        let approval = Approval { by: who.member.id, at, level, restrictions, expires_at: input.expires_at };
        known.last_approval = Some(approval.clone());
        (known.standing, known.drift, known.approved_descriptor) =
            (Standing::Approved(approval), Vec::new(), Some(known.descriptor.clone()));
        Ok("approved")
    };
    decide(&ctx, &who, (&input.server_id, &input.capability_id, Some(&input.capability_hash)), change).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Quarantine {
    server_id: Line<100>,
    capability_id: Line<2000>,
    capability_hash: Option<Line<100>>,
    reason: Text<2000>,
}

async fn quarantine(ctx: Ctx, who: Caller, input: Quarantine) -> Result<Change<Decided>> {
    let change = |known: &mut Capability| {
        known.standing = Standing::Quarantined { reason: redact(&input.reason).into() };
        Ok("quarantined")
    };
    decide(&ctx, &who, (&input.server_id, &input.capability_id, input.capability_hash.as_deref()), change).await
}
