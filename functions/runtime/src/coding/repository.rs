//! A run's clone: checking a thread's branch out, and proposing it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trama_channels::{
    env::Redactor,
    links::{Linked, PullRequest, Repository},
};
use trama_sandbox::CHUNK;
use trama_shared::{
    Error, Result, ids,
    input::{Line, Text},
    principal::Principal,
};

use super::{bench::Work, git};
use crate::{engine::Run, sandbox::Sandbox};

const DEPTH: u32 = 50;
const MAX_PUSH_BYTES: u64 = 32 * 1024 * 1024;
const MAX_LISTING_BYTES: u64 = 1024 * 1024;

/// Says what to ask for, given the commits that are wanted.
const SURVEY: &str = r#"
command -v git >/dev/null || { echo "The sandbox has no git" >&2; exit 1; }
if [ ! -e .git ]; then
  git init -q . && git config user.name Trama && git config user.email agent@trama.invalid
  mkdir -p .git/info && printf '%s\n' node_modules/ .venv/ __pycache__/ > .git/info/exclude
fi
for id; do git cat-file -e "$id" 2>/dev/null || echo "want $id"; done
git for-each-ref --count=50 --format='have %(objectname)' refs/remotes
[ ! -f .git/shallow ] || sed 's/^/shallow /' .git/shallow
"#;
const RECEIVE: &str = r#"git index-pack --stdin --fix-thin >/dev/null; for id; do echo "$id" >> .git/shallow; done"#;
/// What another thread left uncommitted stays on its own branch. Files from before the first clone stay as changes.
const SWITCH: &str = r#"
git update-ref "refs/remotes/origin/$2" "$3"
if ! git rev-parse -q --verify HEAD >/dev/null; then
  git symbolic-ref HEAD "refs/heads/$1" && git reset -q "$4" && git checkout-index -aq || git rev-parse -q --verify HEAD
elif [ "$(git symbolic-ref -q --short HEAD)" != "$1" ]; then
  git add -A && { git diff --cached --quiet || git commit -qn -m "Work in progress"; }
  if git rev-parse -q --verify "refs/heads/$1"; then git checkout -q "$1" --; else git checkout -q -b "$1" "$4"; fi
fi >/dev/null
"#;
/// What people have pushed to the branch meanwhile is merged, and never overwritten.
const COMMIT: &str = r#"
git add -A && { git diff --cached --quiet && [ ! -f .git/MERGE_HEAD ] || git commit -qn -m "$1"; }
[ -z "$3" ] || git merge -q --no-edit "$3" >&2 || { echo "Resolve the conflicts with the remote branch, and call again" >&2; exit 1; }
[ -n "$(git rev-list -1 HEAD "^$2")" ] || { echo "Nothing has changed" >&2; exit 1; }
git rev-parse HEAD
"#;
const PACK: &str = r#"printf '%s\n' "$1" "^$2" ${3:+"^$3"} | git pack-objects -q --revs --stdout --thin"#;
const CONTENTS: &str = r#"git rev-list --objects "$1" "^$2" ${3:+"^$3"} | cut -c-40 | git cat-file --batch"#;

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
    let of_base = found.tips.get(&base).filter(|tip| git::is_commit(tip)).cloned().ok_or_else(missing)?;
    let tips = Tips { of_base, of_branch: found.tips.remove(branch), base };
    let wanted = Vec::from_iter(tips.of_branch.iter().chain([&tips.of_base]).map(String::as_str));
    let survey = String::from_utf8_lossy(&sandbox.run(SURVEY, &wanted, &[], MAX_LISTING_BYTES).await?).into_owned();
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
    sandbox.start(sandbox.script(RECEIVE, &Vec::from_iter(edges.iter().map(String::as_str)), 0)).await?;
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
    let start = of_branch.as_ref().unwrap_or(&of_base);
    sandbox.run(SWITCH, &[branch, &base, &of_base, start], &[], MAX_LISTING_BYTES).await.map(drop)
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
    let head = sandbox.run(COMMIT, &[title, &of_base, remote], &[], MAX_LISTING_BYTES).await?;
    let head = str::from_utf8(&head).ok().map(str::trim).filter(|head| git::is_commit(head));
    let range = [head.ok_or_else(|| Error::conflict("The clone has no commit to push"))?, &of_base, remote];
    if range[0] != remote {
        if redactor.finds_a_secret_in(&sandbox.run(CONTENTS, &range, &[], MAX_PUSH_BYTES).await?) {
            return Err(Error::conflict(
                "A commit holds one of the room's secrets. Take it out of the files and of the branch's history",
            ));
        }
        git::push(repo, branch, of_branch.as_deref(), range[0], &sandbox.run(PACK, &range, &[], MAX_PUSH_BYTES).await?)
            .await?;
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
