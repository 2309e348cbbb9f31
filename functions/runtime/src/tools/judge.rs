//! Whether a run may make a call, by its user's rights and the workspace's policy as they are now.

use trama_shared::{
    Context, Error, Result,
    principal::Bearer,
    records::{credentials::Scope, workspace::Role},
    redaction::redact,
};

use super::{
    Reach, Toolbox,
    policy::{Approval, Policies},
};
use crate::{
    engine::{
        Failure, Run, Spec,
        calls::{Ruling, Terms},
    },
    mcp::Catalogue,
    model::ToolCall,
};

pub struct Judge<'a> {
    ctx: &'a Context,
    tools: Toolbox,
    spec: &'a Spec,
    /// None once the credential has ended, or its holder may no longer start runs.
    standing: Option<(Bearer, Policies)>,
}

impl Toolbox {
    pub(crate) async fn judge<'a>(&'a self, ctx: &'a Context, run: &'a Run) -> Result<Judge<'a>> {
        let (spec, key) = (&run.state.spec, Policies::key(run.workspace));
        let mut judge = Judge { ctx, tools: self.clone(), spec, standing: None };
        let Some(proof) = spec.proof.clone() else { return Ok(judge) };
        let may_run = |who: &Bearer| {
            who.scope() >= Scope::Write && who.membership.as_ref().is_some_and(|(_, member)| member.role > Role::Guest)
        };
        let (catalogue, mut wanted) = (Catalogue::key(run.workspace), vec![key.address.clone()]);
        let called = run.state.calls.batch().map(|(_, invocation)| &invocation.call.name);
        wanted.extend((!self.owns_all(called)).then(|| catalogue.address.clone()));
        match proof.verify(ctx, wanted.clone()).await {
            Ok(who) if may_run(&who) => {
                let items = who.read(ctx, wanted).await?;
                judge.tools = self.with(ctx, run.workspace, items.get(catalogue)?);
                judge.standing = Some((who, items.get(key)?.map(|row| row.data).unwrap_or_default()));
            }
            Err(error) if error.is_transient() => return Err(error),
            _ => {}
        }
        Ok(judge)
    }
}

impl Judge<'_> {
    pub fn terms(&self, call: &ToolCall) -> Result<Terms, Ruling> {
        let refuse = |code, message: &str| Ruling::Unauthorized(Failure::new(code, redact(message)));
        let refused = |error: Error| refuse(error.code.unwrap_or("TOOL_EXECUTION_ERROR"), &error.public_message());
        if !self.spec.tools.iter().any(|name| *name == call.name || crate::mcp::plain_name(name) == call.name) {
            return Err(refuse("TOOL_NOT_FOUND", "This run was not given that tool"));
        }
        let (who, policies) = self.standing.as_ref().ok_or_else(|| {
            refuse("TOOL_ACCESS_DENIED", "The credential that started this run has ended, or has lost its rights")
        })?;
        let tool = self.tools.find(self.ctx, &call.name).map_err(refused)?;
        tool.authorize(who).map_err(|error| refused(error.code("TOOL_ACCESS_DENIED")))?;
        let input =
            call.input().ok_or_else(|| refuse("TOOL_EXECUTION_ERROR", "The arguments are not a JSON object"))?;
        let (policy, nature) = (policies.for_run(tool, self.spec), tool.nature(self.ctx, Some(&input)));
        // Nobody is asked to approve a call that could not be made.
        tool.validate(input).map_err(refused)?;
        if policy.approval == Approval::Denied {
            return Err(Ruling::Denied(Failure::new(
                "TOOL_POLICY_DENIED",
                "The workspace's policy does not allow this tool",
            )));
        }
        Ok(Terms {
            revision: tool.definition().1.clone(),
            level: nature.level,
            is_repeatable: nature.is_repeatable,
            // A hosted agent reads only what every full member of its room can.
            is_personal: tool.reach == Reach::Workspace && self.spec.summons().is_none(),
            timeout_millis: policy.timeout_millis(self.ctx, tool).into(),
            max_attempts: policy.max_attempts(tool, nature),
            gate: policy.gate(tool, nature),
        })
    }
}
