//! Starting a workflow, and how its run is shown.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trama_shared::{
    Ctx, Error, Kind, Result,
    doorbell::{Topic, Vigil},
    ids::RunId,
    input::Text,
    log::Head,
    operation::{Method, Operation, Route},
    principal::{Caller, Principal},
    redaction::redact_json,
    time::Time,
};

use super::{
    Flow, FlowFact, Name, Version,
    definition::{StageType, Workflow},
    find, route,
};
use crate::{
    control::{self, LONGEST_WAIT},
    documents,
    engine::{Fact, Phase, Reference, Run, State, Task},
    fsm::GuardContext,
    sessions::{Session, SessionName, Submission},
    skills::Skill,
    start_run::{Message, turns},
    views::{Sight, sight},
};

pub fn operations() -> Vec<Operation> {
    let of_execution = |method, rest| {
        Route::runtime(method, &format!("/api/v1/workflows/executions/{{executionId}}{rest}"))
            .code(Kind::NotFound, "EXECUTION_NOT_FOUND")
    };
    let start = route(Method::Post, "/{name}/execute").or_pending().field_code("context", "MISSING_CONTEXT");
    vec![
        Operation::of_a_run("execute_workflow", "Run a workflow, and wait up to 25 seconds for its end.", execute)
            .route(start.code(Kind::Invalid, "WORKFLOW_EXECUTION_ERROR"))
            .not_for_guests()
            .trace("run", &["name", "runId"]),
        Operation::read("get_workflow_execution", "How far a workflow's run has got.", get)
            .route(of_execution(Method::Get, ""))
            .not_for_guests(),
        Operation::of_a_run("cancel_workflow_execution", "Stop a workflow's run.", cancel)
            .route(of_execution(Method::Post, "/cancel"))
            .not_for_guests()
            .trace("run", &["executionId"]),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Execute {
    name: Name,
    version: Option<Version>,
    context: WorkflowContext,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WorkflowContext {
    session_id: Option<SessionName>,
    #[serde(default)]
    messages: Vec<Message>,
    /// They are added to the workflow's own.
    #[serde(default)]
    variables: Map<String, Value>,
    #[serde(default)]
    metadata: Map<String, Value>,
}

async fn prepare(ctx: &Ctx, who: &Principal, workflow: &Workflow, given: &WorkflowContext) -> Result<Flow> {
    let (models, mut variables) = (&ctx.settings.models, Map::new());
    if let Some(default) = models.default_for(&who.workspace) {
        variables.extend([
            ("defaultModel".into(), default.name.clone().into()),
            ("defaultProvider".into(), default.provider.id().into()),
        ]);
    }
    documents::check_no_secret("The variables", &Value::from(given.variables.clone()).to_string())?;
    variables.extend(
        workflow.variables.iter().flatten().chain(&given.variables).map(|(name, value)| (name.clone(), value.clone())),
    );
    let choose = |asked: Option<&str>| {
        models.choose(&who.workspace, None, asked.map(|name| documents::fill(name, &variables)).transpose()?.as_deref())
    };
    let llm_stages = workflow.stages.iter().enumerate().filter(|(_, stage)| stage.r#type == StageType::Llm);
    let models = llm_stages
        .map(|(place, stage)| (place, choose(stage.model.as_deref()).map_err(|error| error.message)))
        .collect();
    let named = BTreeSet::from_iter(workflow.stages.iter().flat_map(|stage| &stage.skills).map(|id| &**id));
    let metadata = redact_json(given.metadata.clone().into()).as_object().cloned().unwrap_or_default();
    let mut stages = workflow.stages.clone();
    for tool in stages.iter_mut().flat_map(|stage| &mut stage.tools) {
        *tool = documents::fill(tool, &variables)?
            .try_into()
            .map_err(|problem| Error::invalid(format!("A tool's name {problem}")))?;
    }
    Ok(Flow {
        stages,
        messages: turns(&given.messages)?,
        skills: Skill::active(&ctx.store, who.workspace.id, named).await?,
        context: GuardContext { input: Value::Null, variables, metadata },
        models,
    })
}

async fn execute(ctx: Ctx, who: Caller, input: Execute) -> Result<Execution> {
    let workflow = find(&ctx, &who, &input.name, input.version.as_deref()).await?;
    let flow = prepare(&ctx, &who, &workflow, &input.context).await?;
    let session = Session::of(&who, input.context.session_id.as_deref().unwrap_or("workflows"));
    let (metadata, tools) = (
        flow.context.metadata.clone(),
        BTreeSet::from_iter(flow.stages.iter().flat_map(|stage| &stage.tools).map(|tool| tool.to_string())),
    );
    let mut submission = Submission::new(&who, session, &input, Task::Workflow(flow));
    let (spec, id) = (&mut submission.spec, workflow.name.widen());
    (spec.tools, spec.labels.metadata) = (tools.into_iter().collect(), Some(metadata.into()));
    spec.labels.workflow = Some(Reference { id, version: Some(workflow.version), revision: None });

    let mut vigil = Vigil::start(&*ctx.doorbell, Topic::RunRest(submission.run), LONGEST_WAIT);
    let (mut results, is_new) = (Results::default(), !submission.submit(&ctx, None).await?.is_repeat);
    // A run that has only just been queued is not worth reading yet.
    let mut may_wait = !is_new || vigil.again().await;
    let mut run = results.load(&ctx, &who, submission.run).await?;
    while !run.state.is_at_rest() && may_wait {
        may_wait = vigil.again().await;
        run.catch_up(&ctx.store, |fact, step, before| results.add(fact, step, before)).await?;
    }
    Ok(Execution { pending: !run.state.has_ended(), ..results.execution(&run, Sight::Whole) })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AnExecution {
    execution_id: RunId,
    /// For cancelling.
    reason: Option<Text<2000>>,
}

fn missing() -> Error {
    Error::not_found("Execution").code("EXECUTION_NOT_FOUND")
}

async fn get(ctx: Ctx, who: Caller, input: AnExecution) -> Result<Execution> {
    let mut results = Results::default();
    let run = results.load(&ctx, &who, input.execution_id).await?;
    let sight = sight(&ctx, &who, &run).await?.ok_or_else(missing)?;
    Ok(results.execution(&run, sight))
}

async fn cancel(ctx: Ctx, who: Caller, input: AnExecution) -> Result<control::Steered> {
    let run = Results::default().load(&ctx, &who, input.execution_id).await?;
    sight(&ctx, &who, &run).await?.ok_or_else(missing)?;
    control::cancel(&ctx, &who, run.id, input.reason.as_deref()).await
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct StageResult {
    stage_id: String,
    success: bool,
    #[serde(skip_serializing_if = "Value::is_null")]
    output: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// In milliseconds.
    duration: i64,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Execution {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pending: bool,
    run_id: RunId,
    execution_id: RunId,
    /// `pending`, `running`, `completed`, `failed` or `cancelled`.
    status: &'static str,
    waits_for_a_person: bool,
    workflow_name: Option<String>,
    workflow_version: Option<Version>,
    started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    current_stage: Option<String>,
    stage_results: Vec<StageResult>,
}

#[derive(Default)]
struct Results {
    all: Vec<StageResult>,
    began: Time,
}

impl Results {
    async fn load(&mut self, ctx: &Ctx, who: &Principal, id: RunId) -> Result<Run> {
        let run =
            Run::load_watching(&ctx.store, who.workspace.id, id, |fact, step, before| self.add(fact, step, before))
                .await?;
        run.filter(|run| matches!(run.state.spec.task, Task::Workflow(_))).ok_or_else(missing)
    }

    fn add(&mut self, fact: &Fact, step: Head, before: &State) {
        match (fact, &before.spec.task) {
            (Fact::Flow(FlowFact::StageStarted(_)), _) => self.began = step.at,
            (Fact::Flow(FlowFact::StageEnded(failure)), Task::Workflow(flow)) => self.all.push(StageResult {
                stage_id: flow.stage(&before.flow).map(|stage| stage.id.to_string()).unwrap_or_default(),
                success: failure.is_none(),
                output: if failure.is_none() { flow.output(before) } else { Value::Null },
                error: failure.as_ref().map(|failure| failure.message.clone()),
                duration: step.at.millis() - self.began.millis(),
            }),
            _ => {}
        }
    }

    fn execution(mut self, run: &Run, sight: Sight) -> Execution {
        let (state, reference) = (&run.state, run.state.spec.labels.workflow.as_ref());
        let (status, error) = match &state.phase {
            Phase::Completed => ("completed", None),
            Phase::Failed(failure) => ("failed", Some(failure.message.clone())),
            Phase::Cancelled => ("cancelled", None),
            _ => (if state.leases == 0 { "pending" } else { "running" }, None),
        };
        self.all.iter_mut().filter(|_| sight == Sight::Outline).for_each(|result| result.output = Value::Null);
        let stage = if let Task::Workflow(flow) = &state.spec.task { flow.stage(&state.flow) } else { None };
        Execution {
            pending: false,
            run_id: run.id,
            execution_id: run.id,
            status,
            waits_for_a_person: state.awaits_a_person(),
            workflow_name: reference.map(|reference| reference.id.to_string()),
            workflow_version: reference.and_then(|reference| reference.version.clone()),
            started_at: run.created_at,
            completed_at: state.has_ended().then_some(run.head.at),
            error,
            current_stage: stage.map(|stage| stage.id.to_string()),
            stage_results: self.all,
        }
    }
}
