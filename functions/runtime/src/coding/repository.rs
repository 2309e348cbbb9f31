//! A run's clone: checking a thread's branch out, and proposing it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trama_channels::{
    env::Redactor,
    links::{Linked, PullRequest, Repository},
};
use trama_sandbox::{CHUNK, MAX_LISTED_CHANGES};
use trama_shared::{
    Error, Result, ids,
    input::{Line, Text, clip},
    principal::Principal,
};

use super::{Setup, bench::Work, git, layers::MAX_PATH};
use crate::{engine::Run, sandbox::Sandbox};

const DEPTH: u32 = 50;
const MAX_PUSH_BYTES: u64 = 32 * 1024 * 1024;

const STEPS: &str = include_str!("clone.sh");

/// Takes a step of `clone.sh`, and gives what it prints.
pub async fn step(sandbox: &mut Sandbox, name_and_arguments: &[&str]) -> Result<Vec<u8>> {
    sandbox.run(STEPS, name_and_arguments, &[], MAX_PUSH_BYTES).await
}

/// One for each thread, so that a follow-up adds to the same pull request.
pub fn branch_of(run: &Run) -> String {
    branch_for(&run.state.spec.summons().map(|summons| summons.message.place().root().id()))
}

pub fn branch_for(subject: &impl serde::Serialize) -> String {
    format!("trama/{:.10}", ids::derived(subject).simple().to_string())
}

/// Where things stand on GitHub. The sandbox has both commits.
struct Tips {
    base: String,
    of_base: String,
    of_branch: Option<String>,
}

async fn catch_up(sandbox: &mut Sandbox, repo: &Repository<'_>, linked: &Linked, branch: &str) -> Result<Tips> {
    let mut found = git::branches(repo, &Vec::from_iter(linked.branch.as_deref().into_iter().chain([branch]))).await?;
    let base = linked.branch.clone().or(found.default).unwrap_or_default();
    let missing = || match &linked.branch {
        Some(base) => Error::conflict(format!("{} has no branch {base}", repo.name)),
        None => Error::conflict(format!("{} has no commits. Make one on GitHub, such as a README", repo.name)),
    };
    let of_base = found.tips.get(&base).cloned().ok_or_else(missing)?;
    let tips = Tips { of_base, of_branch: found.tips.remove(branch), base };
    let wanted = Vec::from_iter(tips.of_branch.iter().chain([&tips.of_base]).map(String::as_str));
    let survey = String::from_utf8_lossy(&step(sandbox, &[&["survey"], &wanted[..]].concat()).await?).into_owned();
    let is_sound = |line: &&str| match line.split_once(' ') {
        Some(("want", id)) => wanted.contains(&id),
        Some(("have" | "shallow", id)) => git::is_commit(id),
        _ => false,
    };
    let mut arguments = Vec::from_iter(survey.lines().filter(is_sound).map(String::from));
    if arguments.iter().any(|line| line.starts_with("want")) {
        arguments.extend(arguments.iter().all(|line| line.starts_with("want")).then(|| format!("deepen {DEPTH}")));
        receive(sandbox, repo, arguments).await?;
    }
    Ok(tips)
}

async fn receive(sandbox: &mut Sandbox, repo: &Repository<'_>, arguments: Vec<String>) -> Result<()> {
    let (edges, mut packets) = git::fetch(repo, arguments).await?;
    sandbox
        .start(sandbox.script(
            STEPS,
            &Vec::from_iter(["receive"].into_iter().chain(edges.iter().map(String::as_str))),
            0,
        ))
        .await?;
    let (mut pending, mut room_left) = (Vec::new(), repo.ctx.settings.sandbox.disk_bytes);
    while let Some(piece) = packets.next_piece().await? {
        let too_large = || Error::conflict(format!("{} is larger than the sandbox's disk", repo.name));
        room_left = room_left.checked_sub(piece.len() as u64).ok_or_else(too_large)?;
        pending.extend_from_slice(&piece);
        if pending.len() >= CHUNK / 2 {
            sandbox.feed(&std::mem::take(&mut pending)).await?;
        }
    }
    sandbox.feed(&pending).await?;
    sandbox.succeed(0).await.map(drop)
}

pub async fn check_out(sandbox: &mut Sandbox, repo: &Repository<'_>, linked: &Linked, branch: &str) -> Result<()> {
    let Tips { base, of_base, of_branch } = catch_up(sandbox, repo, linked, branch).await?;
    step(sandbox, &["check_out", branch, &base, &of_base, &of_branch.unwrap_or_default()]).await.map(drop)
}

/// The changes that a push would make, for whoever is asked to approve it.
pub async fn unpushed(sandbox: &mut Sandbox, run: &Run, redactor: &Redactor) -> Result<Vec<String>> {
    if Setup::in_spec(&run.state.spec).is_none_or(|setup| setup.repo.is_none()) {
        return Ok(Vec::new());
    }
    let listing = match step(sandbox, &["list_unpushed", &branch_of(run)]).await {
        Ok(listing) => redactor.redact(&String::from_utf8_lossy(&listing)),
        Err(error) if error.is_transient() => return Err(error),
        Err(_) => "changes that git could not list".into(),
    };
    let mut lines = listing.lines();
    let mut changes = Vec::from_iter(lines.by_ref().take(MAX_LISTED_CHANGES).map(|line| clip(line, MAX_PATH)));
    changes.extend(Some(lines.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    Ok(changes)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub title: Line<200>,
    /// Markdown.
    pub body: Option<Text<40_000>>,
}

/// It is harmless to repeat.
pub async fn publish(
    sandbox: &mut Sandbox,
    repo: &Repository<'_>,
    (linked, branch): (&Linked, &str),
    Proposal { title, body }: &Proposal,
    redactor: &Redactor,
) -> Result<PullRequest> {
    if repo.token.is_none() {
        return Err(Error::conflict(format!(
            "Trama may not push to {}. {}",
            repo.name,
            Repository::HOW_TO_GET_A_TOKEN
        )));
    }
    let Tips { base, of_base, of_branch } = catch_up(sandbox, repo, linked, branch).await?;
    let remote = of_branch.as_deref().unwrap_or_default();
    let head = step(sandbox, &["propose", branch, &of_base, remote, title]).await?;
    let head = str::from_utf8(&head).ok().map(str::trim).filter(|head| git::is_commit(head));
    let head = head.ok_or_else(|| Error::conflict("The clone has no commit to push"))?;
    if head != remote {
        if redactor.finds_a_secret_in(&step(sandbox, &["contents", head, &of_base, remote]).await?) {
            return Err(Error::conflict(
                "A commit holds one of the room's secrets. Take it out of the files and of the branch's history",
            ));
        }
        let pack = step(sandbox, &["pack", head, &of_base, remote]).await?;
        git::push(repo, branch, of_branch.as_deref(), head, &pack).await?;
        step(sandbox, &["note_tip", branch, head]).await?;
    }
    repo.open_pull_request(branch, &base, title, body.as_deref().unwrap_or_default()).await
}

pub(super) async fn propose(work: &mut Work<'_>, proposal: Proposal) -> Result<Value> {
    let (ctx, run, branch) = (work.ctx, work.run, branch_of(work.run));
    let linked = work.setup.repo.as_ref().ok_or_else(|| Error::conflict("The room has no linked repository"))?;
    let repo = linked.reach(ctx, run.workspace).await?;
    let pull = publish(work.sandbox, &repo, (linked, &branch), &proposal, work.redactor).await?;
    let link = async {
        let proof = run.state.spec.proof.clone().ok_or_else(|| Error::not_found("Credential"))?;
        repo.link(&Principal::new(proof.verify(ctx, Vec::new()).await?.into())?.into(), work.room, &pull).await
    };
    // The pull request is open either way.
    link.await.unwrap_or_else(|error| error.report());
    Ok(json!({"url": pull.url, "number": pull.number, "branch": branch}))
}
