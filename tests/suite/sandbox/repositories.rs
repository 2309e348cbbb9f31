use serde_json::{Value, json};
use trama_tests::{App, GitHub, eventually, text};

use super::{Done, files_under, prints, shell, work, workshop};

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
