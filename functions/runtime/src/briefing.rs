//! A run's system prompt, from the prompts and skills that its request names.

use std::{cmp::Reverse, collections::BTreeSet};

use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trama_shared::{Ctx, Error, Result, ids::WorkspaceId, redaction::redact};

use crate::{
    engine::Spec,
    prompts::StoredPrompt,
    shelf::Shelved,
    skills::Skill,
    workflows::{Name, Version},
};

const MAX_REFERENCES: usize = 50;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct PromptRef {
    id: Name,
    version: Option<Version>,
    /// With `false`, a prompt that is missing is left out.
    required: Option<bool>,
    /// The highest comes first.
    priority: Option<i32>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct SkillRef {
    pub id: Name,
    pub version: Option<Version>,
}

pub struct Briefing<'a> {
    pub prompts: &'a [PromptRef],
    pub skills: &'a [SkillRef],
    pub variables: Map<String, Value>,
    /// What skills' triggers are tried on.
    pub message: &'a str,
}

impl Briefing<'_> {
    /// `own` and all that follows it, if there is anything. The spec is told which skills apply, and loses the tools
    /// that they do not allow.
    pub async fn system_prompt(
        self,
        ctx: &Ctx,
        workspace: WorkspaceId,
        spec: &mut Spec,
        own: Vec<String>,
    ) -> Result<Option<String>> {
        if self.prompts.len().max(self.skills.len()) > MAX_REFERENCES {
            return Err(Error::invalid(format!("A run names at most {MAX_REFERENCES} prompts, and as many skills")));
        }
        let (prompts, skills) = futures::try_join!(
            self.rendered_prompts(ctx, workspace, spec),
            self.triggered_skills(ctx, workspace, spec)
        )?;
        if skills.iter().any(|skill| skill.about.allowed_tools.is_some()) {
            let wanted = |skill: &'_ Skill| {
                [&skill.about.required_tools[..], skill.about.allowed_tools.as_deref().unwrap_or_default()].concat()
            };
            let allowed = Vec::from_iter(skills.iter().flat_map(wanted));
            spec.tools.retain(|tool| allowed.contains(tool));
        }
        for skill in &skills {
            if let Some(tool) = skill.about.required_tools.iter().find(|tool| !spec.tools.contains(tool)) {
                return Err(Error::invalid(format!(
                    "The skill {} needs the tool {tool}, which this run is not given",
                    &*skill.about.id
                )));
            }
        }
        spec.skills = skills.iter().map(Skill::reference).collect();
        let parts = Vec::from_iter(own.into_iter().chain(prompts).chain(skills.iter().map(Skill::instructions)));
        Ok((!parts.is_empty()).then(|| redact(&parts.join("\n\n")).into()))
    }

    async fn rendered_prompts(&self, ctx: &Ctx, workspace: WorkspaceId, spec: &Spec) -> Result<Vec<String>> {
        let (mut wanted, mut values, agent) =
            (Vec::from_iter(self.prompts), self.variables.clone(), spec.labels.agent.as_deref());
        wanted.sort_by_key(|wanted| Reverse(wanted.priority.unwrap_or(0)));
        let today = ctx.now().date();
        let known = [
            ("agent_id", agent.unwrap_or("default").into()),
            ("user_id", spec.user.to_string()),
            ("session_id", spec.session.name.clone()),
            ("current_date", today),
        ];
        values.extend(known.map(|(name, value)| (name.into(), value.into())));
        let found = try_join_all(
            wanted
                .iter()
                .map(|wanted| StoredPrompt::find(&ctx.store, workspace, &wanted.id, wanted.version.as_deref())),
        )
        .await?;
        let render = |(wanted, found): (&PromptRef, Option<StoredPrompt>)| match found
            .filter(|found| found.is_for(spec.user, agent))
        {
            Some(prompt) => Some(prompt.render(&values)),
            None => (wanted.required != Some(false)).then(|| {
                Err(Error::not_found(&format!("The prompt {} was", &*wanted.id)).code("AGENT_PROMPT_NOT_FOUND"))
            }),
        };
        wanted.into_iter().zip(found).filter_map(render).collect()
    }

    async fn triggered_skills(&self, ctx: &Ctx, workspace: WorkspaceId, spec: &Spec) -> Result<Vec<Skill>> {
        let ids = BTreeSet::from_iter(self.skills.iter().map(|wanted| &*wanted.id));
        let mut skills = Skill::active(&ctx.store, workspace, ids).await?;
        let is_met = |wanted: &&SkillRef| {
            skills.iter().any(|skill| {
                skill.about.id == wanted.id
                    && wanted.version.as_ref().is_none_or(|version| *version == skill.about.version)
            })
        };
        if let Some(wanted) = self.skills.iter().find(|wanted| !is_met(wanted)) {
            return Err(Error::not_found(&format!("An active skill {} of that version was", &*wanted.id))
                .code("SKILL_NOT_FOUND"));
        }
        skills.retain(|skill| {
            skill.is_triggered(self.message, spec.labels.metadata.as_ref().and_then(|metadata| metadata.get("intent")))
        });
        Ok(skills)
    }
}
