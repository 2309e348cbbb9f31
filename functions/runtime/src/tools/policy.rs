//! A workspace's rules for its tools.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Context, Ctx, Error, Result,
    ids::WorkspaceId,
    input::{Choice, Flag, Line},
    operation::{Change, Operation},
    principal::Caller,
    store::{Key, Store, Write},
};

use super::{Nature, Reach, Tool};
use crate::engine::{Run, Spec, calls::SideEffect, reviews::Gate};

const USUAL_TIMEOUT_MILLIS: u32 = 20_000;
/// With all its attempts, a call then still fits the time that a worker keeps for an effect.
const MAX_TIMEOUT_MILLIS: u32 = 120_000;
const MAX_ATTEMPTS: u32 = 5;
const MAX_LIFE_SECONDS: u32 = 90 * 24 * 3600;

pub fn operation() -> Operation {
    Operation::write(
        "set_tool_policy",
        "Say whether a tool's calls need approval, and from whom. Unless `partial`, it replaces the tool's whole policy. It ends each `alwaysAllow` of it.",
        set,
    )
    .action()
    .for_admins()
    .audit("tool", &["toolId", "approval", "approverRole"])
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    /// Required for a write outside the workspace, and for anything worse.
    #[default]
    Default,
    Required,
    None,
    /// The tool cannot be used at all.
    Denied,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approver {
    /// The run's user, or an admin.
    #[default]
    User,
    Admin,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Policy {
    pub approval: Approval,
    approver: Approver,
    life_seconds: Option<u32>,
    timeout_millis: Option<u32>,
    max_attempts: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyView {
    approval: Approval,
    approver_role: Approver,
    expires_in_seconds: Option<u32>,
    timeout_ms: Option<u32>,
    max_attempts: Option<u32>,
}

impl Policy {
    pub(super) fn view(self) -> PolicyView {
        let Self { approval, approver, life_seconds, timeout_millis, max_attempts } = self;
        PolicyView {
            approval,
            approver_role: approver,
            expires_in_seconds: life_seconds,
            timeout_ms: timeout_millis,
            max_attempts,
        }
    }

    pub(super) fn gate(self, tool: &Tool, nature: Nature) -> Option<Gate> {
        let is_risky =
            nature.level > SideEffect::Write || (nature.level == SideEffect::Write && tool.reach == Reach::Outside);
        let restrictions = tool.foreign().and_then(|foreign| foreign.restrictions());
        let reason = match self.approval {
            _ if restrictions.is_some() => restrictions.as_deref().unwrap_or_default(),
            Approval::Required => "The workspace's policy asks for approval of this tool",
            Approval::Default if is_risky => "This call changes something outside the workspace",
            _ => return None,
        };
        let life_millis = self.life_seconds.map(|seconds| u64::from(seconds) * 1000);
        Some(Gate { reason: reason.into(), needs_admin: self.approver == Approver::Admin, life_millis })
    }

    pub(super) fn timeout_millis(self, ctx: &Context, tool: &Tool) -> u32 {
        let of_sandbox = ctx.settings.sandbox.seconds as u32 * 1000;
        self.timeout_millis.unwrap_or(if tool.reach == Reach::Sandbox { of_sandbox } else { USUAL_TIMEOUT_MILLIS })
    }

    pub(super) fn max_attempts(self, tool: &Tool, nature: Nature) -> u32 {
        if nature.is_repeatable {
            self.max_attempts.unwrap_or(if matches!(tool.reach, Reach::Outside | Reach::Sandbox) { 2 } else { 1 })
        } else {
            1
        }
    }
}

/// One item, so that it is read in the same round as a run's credential.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Policies(BTreeMap<String, Policy>);

fn excuse(tool: &str, agent: impl std::fmt::Display) -> String {
    format!("{tool} for {agent}")
}

impl Policies {
    pub fn key(workspace: WorkspaceId) -> Key<Policies> {
        Key::alone(format!("tool-policies#{workspace}"))
    }

    /// A hosted agent may have been excused from asking.
    pub(super) fn for_run(&self, tool: &Tool, spec: &Spec) -> Policy {
        let policy = self.of(tool);
        let is_excused = spec.summons().is_some_and(|summons| self.0.contains_key(&excuse(tool.name(), summons.agent)));
        if is_excused && policy.approval != Approval::Denied {
            Policy { approval: Approval::None, ..policy }
        } else {
            policy
        }
    }

    /// The write after which this tool needs no approval: for the run's agent, or with none for anyone.
    pub async fn always_allow(store: &Store, run: &Run, tool: &str) -> Result<Write> {
        let (key, tool) = (Self::key(run.workspace), crate::mcp::plain_name(tool));
        let found = store.get(key.clone()).await?;
        let mut policies = found.as_deref().cloned().unwrap_or_default();
        let name = run.state.spec.summons().map_or(tool.into(), |summons| excuse(tool, summons.agent));
        let policy = policies.0.entry(name).or_default();
        if policy.approval != Approval::Denied {
            policy.approval = Approval::None;
        }
        Ok(Write::save(key, found.as_ref(), &policies))
    }

    pub(super) fn of(&self, tool: &Tool) -> Policy {
        self.0.get(tool.name()).copied().unwrap_or_default()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SetPolicy {
    tool_id: Line<200>,
    /// It is required, unless this is `partial`.
    approval: Option<Choice<Approval>>,
    /// Whether what is left out stays as it is, and does not go back to its default.
    #[serde(default)]
    partial: Flag,
    approver_role: Option<Choice<Approver>>,
    /// How long a request for approval lasts. The default is 14 days.
    expires_in_seconds: Option<u32>,
    timeout_ms: Option<u32>,
    /// For calls that are safe to repeat.
    max_attempts: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PolicySet {
    tool_id: String,
    approval: Approval,
}

async fn set(ctx: Ctx, who: Caller, input: SetPolicy) -> Result<Change<PolicySet>> {
    let tools = crate::toolbox().of(&ctx, &who).await?;
    let (tool_id, key) = (tools.find(&ctx, &input.tool_id)?.name().to_owned(), Policies::key(who.workspace.id));
    let within = |field, value: Option<u32>, most| match value {
        Some(value) if !(1..=most).contains(&value) => {
            Err(Error::invalid_field(field, format!("must be from 1 to {most}")))
        }
        _ => Ok(value),
    };
    let found = ctx.store.get(key.clone()).await?;
    let mut policies = found.as_deref().cloned().unwrap_or_default();
    let old = policies.0.get(&tool_id).copied().filter(|_| input.partial.0).unwrap_or_default();
    let approval = input.approval.map(|approval| approval.0).or(input.partial.0.then_some(old.approval));
    let policy = Policy {
        approval: approval.ok_or_else(|| Error::invalid_field("approval", "is required"))?,
        approver: input.approver_role.map_or(old.approver, |role| role.0),
        life_seconds: within("expiresInSeconds", input.expires_in_seconds, MAX_LIFE_SECONDS)?.or(old.life_seconds),
        timeout_millis: within("timeoutMs", input.timeout_ms, MAX_TIMEOUT_MILLIS)?.or(old.timeout_millis),
        max_attempts: within("maxAttempts", input.max_attempts, MAX_ATTEMPTS)?.or(old.max_attempts),
    };
    policies.0.retain(|name, _| !name.starts_with(&excuse(&tool_id, "")));
    policies.0.insert(tool_id.clone(), policy);
    Ok(Change {
        output: PolicySet { tool_id, approval: policy.approval },
        commit: Commit::of([Write::save(key, found.as_ref(), &policies)]),
    })
}
