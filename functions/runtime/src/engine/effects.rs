//! What a run does outside its ledger. Each effect gives the facts that it has found out.

use std::sync::{Arc, atomic::AtomicU64};

use anyhow::anyhow;
use futures::future::try_join_all;
use tokio::sync::Mutex;
use trama_channels::env::Redactor;
use trama_shared::{Ctx, Result, models::ModelName};

use super::{
    Audience, Effect, Fact, Run, Stage, Task,
    calls::{self, CallPhase},
    fail,
};
use crate::{
    Toolbox,
    coding::Bench,
    history, hosted,
    model::{self, Quote, Request, ToolDefinition, Turn},
    toolbox,
};

pub(super) struct Means {
    pub ctx: Ctx,
    pub audience: Option<Arc<Audience>>,
    pub bench: Mutex<Bench>,
}

impl Means {
    pub async fn perform(&self, run: &Run, effect: &Effect) -> Result<Vec<Fact>> {
        match effect {
            Effect::Nothing | Effect::Park | Effect::Finish => Ok(Vec::new()),
            Effect::GatherContext => self.gather_context(run).await,
            Effect::RuleOnCalls => self.rule_on_calls(run).await,
            Effect::Think(_) | Effect::CallModel => Err(anyhow!("a model was to be called without a quote").into()),
            Effect::CallTools => {
                let running = run.state.calls.in_phase(CallPhase::Running);
                let calls = running.map(|(number, _)| toolbox().call(&self.ctx, run, number, &self.bench));
                Ok(try_join_all(calls).await?.concat())
            }
        }
    }

    async fn gather_context(&self, run: &Run) -> Result<Vec<Fact>> {
        let context = match &run.state.spec.task {
            Task::Answer(answer) => hosted::context(&self.ctx, run, answer).await?,
            _ => Ok(Vec::new()),
        };
        Ok(match context {
            Ok(context) => vec![Fact::Moved(Stage::ContextBuilt), Fact::ContextBuilt(context)],
            Err(failure) => fail(&run.state, failure).facts,
        })
    }

    async fn rule_on_calls(&self, run: &Run) -> Result<Vec<Fact>> {
        let (state, now) = (&run.state, self.ctx.now());
        let (judge, obstacle) = futures::try_join!(toolbox().judge(&self.ctx, run), hosted::obstacle(&self.ctx, run))?;
        if let Some(failure) = obstacle {
            return Ok(fail(state, failure).facts);
        }
        let unruled = state.calls.due_for_ruling();
        Ok(unruled
            .flat_map(|(number, invocation)| calls::rule(state, number, judge.terms(&invocation.call), now))
            .collect())
    }

    /// All that the model is shown.
    async fn turns(&self, run: &Run, model: &ModelName, tools: &[ToolDefinition<'_>]) -> Result<Vec<Turn>> {
        let (state, (prompt, rest)) = (&run.state, Turn::split_prompt(&run.state.conversation));
        let between = match &state.spec.task {
            Task::Chat(_) => {
                let room = model::room_for_recall(
                    &self.ctx.settings.models.facts(model),
                    tools,
                    &state.conversation[..=prompt.len()],
                );
                history::recall(&self.ctx.store, run.workspace, &state.spec.session, room, None).await?
            }
            Task::Workflow(flow) => return Ok(flow.turns(state)),
            _ => Vec::new(),
        };
        Ok(prompt.iter().cloned().chain(between).chain(rest.iter().cloned()).collect())
    }

    /// What the effect will ask of the model, if it asks anything.
    pub async fn prepare(&self, run: &Run, effect: &Effect) -> Result<Option<Inquiry>> {
        let (spec, ctx) = (&run.state.spec, &self.ctx);
        let (questions, offered) = match (effect, &spec.task) {
            (Effect::Think(questions), _) => (&questions[..], Vec::new()),
            (Effect::CallModel, Task::Workflow(_)) => (&[][..], Vec::new()),
            (Effect::CallModel, _) => (&[][..], spec.tools.clone()),
            _ => return Ok(None),
        };
        let (model, toolbox) = (model_of(run)?, toolbox().covering(ctx, run.workspace, &offered).await?);
        let tools = toolbox.definitions(ctx, &offered);
        let turns = self.turns(run, model, &tools).await?;
        let prompts = if questions.is_empty() {
            vec![turns]
        } else {
            questions.iter().map(|question| asking(turns.clone(), question)).collect()
        };
        let quote = Quote::new(
            &ctx.settings.models.facts(model),
            &prompts,
            &tools,
            spec.chat().and_then(|chat| chat.cache.as_ref()),
        );
        Ok(Some(Inquiry { is_thinking: !questions.is_empty(), prompts, offered, toolbox, quote }))
    }

    pub async fn ask(&self, run: &Run, inquiry: Inquiry) -> Result<Vec<Fact>> {
        let broken = AtomicU64::new(0);
        let outcomes = self.call_model(run, inquiry, &broken).await?;
        let forfeit = Some(broken.into_inner()).filter(|tries| *tries > 0).map(Fact::Forfeited);
        let withdrawal = hosted::obstacle(&self.ctx, run).await?.map(|failure| fail(&run.state, failure).facts);
        Ok(forfeit.into_iter().chain(outcomes).chain(withdrawal.unwrap_or_default()).collect())
    }

    async fn call_model(&self, run: &Run, inquiry: Inquiry, broken: &AtomicU64) -> Result<Vec<Fact>> {
        let (Inquiry { is_thinking, mut prompts, offered, toolbox, quote }, state) = (inquiry, &run.state);
        let (model, tools) = (model_of(run)?, toolbox.definitions(&self.ctx, &offered));
        let request = |turns| Request {
            model,
            turns,
            tools: &tools,
            tools_are_optional: !matches!(state.spec.task, Task::React(_)),
            cache: state.spec.chat().and_then(|chat| chat.cache.as_ref()).filter(|_| !is_thinking),
            deadline: state.deadline,
            affordable: state.purse.output_limit(&quote),
            broken,
            listener: None,
        };
        if is_thinking {
            let outcomes =
                try_join_all(prompts.into_iter().map(|turns| model::complete(&self.ctx, request(turns)))).await?;
            return Ok(outcomes
                .into_iter()
                .map(|outcome| outcome.map_or_else(Fact::ModelFailed, Fact::Thought))
                .collect());
        }
        let mut listener = self.audience.as_ref().map(|audience| audience.listener(&state.sayings()));
        let request =
            Request { listener: listener.as_mut().map(|listener| listener as _), ..request(prompts.remove(0)) };
        // A model can piece together a secret that it was never shown whole.
        let (outcome, redactor) = futures::try_join!(
            model::complete(&self.ctx, request),
            Redactor::of(&self.ctx, run.workspace, state.spec.room)
        )?;
        Ok(vec![outcome.map_or_else(Fact::ModelFailed, |mut reply| {
            let arguments = reply.calls.iter_mut().map(|call| &mut call.arguments);
            arguments.chain([&mut reply.text]).for_each(|text| *text = redactor.redact(text));
            Fact::ModelAnswered(reply)
        })])
    }
}

/// Calls of a model that are ready to be made, once they are paid for.
pub(super) struct Inquiry {
    is_thinking: bool,
    prompts: Vec<Vec<Turn>>,
    offered: Vec<String>,
    toolbox: Toolbox,
    pub quote: Quote,
}

/// Many models' templates take no two user turns in a row.
fn asking(mut turns: Vec<Turn>, question: &str) -> Vec<Turn> {
    match turns.last_mut() {
        Some(Turn::User(last)) => *last = format!("{last}\n\n{question}"),
        _ => turns.push(Turn::User(question.into())),
    }
    turns
}

fn model_of(run: &Run) -> Result<&ModelName> {
    Ok(run.state.model().ok_or_else(|| anyhow!("a run with no model was told to call one"))?)
}
