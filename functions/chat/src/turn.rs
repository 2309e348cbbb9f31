//! One question and its answer. Each turn is a run, driven by the request that asked for it.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trama_runtime::{
    Toolbox,
    briefing::{Briefing, PromptRef, SkillRef},
    engine::{self, Audience, Chat, Drive, Failure, Phase, Run, Task},
    history,
    model::{Cache, ToolCall},
    reasoning::AskedReasoning,
    sessions::{Session, SessionName, Submission},
    toolbox,
    usage::Usage,
};
use trama_shared::{
    Ctx, Error, Kind, Result,
    doorbell::{Topic, Vigil},
    ids::{self, MemberId, RunId, Uuid},
    input::{Line, Text},
    job::Job,
    models::{ModelName, Provider},
    operation::{Form, Method, Operation},
    principal::{Caller, Principal},
    records::{credentials::Permission, workspace::AgentProfile},
    redaction::redact,
    secrets::Fingerprint,
};

/// How long a turn waits behind its session's others. CloudFront gives up on a silent response after 120 s.
const LONGEST_WAIT: Duration = Duration::from_secs(100);
const LONG_CACHE_MILLIS: u64 = 3_600_000;

pub fn operations() -> Vec<Operation> {
    let route = |path| crate::route(Method::Post, path).field_code("message", "INVALID_MESSAGE");
    let description = "Send a message to the model and get its answer. A session's turns go one at a time.";
    vec![
        Operation::of_a_run("chat", description, chat)
            .reaching_a_provider()
            .route(route("/api/v1/chat").or_pending())
            .route(route("/api/v1/chat/stream").form(Form::Events))
            .not_for_guests()
            .api_key(Permission::ChatWrite)
            .preload(Toolbox::OF_WORKSPACE)
            .trace("run", &["sessionId", "runId"]),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Question {
    /// Without it, a new session begins.
    session_id: Option<SessionName>,
    message: Text<1_000_000>,
    /// An alias such as `default`, or a configured model's name.
    model: Option<Line<200>>,
    provider: Option<Line<50>>,
    /// A hosted agent's id or handle, whose instructions and model are used. `default` is none.
    agent_id: Option<Line<60>>,
    cache: Option<CacheRequest>,
    #[serde(default)]
    prompt_refs: Vec<PromptRef>,
    /// For those prompts.
    #[serde(default)]
    variables: Map<String, Value>,
    #[serde(default)]
    skill_refs: Vec<SkillRef>,
    reasoning: Option<AskedReasoning>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "true, false, or an object with `prefix`, `kvCache` or `writeKvCache`")]
enum CacheRequest {
    Switch(bool),
    #[serde(rename_all = "camelCase")]
    Detailed {
        prefix: Option<Value>,
        kv_cache: Option<Value>,
        write_kv_cache: Option<Value>,
    },
}

impl CacheRequest {
    /// Whatever the caller names, the key is theirs alone.
    fn for_session(&self, who: &Principal, session: &Session, model: &ModelName) -> Option<Cache> {
        let is_on = |choice: &Option<Value>| {
            choice
                .as_ref()
                .is_some_and(|choice| choice != false && choice["enabled"] != false && choice["mode"] != "disabled")
        };
        let (prefix, life) = match self {
            CacheRequest::Switch(is_on) => is_on.then_some((None, None))?,
            CacheRequest::Detailed { prefix, kv_cache, write_kv_cache } => {
                let life = write_kv_cache.as_ref().and_then(|write| write["ttlMs"].as_u64());
                [prefix, kv_cache, write_kv_cache].into_iter().any(is_on).then_some((prefix.as_ref(), life))?
            }
        };
        let key = Fingerprint::of(&(who.workspace.id, session, model, prefix)).as_str().into();
        Some(Cache { key, is_long: life >= Some(LONG_CACHE_MILLIS) })
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Answer {
    /// The turn waits for approval of a call, and goes on once its human task is decided.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pending: bool,
    session_id: String,
    run_id: RunId,
    message_id: Uuid,
    /// All that the model said, before its calls of tools and after them.
    content: String,
    model: String,
    provider: Provider,
    finish_reason: String,
    usage: Usage,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<MadeCall>,
}

#[derive(Serialize, JsonSchema)]
struct MadeCall {
    id: String,
    name: String,
    /// Null where the model's arguments were not a JSON object, and the tool was not run.
    input: Option<Map<String, Value>>,
}

async fn profile(ctx: &Ctx, who: &Principal, name: Option<&str>) -> Result<Option<(MemberId, AgentProfile)>> {
    let Some(name) = name.filter(|name| !name.eq_ignore_ascii_case("default")) else { return Ok(None) };
    let missing = || Error::not_found("Hosted agent").code("AGENT_NOT_FOUND");
    let agent =
        who.find_member(ctx, name).await?.filter(|agent| agent.hosted && !agent.is_archived).ok_or_else(missing)?;
    let profile = ctx.store.get(AgentProfile::key(who.workspace.id, agent.id)).await?.ok_or_else(missing)?;
    Ok(Some((agent.id, profile.data)))
}

async fn submission(ctx: &Ctx, who: &Principal, session: Session, question: &Question) -> Result<Submission> {
    let (agent, profile) = profile(ctx, who, question.agent_id.as_deref()).await?.unzip();
    let AgentProfile { instructions, model, .. } = profile.unwrap_or_default();
    let model = match (model, question.provider.as_deref(), question.model.as_deref()) {
        (Some(agents), None, None) => agents,
        (_, provider, model) => ctx.settings.models.choose(&who.workspace, provider, model)?,
    };
    let cache = question.cache.as_ref().and_then(|cache| cache.for_session(who, &session, &model));
    let mut chat = Chat {
        message: redact(question.message.trim()).into(),
        instructions: None,
        cache,
        is_streamed: who.notes.deltas.is_some(),
    };
    let mut submission = Submission::new(who, session, question, Task::Chat(chat.clone()));
    let spec = &mut submission.spec;
    (spec.model, spec.tools, spec.reasoning) =
        (Some(model), toolbox().of(ctx, who).await?.allowed(ctx, who), question.reasoning.clone().map(|asked| asked.0));
    (spec.agent, spec.labels.agent) = (agent, agent.map(|id| id.to_string()));
    let briefing = Briefing {
        prompts: &question.prompt_refs,
        skills: &question.skill_refs,
        variables: question.variables.clone(),
        message: &question.message,
    };
    chat.instructions = briefing.system_prompt(ctx, who.workspace.id, spec, instructions.into_iter().collect()).await?;
    spec.task = Task::Chat(chat);
    Ok(submission)
}

async fn chat(ctx: Ctx, who: Caller, question: Question) -> Result<Answer> {
    let (workspace, key) = (who.workspace.id, who.notes.retry_key.as_deref());
    // A repeated request must arrive at the session that its first try began.
    let new_session =
        || format!("sess_{}", key.map_or_else(ids::random, |key| ids::derived(&(who.member.id, key))).simple());
    let session = Session::of(&who, question.session_id.clone().map_or_else(new_session, Into::into));
    let submission = submission(&ctx, &who, session, &question).await?;
    let audience = who.notes.deltas.clone().map(|deltas| Arc::new(Audience::new(deltas)));
    let (id, driver) = (submission.run, engine::handler(audience.clone()));
    let mut vigil = Vigil::start(&*ctx.doorbell, Topic::RunRest(id), LONGEST_WAIT);
    submission.submit(&ctx, Some(&driver)).await?;

    let mut run = Run::require(&ctx.store, workspace, id).await?;
    while !run.state.is_at_rest() {
        // Its turn may have come. A worker waits a little, so that this request can take the run and stream it.
        let was_taken = driver.take(&ctx, workspace, Drive::of(&run).id()).await?;
        if !was_taken && !vigil.again().await {
            break;
        }
        run.catch_up(&ctx.store, |_, _, _| {}).await?;
    }
    let answer = answer(&run).map_err(|error| error.of_run(id))?;
    audience.inspect(|audience| audience.catch_up(&run.state.sayings()));
    Ok(answer)
}

fn answer(Run { id, state, .. }: &Run) -> Result<Answer> {
    match (&state.phase, &state.spec.model) {
        (Phase::Failed(failure), _) => {
            let (kind, code) = match failure.code.as_str() {
                Failure::TOO_LONG => (Kind::Invalid, "LLM_ERROR"),
                Failure::OVER_BUDGET => (Kind::Forbidden, "BUDGET_EXHAUSTED"),
                _ => (Kind::Upstream, "LLM_ERROR"),
            };
            let written =
                state.calls.all.iter().filter(|made| made.is_write() && made.outcome().is_some_and(Result::is_ok));
            let names = Vec::from_iter(written.map(|made| made.call.name.as_str())).join(", ");
            let warning =
                if names.is_empty() { names } else { format!(". By then it had made changes, with: {names}") };
            Err(Error::new(kind, format!("{} (run {id}){warning}", failure.message)).code(code))
        }
        (Phase::Cancelled, _) => Err(engine::steer::conflict("The turn was cancelled")),
        (_, Some(model)) if state.is_at_rest() => {
            let made = |call: &ToolCall| MadeCall { input: call.input(), id: call.id.clone(), name: call.name.clone() };
            let reason = state.reply.as_ref().filter(|_| !state.is_parked).map(|reply| reply.finish_reason.clone());
            Ok(Answer {
                pending: state.is_parked,
                session_id: state.spec.session.name.clone(),
                run_id: *id,
                message_id: history::answer_id(*id),
                content: state.said(),
                model: model.name.clone(),
                provider: model.provider,
                finish_reason: reason.unwrap_or("human_review_required".into()),
                usage: state.spending.usage,
                tool_calls: state.calls.all.iter().map(|invocation| made(&invocation.call)).collect(),
            })
        }
        _ => Err(Error::new(
            Kind::Unavailable,
            format!("The turn has not ended yet, and goes on. Follow it at /api/v1/runtime/runs/{id}"),
        )),
    }
}
