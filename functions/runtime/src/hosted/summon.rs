//! Starting the run that a summons asks for.

use trama_channels::{
    messages::{
        Draft, Message, Voice,
        cards::{Card, ProgressCard},
        compose,
    },
    rooms::members,
};
use trama_shared::{
    Commit, Ctx, Kind, Result,
    ids::{RunId, WorkspaceId},
    job::{Attempt, Handler, Progress},
    principal::Proof,
    records::{
        handovers::{Chain, Summons},
        runs::RunStatus,
        workspace::{AgentProfile, Workspace},
    },
    store::retry,
};

use super::{
    Answer, agent_in_room,
    thread::{QUEUED, WORKING},
};
use crate::{
    briefing::{Briefing, SkillRef},
    coding,
    engine::{Task, ledger},
    external,
    sessions::Submission,
};

pub fn handler() -> Handler {
    Handler::new(|ctx: Ctx, attempt: Attempt, summons: Summons| async move {
        retry(|| summon(&ctx, attempt.workspace, summons)).await.map(|()| Progress::Done)
    })
}

async fn summon(ctx: &Ctx, workspace: WorkspaceId, summons: Summons) -> Result<()> {
    let run = RunId::of_summons(workspace, summons.message, summons.agent);
    let (None, Some(submission)) =
        futures::try_join!(ctx.store.get(ledger(workspace, run).key(1)), engage(ctx, workspace, summons, run))?
    else {
        return Ok(());
    };
    launch_with_card(ctx, submission).await?.unwrap_or_default().apply(ctx).await
}

/// The run of a hosted or a remote agent as it is now set up. Nothing, if it has left the room or the message is gone.
pub async fn engage(ctx: &Ctx, workspace: WorkspaceId, summons: Summons, run: RunId) -> Result<Option<Submission>> {
    let (profile, settings) = (AgentProfile::key(workspace, summons.agent), Workspace::key(workspace));
    let message = Message::key(workspace, summons.message.place());
    let wanted = [&profile.address, &settings.address, &message.address].map(Clone::clone);
    let (presence, items) =
        futures::try_join!(agent_in_room(&ctx.store, workspace, &summons), ctx.store.get_all(wanted))?;
    let (Some((agent, room)), Some(profile), Some(settings), Some(message)) =
        (presence, items.get(profile)?, items.get(settings)?, items.get(message)?)
    else {
        return Ok(None);
    };
    if !agent.hosted {
        return Ok(agent
            .is_remote
            .then(|| Submission { run, ..external::submission(ctx, workspace, summons, "remote".into(), true) }));
    }
    let is_shut_in = summons.chain.is_shut_in || members::has_guests(&ctx.store, room.workspace, room.id).await?;
    let summons = Summons { chain: Chain { is_shut_in, ..summons.chain }, ..summons };
    let mut submission = Submission { run, ..Submission::summoned(workspace, &summons, Task::React(Vec::new())) };
    let (spec, profile) = (&mut submission.spec, profile.data);
    (spec.proof, spec.agent) = (Some(Proof::of_hosted_run(workspace, run, &summons)), Some(agent.id));
    spec.model = profile.model.or_else(|| ctx.settings.models.default_for(&settings).cloned());
    spec.tools = profile.tools.unwrap_or_else(|| crate::toolbox().usual_for_agents());
    spec.tools.retain(|tool| tool != coding::tools::CODING_AGENT);
    spec.tools.extend(profile.harness.map(|_| coding::tools::CODING_AGENT.into()));
    if is_shut_in {
        crate::toolbox().keep_to_the_room(&mut spec.tools);
    }
    let coding = coding::Setup::of(ctx, (workspace, room.id), settings.features, profile.harness, spec).await?;
    let skills = Vec::from_iter(
        profile.skills.into_iter().filter_map(|id| Some(SkillRef { id: id.try_into().ok()?, version: None })),
    );
    let briefing =
        Briefing { prompts: &[], skills: &skills, variables: Default::default(), message: &message.value.body };
    let instructions =
        match briefing.system_prompt(ctx, workspace, spec, profile.instructions.into_iter().collect()).await {
            Err(error) if error.is_transient() => return Err(error),
            _ if profile.harness.is_some() && (coding.is_none() || !ctx.settings.sandbox.network.is_on()) => {
                Err("My harness needs Zero to one, a sandbox with a network, and a room without guests.".into())
            }
            instructions => instructions.map_err(|error| error.message),
        };
    spec.task = Task::Answer(Answer { summons, instructions, coding });
    Ok(Some(submission))
}

pub(super) async fn launch(ctx: &Ctx, submission: &Submission) -> Result<Commit> {
    let mut commit = submission.enqueue(ctx, None).await?.1;
    external::watch_over(ctx, &mut commit, submission);
    Ok(commit)
}

/// The commit that adds the run together with its progress card. Nothing, if there is no longer a thread for that.
pub async fn launch_with_card(ctx: &Ctx, mut submission: Submission) -> Result<Option<Commit>> {
    let Some(summons) = submission.spec.summons().copied() else { return Ok(None) };
    let Some((agent, room)) = agent_in_room(&ctx.store, submission.workspace, &summons).await? else { return Ok(None) };
    let (status, body) = if agent.hosted { (RunStatus::Queued, QUEUED) } else { (RunStatus::Running, WORKING) };
    let card = Card::Progress(ProgressCard { status });
    let voice = Voice::Card { run: submission.run, card, deciders: Vec::new() };
    let mut posted =
        match compose(ctx, &room, Draft { author: &agent, body: body.into(), parent: Some(summons.message), voice })
            .await
        {
            Err(error) if error.kind == Kind::NotFound => return Ok(None),
            posted => posted?,
        };
    submission.spec.card = Some(posted.output.id);
    posted.commit.merge(launch(ctx, &submission).await?);
    Ok(Some(posted.commit))
}
