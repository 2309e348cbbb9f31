//! `start-run`: the request, and the run that it describes.

use std::{collections::BTreeSet, num::NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trama_shared::{
    Ctx, Error, Kind, Result,
    input::{Line, Text},
    operation::{Method, Operation, Route},
    principal::{Caller, Principal},
    redaction::{redact, redact_json},
    store::to_json,
    time::Time,
};

use crate::{
    briefing::{Briefing, PromptRef, SkillRef},
    control::required_key,
    documents,
    engine::{Budget, Labels, Reference, Spec, Task},
    fsm::{Pack, Process},
    model::Turn,
    reasoning::AskedReasoning,
    sessions::{Session, SessionName, Submission},
    views::CommandView,
};

const MAX_MESSAGES: usize = 10_000;
type Content = Text<1_000_000>;
type Label = Line<200>;

pub fn operations() -> Vec<Operation> {
    let route = Route::runtime(Method::Post, "/api/v1/runtime/sessions/{sessionId}/commands/start-run");
    let description = "Queue a durable run in a session. It needs an Idempotency-Key header.";
    vec![
        Operation::of_a_run("start_run", description, start)
            .route(route.status(202).code(Kind::Invalid, "INVALID_SESSION_COMMAND"))
            .not_for_guests()
            .trace("run", &["sessionId", "targetRunId"]),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct StartRun {
    session_id: SessionName,
    /// Kept with the run. Alone, it is what the model is asked. Its fields are variables for prompts.
    input: Option<Value>,
    agent_id: Option<Label>,
    workflow_ref: Option<Reference>,
    /// Without `react` or `fsm`, its workflow is the run's FSM.
    domain_pack: Option<Pack>,
    fsm: Option<Process>,
    react: Option<ReactRequest>,
    metadata: Option<Map<String, Value>>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ReactRequest {
    #[schemars(length(min = 1, max = MAX_MESSAGES))]
    messages: Vec<Message>,
    model_alias: Option<Label>,
    system_prompt: Option<Content>,
    /// Accepted, and ignored.
    step_id: Option<Label>,
    agent_spec: Option<AgentSpec>,
    budget: Option<BudgetRequest>,
    deadline_at: Option<Time>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RunMessage")]
pub struct Message {
    role: Speaker,
    content: Content,
    /// Accepted, and ignored.
    name: Option<Label>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Speaker {
    System,
    User,
    Assistant,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AgentSpec {
    id: Option<Label>,
    /// Accepted, and ignored.
    version: Option<Label>,
    name: Option<Label>,
    /// Accepted, and ignored.
    description: Option<Content>,
    model_alias: Option<Label>,
    system_instructions: Option<Content>,
    /// The only tools that the model is offered.
    tool_refs: Option<Vec<Label>>,
    #[serde(default)]
    prompt_refs: Vec<PromptRef>,
    #[serde(default)]
    skill_refs: Vec<SkillRef>,
    /// Trama has no such policies to look up, so with any, each write needs approval.
    #[serde(default)]
    policy_refs: Vec<Value>,
    /// Accepted, and ignored.
    memory_profile_ref: Option<Value>,
    reasoning: Option<AskedReasoning>,
}

/// Values above the server's ceilings (64, 64, 64 and 1,000,000) count as those.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct BudgetRequest {
    iterations: Option<NonZeroU64>,
    model_calls: Option<NonZeroU64>,
    tool_calls: Option<u64>,
    total_tokens: Option<NonZeroU64>,
}

impl BudgetRequest {
    fn granted(self) -> Budget {
        let (usual, ceiling) = (Budget::default(), Budget::CEILING);
        let (iterations, model_calls) = (self.iterations, self.model_calls.or(self.iterations));
        let unnamed = if model_calls.is_some() { ceiling.iterations } else { usual.iterations };
        Budget {
            iterations: iterations.map_or(unnamed, u64::from).min(ceiling.iterations),
            model_calls: model_calls.map_or(usual.model_calls, u64::from).min(ceiling.model_calls),
            tool_calls: self.tool_calls.unwrap_or(usual.tool_calls).min(ceiling.tool_calls),
            total_tokens: self.total_tokens.map_or(usual.total_tokens, u64::from).min(ceiling.total_tokens),
        }
    }
}

async fn start(ctx: Ctx, who: Caller, request: StartRun) -> Result<CommandView> {
    required_key(&who)?;
    let session = Session::of(&who, &*request.session_id);
    let mut submission = Submission::new(&who, session.clone(), &request, Task::React(Vec::new()));
    let StartRun { input, agent_id, workflow_ref, domain_pack, fsm, react, metadata, .. } = request;
    let compiled =
        domain_pack.as_ref().map(|pack| pack.compile(workflow_ref.as_ref(), input.as_ref())).transpose()?.flatten();
    let spec = &mut submission.spec;
    spec.labels = Labels {
        input: input.map(redact_json),
        metadata: metadata.map(|metadata| redact_json(metadata.into())),
        agent: agent_id.or_else(|| react.as_ref()?.agent_spec.as_ref()?.id.clone()).map(Into::into),
        workflow: workflow_ref,
        pack: domain_pack.as_ref().and_then(Pack::reference),
    };
    spec.task = match (react, fsm, compiled) {
        (Some(_), Some(_), _) => {
            return Err(Error::invalid("A run has `react` or `fsm`, and not both").code("RUNTIME_INVALID_INPUT"));
        }
        (Some(react), ..) if react.messages.is_empty() => {
            return Err(Error::invalid_field("react.messages", "must hold at least one"));
        }
        (None, Some(process), _) | (None, None, Some(process)) => {
            process.check()?;
            documents::check_no_secret("An FSM", &to_json(&process))?;
            spec.labels.workflow.get_or_insert(Reference {
                id: process.id.clone(),
                version: Some(process.version.clone()),
                revision: None,
            });
            Task::Process(process)
        }
        (react, _, workflow) => {
            let turns = react.unwrap_or_default().equip(&ctx, &who, spec).await?;
            domain_pack.zip(workflow).inspect(|(pack, workflow)| pack.confine(workflow, spec));
            Task::React(turns)
        }
    };
    CommandView::of_submitted(&session, submission.submit(&ctx, None).await?)
}

impl ReactRequest {
    /// Gives the spec its model, tools and limits, and returns the turns that the run begins with.
    async fn equip(self, ctx: &Ctx, who: &Principal, spec: &mut Spec) -> Result<Vec<Turn>> {
        let (agent, input) = (self.agent_spec.unwrap_or_default(), spec.labels.input.clone());
        let turns = match (&self.messages[..], &input) {
            ([], Some(input)) => vec![Turn::User(input.as_str().map_or_else(|| input.to_string(), Into::into))],
            ([], None) => return Err(Error::invalid("start-run needs `fsm`, `domainPack`, `react` or `input`")),
            (messages, _) => turns(messages)?,
        };
        spec.tools = BTreeSet::from_iter(agent.tool_refs.into_iter().flatten().map(String::from)).into_iter().collect();
        crate::toolbox().check(ctx, who, &spec.tools).await?;
        spec.model = Some(ctx.settings.models.choose(
            &who.workspace,
            None,
            self.model_alias.or(agent.model_alias).as_deref(),
        )?);
        (spec.budget, spec.deadline) = (self.budget.unwrap_or_default().granted(), self.deadline_at);
        (spec.reasoning, spec.writes_need_approval) =
            (agent.reasoning.map(|asked| asked.0), !agent.policy_refs.is_empty());

        let mut variables = input.and_then(|input| input.as_object().cloned()).unwrap_or_default();
        variables.extend(agent.name.map(|name| ("agent_name".into(), name.to_string().into())));
        let briefing = Briefing {
            prompts: &agent.prompt_refs,
            skills: &agent.skill_refs,
            variables,
            message: Turn::last_question(&turns),
        };
        let own = [agent.system_instructions, self.system_prompt].into_iter().flatten().map(Into::into).collect();
        let system = briefing.system_prompt(ctx, who.workspace.id, spec, own).await?;
        Ok(system.map(Turn::System).into_iter().chain(turns).collect())
    }
}

pub fn turns(messages: &[Message]) -> Result<Vec<Turn>> {
    let turn = |message: &Message| {
        let text = redact(&message.content).into();
        match message.role {
            Speaker::System => Turn::System(text),
            Speaker::User => Turn::User(text),
            Speaker::Assistant => Turn::assistant(text),
        }
    };
    match messages.len() <= MAX_MESSAGES {
        true => Ok(messages.iter().map(turn).collect()),
        false => Err(Error::invalid(format!("A run begins with at most {MAX_MESSAGES} messages"))),
    }
}
