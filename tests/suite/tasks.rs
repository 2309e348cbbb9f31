use futures::future::join_all;
use serde_json::json;
use trama_tests::{App, column, text};

#[tokio::test]
async fn tasks_filed_at_once_get_consecutive_numbers() {
    let app = App::start().await;
    join_all((0..12).map(|n| app.owner.post("tasks", json!({"title": n.to_string()})))).await;
    let first = app.owner.get("tasks?limit=7").await.ok();
    let rest = app.owner.get(&format!("tasks?limit=7&cursor={}", text(&first["cursor"]))).await.ok();
    let refs = [column(&first["tasks"], "ref"), column(&rest["tasks"], "ref")].concat();
    assert_eq!(refs, Vec::from_iter((1..=12).rev().map(|n| format!("T-{n}"))));
    assert_eq!((&first["hasMore"], &rest["hasMore"]), (&json!(true), &json!(false)));
}

#[tokio::test]
async fn each_filter_narrows_the_list_and_a_private_rooms_tasks_stay_in_it() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let room = app.owner.add_room("plans", "private").await;
    let file = async |task| text(&app.owner.post("tasks", task).await.ok()["id"]);
    let epic = file(json!({"title": "Launch", "kind": "epic", "channel_id": room})).await;
    file(json!({"title": "Write", "body": "The release NOTES", "epic_id": epic, "assignee": "@Ana"})).await;
    file(json!({"title": "Ship", "status": "in_progress", "assignee": "me"})).await;

    let cases = [
        ("kind=epic".into(), "Launch"),
        (format!("channel_id={room}"), "Launch"),
        (format!("epic_id={epic}"), "Write"),
        (format!("assignee={}", ana.id().await), "Write"),
        ("q=notes+write".into(), "Write"),
        ("status=in_progress".into(), "Ship"),
        ("assignee=owner".into(), "Ship"),
    ];
    for (query, title) in cases {
        assert_eq!(column(&app.owner.get(&format!("tasks?{query}")).await.ok()["tasks"], "title"), [title], "{query}");
    }
    assert_eq!(column(&ana.get("tasks").await.ok()["tasks"], "title"), ["Ship", "Write"]);
    ana.post("tasks", json!({"title": "x", "epic_id": epic})).await.refused(404, "not_found");
    ana.post("tasks", json!({"title": "x", "channel_id": room})).await.refused(404, "not_found");
    assert!(
        ana.post("tasks", json!({"title": "x", "assignee": "@"}))
            .await
            .refused(400, "invalid_request")
            .starts_with("assignee:")
    );
}
