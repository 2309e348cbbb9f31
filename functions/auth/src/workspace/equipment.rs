//! What an agent is given: a hosted one its instructions, model, tools, skills and budget, and a remote one its URL.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::BoxFuture;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use trama_shared::{
    Commit, Ctx, Error, Result,
    input::{Choice, Line, Patch, Text},
    models::ModelName,
    principal::Principal,
    records::{
        budgets::{Account, BudgetView, Credits},
        workspace::{AgentProfile, Harness, Member},
    },
    secrets,
};

const MAX_NAMES: usize = 100;

/// Refuses tools and skills that the workspace does not have. Only the runtime knows them.
pub type Vet = for<'a> fn(&'a Ctx, &'a Principal, &'a [String], &'a [String]) -> BoxFuture<'a, Result<()>>;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Equipment {
    #[serde(default)]
    instructions: Patch<Text<20_000>>,
    /// `provider/name`, which only an admin may choose. Without it, the deployment's default.
    #[serde(default)]
    model: Patch<Line<200>>,
    /// A coding agent that leads its runs in the sandbox, in place of the model. Only an admin may choose one.
    #[serde(default)]
    harness: Patch<Choice<Harness>>,
    /// All that it may call. Without it, it has the usual ones.
    #[serde(default)]
    tools: Patch<Vec<Line<200>>>,
    /// The ids of installed skills.
    #[serde(default)]
    skills: Patch<Vec<Line<200>>>,
    /// Only an admin may change it once the agent has one.
    #[serde(default)]
    monthly_credits: Patch<Credits>,
    /// Where an external agent is sent each summons. Only its owner may set it.
    #[serde(default)]
    url: Patch<Line<2000>>,
}

pub struct Equipped {
    pub budget: BudgetView,
    pub dispatch_secret: Option<String>,
    pub commit: Commit,
}

fn names(field: &str, given: Patch<Vec<Line<200>>>, kept: &mut Option<Vec<String>>) -> Result<Vec<String>> {
    match given {
        Patch::Set(names) if names.len() > MAX_NAMES => {
            return Err(Error::invalid_field(field, format!("must hold at most {MAX_NAMES}")));
        }
        Patch::Set(names) => return Ok(kept.insert(names.into_iter().map(Into::into).collect()).clone()),
        Patch::Clear => *kept = None,
        Patch::Keep => {}
    }
    Ok(Vec::new())
}

impl Equipment {
    pub async fn apply(
        self,
        ctx: &Ctx,
        who: &Principal,
        agent: &mut Member,
        profile: &mut AgentProfile,
        vet: Vet,
    ) -> Result<Equipped> {
        let (workspace, account) = (who.workspace.id, Account::Agent(agent.id));
        let is_admins_choice = self.model.is_set() || self.harness.is_set();
        let is_for_hosted =
            self.instructions.is_set() || is_admins_choice || self.tools.is_set() || self.skills.is_set();
        if !agent.hosted && (is_for_hosted || self.monthly_credits.is_set() || profile.instructions.is_some()) {
            return Err(Error::invalid(
                "An external agent brings its own instructions, model and tools, and pays for them itself",
            ));
        }
        let mut budget = BudgetView::load(ctx, workspace, account).await?;
        let changes_budget = !matches!(self.monthly_credits, Patch::Keep);
        let undoes_it = (matches!(self.model, Patch::Clear) && profile.model.is_some())
            || (matches!(self.harness, Patch::Clear) && profile.harness.is_some());
        if !who.acts_as_admin()
            && (is_admins_choice || undoes_it || (changes_budget && budget.monthly_credits.is_some()))
        {
            return Err(Error::forbidden(
                "Choosing a model or a harness, or changing a budget, needs an admin with the scope \"workspace:admin\"",
            ));
        }
        self.instructions.apply(&mut profile.instructions);
        let mut harness = profile.harness.map(Choice);
        self.harness.apply(&mut harness);
        profile.harness = harness.map(|harness| harness.0);
        let mut model = profile.model.as_ref().map(ModelName::to_string);
        self.model.apply(&mut model);
        profile.model =
            model.map(|name| name.parse()).transpose().map_err(|problem| Error::invalid_field("model", problem))?;
        let mut skills = Some(std::mem::take(&mut profile.skills));
        vet(ctx, who, &names("tools", self.tools, &mut profile.tools)?, &names("skills", self.skills, &mut skills)?)
            .await?;
        profile.skills = skills.unwrap_or_default();

        let mut commit = Commit::default();
        if changes_budget {
            let (new, write) = BudgetView::set(ctx, workspace, account, self.monthly_credits.value()).await?;
            (budget, commit) = (new, Commit::of([write]));
        }
        Ok(Equipped { budget, commit, dispatch_secret: point(ctx, who, agent, profile, self.url)? })
    }
}

/// Gives the new URL's secret, as Standard Webhooks writes one.
fn point(
    ctx: &Ctx,
    who: &Principal,
    agent: &mut Member,
    profile: &mut AgentProfile,
    url: Patch<Line<2000>>,
) -> Result<Option<String>> {
    let secret = match url {
        Patch::Keep => None,
        Patch::Clear => profile.endpoint.take().and(None),
        Patch::Set(_) if agent.hosted => return Err(Error::invalid_field("url", "is for an external agent")),
        // Not even an admin: it would be sent what is said to the agent in private rooms.
        Patch::Set(_) if !agent.is_owned_by(&who.member) => {
            return Err(Error::forbidden("Only an agent's owner can set its URL"));
        }
        Patch::Set(url) => {
            let (place, secret) = (
                (who.workspace.id, agent.id),
                format!("whsec_{}", BASE64_STANDARD.encode(secrets::mint("", &[]).expose_secret())),
            );
            let url = ctx.settings.guard.check("url", &url)?;
            profile.endpoint = Some((ctx.signer.seal(&place, url.as_str())?, ctx.signer.seal(&place, &secret)?));
            Some(secret)
        }
    };
    agent.is_remote = profile.endpoint.is_some();
    Ok(secret)
}
