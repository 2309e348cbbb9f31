use futures::future::join_all;
use serde_json::json;
use trama_tests::{App, column, text};

#[tokio::test]
async fn answers_are_patched_and_personal_and_finishing_makes_one_doc() {
    let app = App::start().await;
    let (ana, workspace) = (app.owner.invite("ana", "member").await, app.owner.workspace().await);
    let save =
        async |answers| app.owner.act("save_onboarding", json!({"workspaceId": workspace, "answers": answers})).await;
    save(json!({"intent": "A kite shop", "agentTools": ["codex"], "teamSize": 3})).await.ok();
    save(json!({"skillInterests": ["reviewer"], "agentTools": null})).await.ok();
    assert!(save(json!({"intent": 3})).await.refused(400, "invalid_request").contains("intent"));
    let welcome = app.owner.get(&format!("actions/get_onboarding?workspaceId={workspace}")).await.ok();
    assert_eq!(welcome["answers"], json!({"intent": "A kite shop", "skillInterests": ["reviewer"], "teamSize": 3}));
    assert_eq!(
        json!([welcome["finishedAt"], welcome["progress"]["invite"], welcome["progress"]["first_contribution"]]),
        json!([null, true, false])
    );
    assert_eq!(ana.act("finish_onboarding", json!({})).await.ok()["docId"], json!(null));
    app.owner.act("finish_onboarding", json!({"workspaceId": app.room})).await.refused(404, "not_found");

    let finished =
        join_all((0..4).map(async |_| text(&app.owner.act("finish_onboarding", json!({})).await.ok()["docId"]))).await;
    let docs = ana.get("docs").await.ok()["docs"].take();
    assert_eq!((column(&docs, "title"), vec![text(&docs[0]["id"]); 4]), (vec!["Our first idea".into()], finished));
    app.owner.say(&app.room, "hello").await;
    assert_eq!(app.owner.get("actions/get_onboarding").await.ok()["progress"]["first_contribution"], true);
}
