//! What a run's thread shows: one progress card, a card for each approval and each plan, and one answer. They commit with
//! the step that calls for them, so the thread never says other than the ledger.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_channels::messages::{
    Composer, MAX_BODY, Voice,
    cards::{ApprovalCard, Card, ProgressCard},
};
use trama_shared::{
    Commit, Ctx, Kind, Result,
    ids::{MemberId, MessageId},
    input::clip,
    records::{
        handovers::Summons,
        runs::RunStatus,
        workspace::{Member, MemberKind, Role},
    },
    store::{Key, Write},
};

use super::{agent_in_room, gather::Gather};
use crate::{
    coding::tools::OPEN_PULL_REQUEST,
    engine::{Phase, Run, State, calls::CallPhase, reviews::Status},
    views::Part,
};

pub const QUEUED: &str = "Waiting for its turn in this thread…";
pub const WORKING: &str = "Working…";
const MAX_SHOWN_INPUT: usize = 30_000;
const MAX_SHOWN_PATHS: usize = 4000;

/// As much of a run's state as its thread depends on.
#[derive(PartialEq)]
pub struct Shown {
    status: RunStatus,
    progress: String,
    reviews: Vec<Status>,
    plans: usize,
}

impl Shown {
    pub fn of(state: &State) -> Self {
        let (status, is_in_a_thread) = (state.status(), state.spec.summons().is_some());
        let progress = if is_in_a_thread { progress(state) } else { String::new() };
        Self {
            status,
            progress,
            reviews: state.reviews.all.iter().map(|review| review.status).collect(),
            plans: state.plans.len(),
        }
    }
}

fn progress(state: &State) -> String {
    let called = |phase| state.calls.in_phase(phase).next().map(|(_, made)| &made.call.name);
    match (state.status(), called(CallPhase::Running), called(CallPhase::Delegated)) {
        (RunStatus::Queued, ..) => QUEUED.into(),
        (RunStatus::Running, Some(tool), _) => format!("Using `{tool}`…"),
        (RunStatus::Running, _, Some(_)) => "Waiting for the specialists…".into(),
        (RunStatus::Running, ..) => WORKING.into(),
        (RunStatus::WaitingHuman, ..) => "Waiting for approval.".into(),
        (RunStatus::Completed, ..) => "Finished.".into(),
        (RunStatus::Failed, ..) => "Failed.".into(),
        (RunStatus::Cancelled, ..) => "Cancelled.".into(),
    }
}

/// Where a run's later cards are, by the numbers of their human tasks and of their plans.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Cards {
    approvals: BTreeMap<usize, MessageId>,
    pub plans: BTreeMap<usize, MessageId>,
}

impl Cards {
    pub fn key(run: &Run) -> Key<Cards> {
        Key::alone(format!("run-cards#{}#{}", run.workspace, run.id))
    }
}

/// The commit that brings the thread from what it was `shown` to the run's state.
pub async fn show(ctx: &Ctx, run: &Run, summons: &Summons, shown: &Shown) -> Result<Commit> {
    let (now, spec, mut commit) = (Shown::of(&run.state), &run.state.spec, Commit::default());
    if now == *shown {
        return Ok(commit);
    }
    let revised = async {
        let Some(card) = spec.card.filter(|_| now.progress != shown.progress) else { return Ok(Commit::default()) };
        Card::Progress(ProgressCard { status: now.status })
            .replace(&ctx.store, run.workspace, card, now.progress.clone())
            .await
    };
    let (revised, added) = futures::try_join!(revised, add_and_decide(ctx, run, summons, shown, &now))?;
    commit.merge(revised);
    commit.merge(added);
    if now.status != shown.status && summons.chain.is_automated {
        commit.write(Write::overwrite(RunStatus::key(run.workspace, run.id), &now.status));
    }
    if let Some(manager) = spec.brief.as_ref().filter(|_| now.status != shown.status).map(|brief| brief.manager) {
        commit.queue(ctx, run.workspace, &Gather { manager });
    }
    if now.plans > shown.plans || (now.plans > 0 && now.status != shown.status) {
        commit.queue(ctx, run.workspace, &Gather { manager: run.id });
    }
    Ok(commit)
}

async fn add_and_decide(ctx: &Ctx, run: &Run, summons: &Summons, shown: &Shown, now: &Shown) -> Result<Commit> {
    let (ending, mut commit) = (ending(run, summons), Commit::default());
    let has_other_cards = (&now.reviews, now.plans) != (&shown.reviews, shown.plans);
    let found = if has_other_cards { ctx.store.get(Cards::key(run)).await? } else { None };
    let mut cards = found.as_deref().cloned().unwrap_or_default();
    for (&number, &id) in
        cards.approvals.iter().filter(|(number, _)| now.reviews.get(**number) != shown.reviews.get(**number))
    {
        let (text, card) = approval(run, number);
        commit.merge(card.replace(&ctx.store, run.workspace, id, text).await?);
    }
    let (new_reviews, new_plans) = (shown.reviews.len()..now.reviews.len(), shown.plans..now.plans);
    if ending.is_none() && new_reviews.is_empty() && new_plans.is_empty() {
        return Ok(commit);
    }
    let Some((agent, room)) = agent_in_room(&ctx.store, run.workspace, summons).await? else { return Ok(commit) };
    let mut thread = match Composer::open(ctx, &room, Some(summons.message)).await {
        // The message has been deleted, and with it the question.
        Err(error) if error.kind == Kind::NotFound => return Ok(commit),
        thread => thread?,
    };
    for number in new_reviews {
        let ((text, card), deciders) = (approval(run, number), deciders(ctx, run, number).await?);
        cards.approvals.insert(number, thread.add(&agent, text, Voice::Card { run: run.id, card, deciders }).await?.id);
    }
    for number in new_plans {
        let plan = &run.state.plans[number].1;
        let voice = Voice::Card { run: run.id, card: plan.card(run, summons, ctx.now()), deciders: Vec::new() };
        let id = thread.add(&agent, clip(&plan.text(), MAX_BODY), voice).await?.id;
        cards.plans.insert(number, id);
        commit.merge(plan.start(ctx, run, summons).await?);
    }
    if let Some((text, voice)) = ending {
        thread.add(&agent, clip(&text, MAX_BODY), voice).await?;
    }
    commit.write_all(has_other_cards.then(|| Write::save(Cards::key(run), found.as_ref(), &cards)));
    commit.merge(thread.finish());
    Ok(commit)
}

/// The run's answer, or why it has none. A specialist's goes to its manager instead.
fn ending(run: &Run, summons: &Summons) -> Option<(String, Voice)> {
    match (&run.state.phase, run.state.answer()) {
        _ if run.state.spec.brief.is_some() => None,
        (Phase::Failed(failure), _) => {
            Some((format!("I could not answer. {}", failure.message), Voice::Failure { run: run.id }))
        }
        (_, Some(answer)) => Some((answer, Voice::Answer { run: run.id, chain: summons.chain })),
        (Phase::Cancelled, _) => Some(("I was stopped before I could answer.".into(), Voice::Failure { run: run.id })),
        _ => None,
    }
}

/// The input is indented, so that nothing in it can end the block of code that it is shown as.
fn approval(run: &Run, number: usize) -> (String, Card) {
    let review = &run.state.reviews.all[number];
    let call = review.call().map(|call| &run.state.calls.all[call].call);
    let input = json!(call.and_then(|call| call.input()));
    let (shown, status) = (format!("{input:#}").replace('\n', "\n    "), review.status);
    let (task_id, fits) = (Part { run: run.id, number }.to_string(), shown.len() <= MAX_SHOWN_INPUT);
    let heading = match review.status {
        Status::Pending => format!("{}. Decide with `trama approve {task_id}`", review.request.reason),
        _ => format!("This request was {}", json!(status).as_str().unwrap_or_default()),
    };
    let mut subject = match call {
        Some(call) if fits => format!("`{}` with:\n\n    {shown}", call.name),
        Some(call) => format!("`{}`, with an input that is too long to show here.", call.name),
        None => String::new(),
    };
    if call.is_some_and(|call| call.name == OPEN_PULL_REQUEST) && review.status == Status::Pending {
        subject += &match run.state.project.as_ref().map(|draft| &draft.unpushed) {
            Some(changes) => {
                let list = clip(&changes.join("\n    "), MAX_SHOWN_PATHS);
                format!("\n\nIt pushes these changes:\n\n    {}", if list.is_empty() { "none" } else { &list })
            }
            None => "\n\nIt pushes what earlier runs in this thread have left. This run has not looked at it.".into(),
        };
    }
    let card = ApprovalCard {
        task_id,
        subject_hash: review.request.hash.clone(),
        revision: review.status.revision(),
        tool_id: call.map(|call| call.name.clone()),
        input: if fits { input } else { Value::Null },
        needs_admin: review.request.needs_admin,
        status,
        requested_by: run.state.spec.user,
        decided_by: review.verdict.as_ref().and_then(|verdict| verdict.by),
    };
    (format!("{heading}.\n\n{subject}"), Card::Approval(card))
}

/// The one who asked, or the admins where that one cannot decide.
async fn deciders(ctx: &Ctx, run: &Run, number: usize) -> Result<Vec<MemberId>> {
    let least = if run.state.reviews.all[number].request.needs_admin { Role::Admin } else { Role::Member };
    let asker = Member::find(&ctx.store, run.workspace, run.state.spec.user).await?;
    match asker.filter(|asker| asker.kind == MemberKind::Person && asker.role >= least) {
        Some(asker) => Ok(vec![asker.id]),
        None => Ok(Member::admins(&ctx.store, run.workspace).await?.iter().map(|admin| admin.id).collect()),
    }
}
