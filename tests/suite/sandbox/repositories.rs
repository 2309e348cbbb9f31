use serde_json::{Value, json};
use trama_tests::{App, GitHub, eventually, text};

use super::{Done, files_under, prints, shell, together, work, workshop};

const FILES: &str =
    "echo 'echo $(($1 - $2))' > add.sh; echo '[ $(sh add.sh 2 3) = 5 ]' > test.sh; echo deps > .gitignore
head -c 300000 /dev/urandom > picture";

async fn linked() -> (App, GitHub) {
    let github = GitHub::start(FILES).await;
    let app = workshop(&[("GITHUB_API_URL", &github.url)]).await;
    app.owner.act("connect_github", json!({"token": GitHub::TOKEN})).await.ok();
    app.owner.act("link_repo", json!({"channelId": app.room, "repoFullName": GitHub::REPO})).await.ok();
    (app, github)
}

fn propose() -> (&'static str, Value) {
    ("open_pull_request", json!({"title": "Mend addition"}))
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn an_agent_mends_a_failing_test_and_opens_a_pull_request_once_it_is_approved() {
    let (app, github) = linked().await;
    let mend = ("edit_file", json!({"path": "add.sh", "oldText": "-", "newText": "+"}));
    let search = shell(&format!("touch deps; env | cat - .git/config | grep -c {}", &GitHub::TOKEN[..14]));
    app.model.obey(&[shell("sh test.sh"), mend, shell("sh test.sh"), search, propose()]);
    let message = app.owner.say(&app.room, "@scout mend it").await;
    let card = app.owner.card(&message, "approval").await;
    assert!(text(&card["body"]).contains("add.sh") && github.sh("git branch").lines().count() == 1);
    app.owner.decide_card(&card, "approved", true).await.ok();
    let done = Done::of(&app, app.owner.answer_to(&message).await).await;

    let checks = done.events(&app, "check.completed").await;
    assert_eq!(Vec::from_iter(checks.iter().map(|check| &check["passed"])), [false, true]);
    assert_eq!(done.output(3), "0");
    let branch = text(&done.results[4]["branch"]);
    assert_eq!(github.sh(&format!("git diff --name-only main {branch}; git fsck --strict")), "add.sh");
    assert_eq!(github.pulls.lock()[0]["base"], "main");
    assert_eq!(app.owner.get(&format!("channels/{}/links", app.room)).await.ok()["links"][1]["pr_number"], 1);

    // Another thread starts warm, from the newest main, and fetches only what is new.
    github.sh("touch news; git add news; git commit -qm News");
    let other = work(&app, &[shell("echo *; sh test.sh || echo failing; touch unfinished")]).await;
    assert!(other.was_warm(&app).await && github.packs.lock()[1] < 2000);
    assert_eq!(other.output(0), "add.sh deps news picture test.sh\nfailing");

    // A follow-up adds to the same pull request, and keeps what a person has pushed to it.
    github.sh(&format!(
        "git checkout -q {branch}; touch theirs; git add theirs; git commit -qm Theirs; git checkout -q main"
    ));
    app.model.obey(&[shell("touch more"), propose()]);
    app.owner.reply(&app.room, &message, "@scout and more").await;
    app.idle().await;
    assert_eq!(github.sh(&format!("git diff --name-only main...{branch}")), "add.sh\nmore\ntheirs");
    assert_eq!(github.pulls.lock().len(), 1);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn no_secret_is_pushed_and_no_empty_change() {
    let (app, github) = linked().await;
    app.owner.set_policy("open_pull_request", "none").await;
    let bury = shell("echo $KEY > key; git add key; git commit -qm Key; git rm -q key; touch other");
    let done = work(&app, &[propose(), bury, propose()]).await;
    assert!(done.error(0).contains("Nothing has changed") && done.error(2).contains("secrets"), "{:?}", done.results);
    assert_eq!(github.sh("git branch"), "* main");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_token_goes_only_with_an_admins_link_and_earlier_files_stay() {
    let github = GitHub::start(FILES).await;
    let app = workshop(&[("GITHUB_API_URL", &github.url)]).await;
    prints(&app, "echo mine > add.sh").await;
    app.owner.act("connect_github", json!({"token": GitHub::TOKEN})).await.ok();
    let link = json!({"channelId": app.room, "repoFullName": GitHub::REPO});
    let id = app.owner.invite("ana", "member").await.make("link_repo", link.clone()).await;
    assert!(work(&app, &[shell("ls")]).await.error(0).contains("An admin must"));

    app.owner.act("remove_link", json!({"channelId": app.room, "id": id})).await.ok();
    app.owner.act("link_repo", link).await.ok();
    assert_eq!(prints(&app, "git status -s; cat add.sh; ls test.sh").await, "M add.sh\nmine\ntest.sh");
    assert!(files_under(&app.blobs()).len() > 1);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_person_sends_an_app_to_github() {
    let (app, github) = linked().await;
    let save = ("save_app", json!({"title": "Timer", "folder": "t"}));
    let id = text(&work(&app, &[shell("mkdir t; echo hi > t/index.html"), save]).await.results[1]["artifactId"]);
    for (repo, field) in [("acme/absent", "error"), (GitHub::REPO, "pullRequestUrl")] {
        app.owner.act("connect_native_artifact_github", json!({"artifactId": id, "repoFullName": repo})).await.ok();
        let path = format!("actions/get_native_artifact?artifactId={id}");
        eventually(field, async || app.owner.get(&path).await.ok()["github"][field].is_string().then_some(())).await;
    }
    assert_eq!(github.sh(&format!("git show {}:index.html", text(&github.pulls.lock()[0]["head"]))), "hi");
}

/// A thread whose runs need no approval.
struct Thread<'a>(&'a App, String);

impl<'a> Thread<'a> {
    async fn start(app: &'a App) -> Self {
        app.owner.set_policy("open_pull_request", "none").await;
        Self(app, app.owner.say(&app.room, "A thread").await)
    }

    async fn work(&self, calls: &[(&'static str, Value)]) -> Done {
        self.0.model.obey(calls);
        self.0.owner.reply(&self.0.room, &self.1, "@scout go").await;
        Done::of(self.0, json!({"run_id": ""})).await
    }

    /// Gives the branch.
    async fn push(&self, command: &str) -> String {
        let done = self.work(&[shell(command), propose()]).await;
        done.results[1]["branch"].as_str().unwrap_or_else(|| panic!("{:?}", done.results)).into()
    }
}

fn changes(github: &GitHub, branch: &str) -> String {
    github.sh(&format!("git diff --name-only main...{branch}")).replace('\n', " ")
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn what_one_thread_leaves_is_kept_for_it_and_reaches_no_other() {
    let (app, github) = linked().await;
    let (first, second) = (Thread::start(&app).await, Thread::start(&app).await);
    let mess = "echo private >> .gitignore; touch private new; git init -q nested; rm picture; git checkout -qb own
        printf 'exit 1' > .git/hooks/post-checkout; chmod +x .git/hooks/*; touch .git/index.lock";
    first.work(&[shell(mess)]).await;
    assert_eq!(changes(&github, &second.push("touch fix; mkdir venv; touch venv/pyvenv.cfg").await), "fix");
    let back = first.work(&[shell("echo *"), propose()]).await;
    assert_eq!(back.output(0), "add.sh nested new private test.sh venv");
    assert!(back.error(1).contains("nested/ is a repository"), "{:?}", back.results);
    assert_eq!(changes(&github, &first.push("rm -rf nested").await), ".gitignore new picture");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_card_lists_all_that_a_push_would_change() {
    let (app, _github) = linked().await;
    let thread = Thread(&app, app.owner.say(&app.room, "A thread").await);
    thread.work(&[shell("touch earlier; git add .; git commit -qm Earlier; rm picture")]).await;
    thread.work(&[shell("touch later"), propose()]).await;
    let card = text(&app.owner.card(&thread.1, "approval").await["body"]);
    assert!(card.contains("    A earlier\n    D picture\n    A later"), "{card}");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_follow_up_respects_what_people_have_done_to_the_branch() {
    let (app, github) = linked().await;
    let thread = Thread::start(&app).await;
    let branch = thread.push("touch private; echo 1 > public").await;
    let by_hand = |script: &str| github.sh(&format!("git checkout -q {branch}; {script}; git checkout -q main"));

    thread.work(&[shell("touch unpushed")]).await;
    by_hand("git rm -q private; git commit -q --amend -m Public");
    thread.push("test ! -e private && touch seen").await;
    assert_eq!(github.sh(&format!("git log --format= --name-only main..{branch} | sort")), "public\nseen\nunpushed");

    thread.work(&[shell("echo mine > public")]).await;
    by_hand("echo theirs > public; git commit -qam Theirs");
    let clash = thread.work(&[propose(), propose()]).await;
    assert!(clash.error(0).contains("Resolve") && clash.error(1).contains("marked in public"), "{:?}", clash.results);
    thread.push("echo both > public").await;

    github.sh(&format!("git merge -q --squash {branch}; git commit -qm Squashed; git branch -qD {branch}"));
    assert_eq!(changes(&github, &thread.push("touch afterwards").await), "afterwards");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn two_threads_at_once_both_keep_their_unpushed_work() {
    let (app, github) = linked().await;
    app.owner.set_policy("open_pull_request", "none").await;
    let asked = together(&app, |name| format!("touch {name}; echo {name} >> add.sh")).await;
    for (message, expected) in asked.into_iter().zip(["a add.sh", "add.sh b"]) {
        assert_eq!(changes(&github, &Thread(&app, message).push("true").await), expected);
    }
}
