//! Apps, once they are saved. How an agent saves one is among the sandbox's tests.

use futures::future::join_all;
use serde_json::{Value, json};
use trama_tests::{App, Client, Reply, column, scene::save_app, text};

async fn studio() -> App {
    let app = App::start().await;
    app.owner.act("update_workspace", json!({"features": {"zeroToOne": true}})).await.ok();
    app
}

fn visitor(app: &App, label: &str) -> Client {
    app.anonymous.with_header("host", format!("{label}.localhost:1"))
}

async fn publish(client: &Client, id: &str, address: Value) -> Reply {
    client.act("publish_native_artifact", json!({"artifactId": id, "address": address})).await
}

#[tokio::test]
async fn the_kept_version_is_published_on_an_origin_that_has_nothing_else() {
    let app = studio().await;
    let id = save_app(&app, &app.room, "Timer", "one").await;
    save_app(&app, &app.room, "timer", "two").await;
    publish(&app.owner.connect("admin").await, &id, json!("timer")).await.refused(403, "permission_required");
    app.owner
        .act("keep_native_artifact_version", json!({"artifactId": id, "version": 3}))
        .await
        .refused(400, "invalid_request");
    app.owner.act("keep_native_artifact_version", json!({"artifactId": id, "version": 1})).await.ok();
    let published = publish(&app.owner, &id, json!(" Timer ")).await.ok();
    assert_eq!(published["published"]["url"], app.url.replace("127.0.0.1", "timer.localhost"));
    save_app(&app, &app.room, "Timer", "three").await;

    let site = visitor(&app, "TIMER");
    for (path, status, body) in
        [("/", 200, "one"), ("/a/route", 200, "one"), ("/docs/", 200, "docs"), ("/docs", 307, ""), ("/w/x", 200, "one")]
    {
        let reply = site.get(path).await;
        assert_eq!((reply.status, &reply.bytes[..]), (status, body.as_bytes()), "{path}");
    }
    for path in ["/source.ts", "/..%2Fsource.ts", "/missing.js"] {
        assert_eq!(site.get(path).await.status, 404, "{path}");
    }
    let script = site.get("/%C3%A9%20b.js").await;
    assert_eq!(script.headers["content-type"], "text/javascript; charset=utf-8");
    assert_eq!(
        site.with_header("if-none-match", script.headers["etag"].to_str().unwrap()).get("/%C3%A9%20b.js").await.status,
        304
    );
    assert_eq!(site.send("POST", "/session", "{}").await.status, 405);

    let listed = app.owner.tool("list_native_artifacts", json!({"channelId": app.room})).await;
    assert_eq!(
        (column(&listed["artifacts"], "title"), &listed["artifacts"][0]["latestVersion"]),
        (vec!["Timer".into()], &json!(3))
    );
    app.owner.act("unpublish_native_artifact", json!({"artifactId": id})).await.ok();
    assert_eq!(site.get("/").await.status, 404);
}

#[tokio::test]
async fn moving_is_atomic_and_of_those_who_want_one_address_one_gets_it() {
    let app = studio().await;
    let (token, mut apps) = (app.owner.connect("write").await, Vec::new());
    let go = async |id: &str, address: &str| {
        token.put(&format!("artifacts/{id}/address"), json!({"address": address})).await
    };
    for n in 0..6 {
        apps.push(save_app(&app, &app.room, &format!("App {n}"), &format!("app {n}")).await);
        assert!(go(&apps[n], "early").await.refused(409, "conflict").contains("not published"));
        publish(&app.owner, &apps[n], json!(format!("old-{n}"))).await.ok();
    }
    let statuses = Vec::from_iter(
        join_all(apps.iter().map(|id| go(id, "http://Best.localhost:8787/"))).await.iter().map(|reply| reply.status),
    );
    let winner = statuses.iter().position(|status| *status == 200).unwrap();
    assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 5);
    assert_eq!(visitor(&app, "best").get("/").await.body, format!("app {winner}"));
    for n in 0..6 {
        assert_eq!(visitor(&app, &format!("old-{n}")).get("/").await.status, if n == winner { 404 } else { 200 });
    }
    go(&apps[winner], "best").await.ok();
    for unfit in ["ab", "a.b.c", "-abc", "preview--x", "café", &"a".repeat(64)] {
        go(&apps[winner], unfit).await.refused(400, "invalid_request");
    }
}

#[tokio::test]
async fn a_preview_is_for_the_rooms_members_while_they_are_in_it() {
    let app = studio().await;
    let (room, ana) = (app.owner.add_room("secret", "private").await, app.owner.invite("ana", "member").await);
    let id = save_app(&app, &room, "Plan", "one").await;
    save_app(&app, &room, "Plan", "two").await;
    let path = |version: u32| format!("actions/open_native_artifact_preview?artifactId={id}&version={version}");
    ana.get(&path(1)).await.refused(404, "not_found");
    app.owner.seat(&room, &ana.id().await).await;

    let enter = async |version: u32| {
        let url = text(&ana.get(&path(version)).await.ok()["url"]);
        let (label, rest) = url["http://".len()..].split_once('.').unwrap();
        let entry = visitor(&app, label).get(&rest[rest.find('/').unwrap()..]).await;
        (visitor(&app, label), entry.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned())
    };
    let ((first, key), (second, _)) = (enter(1).await, enter(2).await);
    assert_eq!(first.with_header("cookie", &key).get("/").await.body, "one");
    assert_eq!((first.get("/").await.status, second.with_header("cookie", &key).get("/").await.status), (404, 404));

    ana.act("restart_native_artifact_preview", json!({"artifactId": id})).await.ok();
    assert_eq!(first.with_header("cookie", &key).get("/").await.status, 404);
    let (again, key) = enter(1).await;
    assert_eq!(again.with_header("cookie", &key).get("/").await.status, 200);
    app.owner.act("remove_channel_member", json!({"channelId": room, "memberId": ana.id().await})).await.ok();
    assert_eq!(again.with_header("cookie", &key).get("/").await.status, 404);
}

#[tokio::test]
async fn deleting_an_app_or_its_room_frees_the_address_and_leaves_nothing() {
    let app = studio().await;
    let deletions = [
        ("delete_native_artifact", "artifactId", "delete app permanently"),
        ("delete_channel", "channelId", "delete channel permanently"),
    ];
    for (action, field, confirm) in deletions {
        let id = save_app(&app, &app.room, "Timer", "one").await;
        publish(&app.owner, &id, json!("timer")).await.ok();
        app.owner
            .act(action, json!({field: if field == "channelId" { &app.room } else { &id }, "confirm": confirm}))
            .await
            .ok();
        assert_eq!(visitor(&app, "timer").get("/").await.status, 404);
        app.idle().await;
        assert!(app.dump().await.iter().all(|item| !item.starts_with("artifact") && !item.starts_with("address")));
        assert!(app.ctx.store.file_names(app.owner.workspace().await, "").await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn without_a_sandbox_the_tools_are_absent_and_status_says_why() {
    let app = App::with(&[("TRAMA_SANDBOX", ""), ("TRAMA_REGISTRATION", "open")]).await;
    app.owner.act("update_workspace", json!({"features": {"zeroToOne": true}})).await.ok();
    assert!(text(&app.owner.get("status").await.ok()["sandbox"]["reason"]).contains("TRAMA_SANDBOX=on"));
    assert!(!column(&app.owner.get("tools").await.ok(), "id").contains(&"shell".into()));
    app.model.obey(&[("shell", json!({"command": "true"}))]);
    assert!(
        text(&app.owner.answer_to(&app.owner.say(&app.room, "@scout go").await).await["body"])
            .contains("TOOL_NOT_FOUND")
    );
}
