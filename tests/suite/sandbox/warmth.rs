use serde_json::{Value, json};
use trama_tests::App;

use super::{files_under, prints, shell, switch, together, work, workshop};

async fn status(app: &App) -> Value {
    app.owner.get(&format!("channels/{}/workspace", app.room)).await.ok()
}

const PORTRAIT: &str = "cd /work; find . ! -type d -printf '%p %y %m %s %n %l\\n' -type f -printf '%p %T@\\n' | sort | md5sum; \
    find . -type d | sort; cat project/big | md5sum";

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_project_comes_back_exactly_as_it_was_left() {
    let app = workshop(&[]).await;
    assert_eq!(status(&app).await["status"], "cold");
    let calls = [
        shell(
            "mkdir -p empty d/e ro ~/.cache; echo 1 > d/e/f; echo 2 > file; head -c 9M /dev/urandom > big; touch ro/x ~/.cache/c; chmod 555 ro",
        ),
        shell(
            r"rm -r d file; echo 3 > d; mkdir file; ln -s /no/.//where link; ln d twin; echo 4 > $'odd\n\xff'$(printf %0200d 1); chmod +x d",
        ),
        shell("printf 5 > quick"),
        shell("printf 6 > quick"),
        shell(PORTRAIT),
    ];
    let first = work(&app, &calls).await;
    let second = work(&app, &[shell(PORTRAIT), shell("cat quick")]).await;
    assert_eq!((first.was_warm(&app).await, second.was_warm(&app).await), (false, true));
    assert_eq!([second.output(0), second.output(1)], [first.output(4), "6".into()]);
    let saved = status(&app).await;
    assert_eq!((&saved["status"], &saved["run_id"]), (&json!("ready"), &json!(first.run)));
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_rebuild_keeps_the_sources_and_the_switch_keeps_the_row() {
    let app = workshop(&[]).await;
    prints(&app, "mkdir -p node_modules target; touch source node_modules/x target/CACHEDIR.TAG ~/cached").await;
    switch(&app, json!({"warmWorkspaces": false})).await;
    assert_eq!(prints(&app, "ls; touch passing").await, "");
    assert_eq!((&status(&app).await["status"], &status(&app).await["enabled"]), (&json!("ready"), &json!(false)));

    switch(&app, json!({"warmWorkspaces": true})).await;
    assert_eq!(prints(&app, "echo * ~/*").await, "node_modules source target /work/home/cached");
    assert_eq!(
        app.owner.post(&format!("channels/{}/workspace/rebuild", app.room), json!({})).await.ok()["status"],
        "stale"
    );
    assert_eq!(prints(&app, "ls; ls ~").await, "source");
    assert_eq!(status(&app).await["status"], "ready");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn two_runs_at_once_both_keep_their_files_and_never_mix_their_dependencies() {
    let app = workshop(&[]).await;
    prints(&app, "mkdir node_modules; touch base node_modules/base").await;
    together(&app, |name| format!("touch {name} node_modules/{name}; echo {name} > both")).await;
    let seen = prints(&app, "echo * $(cat both) $(ls node_modules)").await;
    assert!(["a b base both node_modules a a base", "a b base both node_modules b b base"].contains(&&*seen), "{seen}");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn layers_are_merged_and_erased_once_nothing_needs_them() {
    let app = workshop(&[]).await;
    work(&app, &Vec::from_iter((0..26).map(|n| shell(&format!("touch {n}"))))).await;
    assert_eq!(files_under(&app.blobs()).len(), 1);
    assert_eq!(prints(&app, "ls | wc -l").await, "26");
    app.owner.act("delete_channel", json!({"channelId": app.room, "confirm": "delete channel permanently"})).await.ok();
    app.idle().await;
    assert_eq!(files_under(&app.blobs()).len(), 0);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn two_runs_whose_files_clash_or_do_not_fit_together_leave_a_project_that_opens() {
    let app = workshop(&[("TRAMA_SANDBOX_DISK_MB", "20")]).await;
    prints(&app, "mkdir d; touch base").await;
    together(&app, |name| if name == "a" { "rmdir d; touch d" } else { "sleep 1; touch d/g" }.into()).await;
    assert_eq!(prints(&app, "echo *").await, "base d");
    together(&app, |name| format!("head -c 12M /dev/zero > {name}")).await;
    assert!(["a base d", "b base d"].contains(&&*prints(&app, "echo *").await));
}
