use futures::future::join_all;
use serde_json::{Value, json};
use trama_tests::{App, Client, column, text};

async fn titles(client: &Client, query: &str) -> Vec<String> {
    column(&client.pages(&format!("docs?limit=2&{query}"), "docs").await, "title")
}

#[tokio::test]
async fn of_writers_who_read_the_same_revision_one_wins_and_the_others_get_the_doc_as_it_is() {
    let app = App::start().await;
    app.clock.freeze();
    let doc = app.owner.post("docs", json!({"title": "Plan", "body": "first"})).await.ok();
    let path = format!("docs/{}", text(&doc["id"]));
    let save =
        |n: usize| app.owner.patch(&path, json!({"body": format!("by {n}"), "expected_updated_at": doc["updated_at"]}));
    let (won, lost): (Vec<_>, Vec<_>) =
        join_all((0..6).map(save)).await.into_iter().partition(|reply| reply.status == 200);
    let current = app.owner.get(&path).await.ok();
    assert_eq!((won.len(), &won[0].body["body"]), (1, &current["body"]));
    assert!(lost.iter().all(|reply| reply.status == 409 && reply.body["error"]["details"] == current));

    app.owner.patch(&path, json!({"title": "Renamed"})).await.ok();
    app.owner.patch(&path, json!({"body": ""})).await.ok();
    app.owner.patch(&path, json!({})).await.refused(400, "invalid_request");
    let revisions = app.owner.pages(&format!("{path}/revisions?limit=3"), "revisions").await;
    assert_eq!(column(&revisions, "title"), ["Renamed", "Renamed", "Plan", "Plan"]);
    assert_eq!(app.owner.get(&format!("{path}/revisions/1")).await.ok()["body"], "first");
    assert_eq!(app.owner.get(&format!("{path}/revisions/3")).await.ok()["body"], current["body"]);
    app.owner.get(&format!("{path}/revisions/5")).await.refused(404, "not_found");
}

#[tokio::test]
async fn a_doc_of_2_mb_is_kept_whole_and_searched_and_deleting_it_leaves_no_text() {
    let app = App::start().await;
    let mut body = String::from_iter((0..250_000).map(|n| format!("w{n} ")));
    body += &(" ".repeat((2 << 20) - body.len() - 6) + "needle");
    let refusal = app.owner.post("docs", json!({"title": "Big", "body": format!("{body}.")})).await;
    assert_eq!(refusal.refused(400, "invalid_request"), "body: must be at most 2 MB");
    let doc = app.owner.make("create_doc", json!({"title": "Big", "body": body})).await;
    assert!(app.owner.get(&format!("docs/{doc}")).await.ok()["body"] == body);
    assert_eq!(titles(&app.owner, "q=needles+w7").await, ["Big"]);
    let workspace = app.owner.workspace().await;
    app.server.file_notes(workspace).await;
    assert_eq!(titles(&app.owner, "q=w249999").await, ["Big"]);

    app.owner.act("propose_doc_edit", json!({"docId": doc, "body": "needle"})).await.ok();
    app.owner.act("delete_doc", json!({"docId": doc, "confirm": "delete doc permanently"})).await.ok();
    assert!(titles(&app.owner, "q=w7").await.is_empty());
    app.idle().await;
    assert!(!app.dump().await.iter().any(|item| item.starts_with("doc") || item.starts_with("proposal")));
    assert_eq!(std::fs::read_dir(app.blobs().join(format!("values/{workspace}"))).map_or(0, Iterator::count), 0);
}

#[tokio::test]
async fn docs_are_listed_by_last_change_and_by_folder_and_search_follows_their_edits() {
    let app = App::start().await;
    let folder = app.owner.make("create_doc_folder", json!({"name": "Team"})).await;
    let mut ids = Vec::new();
    for (title, parent) in [("A", Some(&folder)), ("B", None), ("C", Some(&folder))] {
        app.clock.advance(std::time::Duration::from_secs(1));
        ids.push(app.owner.make("create_doc", json!({"title": title, "body": "draft", "parentId": parent})).await);
    }
    app.clock.advance(std::time::Duration::from_secs(1));
    app.owner.patch(&format!("docs/{}", ids[0]), json!({"body": "final"})).await.ok();
    assert_eq!(titles(&app.owner, "").await, ["A", "C", "B"]);
    assert_eq!(titles(&app.owner, "top_level=true").await, ["B"]);
    assert_eq!(titles(&app.owner, "q=drafts+from:me").await, ["C", "B"]);
    assert_eq!(titles(&app.owner, &format!("q=draft&parent_id={folder}")).await, ["C"]);

    let the_folder = json!({"folderId": folder});
    app.owner.act("delete_doc_folder", the_folder.clone()).await.refused(409, "conflict");
    app.owner.act("move_doc", json!({"docId": ids[0], "parentId": null})).await.ok();
    app.owner.act("move_doc", json!({"docId": ids[2], "parentId": ids[1]})).await.ok();
    assert_eq!(titles(&app.owner, &format!("parent_id={}", ids[1])).await, ["C"]);
    app.owner.act("rename_doc_folder", json!({"folderId": folder, "title": "Old"})).await.ok();
    assert_eq!(column(&app.owner.get("actions/list_doc_folders").await.ok()["folders"], "title"), ["Old"]);
    app.owner.act("delete_doc_folder", the_folder).await.ok();
    app.owner.post("docs", json!({"title": "D", "parent_id": folder})).await.refused(404, "not_found");
}

#[tokio::test]
async fn no_moves_make_a_cycle_even_at_once() {
    let app = App::start().await;
    let folder = async |parent: Option<&String>| {
        app.owner.make("create_doc_folder", json!({"title": "F", "parentId": parent})).await
    };
    let put = async |folder: &String, parent: &String| {
        app.owner.act("move_doc_folder", json!({"folderId": folder, "parentId": parent})).await
    };
    for _ in 0..8 {
        let (a, b) = (folder(None).await, folder(None).await);
        let (in_a, in_b) = (folder(Some(&a)).await, folder(Some(&b)).await);
        assert!(put(&a, &a).await.refused(400, "invalid_request").contains("cycle"));
        put(&a, &in_a).await.refused(400, "invalid_request");
        let (first, second) = tokio::join!(put(&a, &in_b), put(&b, &in_a));
        assert_eq!(first.status + second.status, 200 + 400);
    }
}

#[tokio::test]
async fn an_agent_proposes_and_a_person_decides_once() {
    let app = App::start().await;
    let (_, rex) = app.owner.connect_agent("Rex", None).await;
    let doc = app.owner.make("create_doc", json!({"title": "Plan", "body": "old"})).await;
    let body = async || app.owner.get(&format!("docs/{doc}")).await.ok()["body"].take();
    assert_eq!(
        rex.tool("update_doc", json!({"docId": doc, "body": "mine"})).await["error"]["code"],
        "permission_required"
    );
    let propose = async |body| json!({"proposalId": rex.tool("propose_doc_edit", json!({"docId": doc, "body": body})).await["proposalId"]});
    let (first, mut second, third): (Value, Value, Value) =
        (propose("one").await, propose("two").await, propose("three").await);
    assert_eq!(rex.tool("accept_doc_proposal", first.clone()).await["error"]["code"], "permission_required");
    assert_eq!(
        (body().await, &rex.tool("get_doc_proposal", first.clone()).await["body"]),
        (json!("old"), &json!("one"))
    );

    app.owner.act("accept_doc_proposal", first.clone()).await.ok();
    app.owner.act("reject_doc_proposal", first).await.refused(409, "conflict");
    let stale = app.owner.act("accept_doc_proposal", second.clone()).await;
    assert_eq!((stale.status, body().await), (409, json!("one")));
    second["expectedUpdatedAt"] = stale.body["error"]["details"]["updated_at"].clone();
    app.owner.act("accept_doc_proposal", second).await.ok();
    assert_eq!(
        column(&app.owner.get("actions/list_doc_proposals").await.ok()["proposals"], "proposalId"),
        [text(&third["proposalId"])]
    );
    app.owner.act("reject_doc_proposal", third).await.ok();
    let mut statuses = column(&rex.tool("list_doc_proposals", json!({"docId": doc})).await["proposals"], "status");
    statuses.sort();
    assert_eq!((statuses, body().await), (["accepted", "accepted", "rejected"].map(String::from).into(), json!("two")));
}

#[tokio::test]
async fn agents_are_shown_the_workspaces_memory_unless_a_guest_is_in_the_room() {
    let app = App::start().await;
    let (guest, (_, rex)) = (app.owner.invite("gus", "guest").await, app.owner.connect_agent("Rex", None).await);
    assert_eq!(rex.tool("get_workspace_memory", json!({})).await["memory"], json!(null));
    let doc = app.owner.make("set_workspace_memory", json!({"body": "We ship on Mondays."})).await;
    app.owner.act("delete_doc", json!({"docId": doc, "confirm": "delete doc permanently"})).await.ok();
    app.owner.make("set_workspace_memory", json!({"body": "We ship on Tuesdays."})).await;
    app.owner.patch(&format!("docs/{doc}"), json!({"body": "We ship on Fridays."})).await.ok();
    assert_eq!(rex.tool("get_workspace_memory", json!({})).await["memory"], "We ship on Fridays.");
    for (asker, is_shown) in [(&app.owner, true), (&guest, false), (&app.owner, false)] {
        if !is_shown {
            app.owner.seat(&app.room, &guest.id().await).await;
        }
        asker.answer_to(&asker.say(&app.room, "@scout when?").await).await;
        assert_eq!(app.model.prompts().pop().unwrap().said_by("system")[0].contains("Fridays"), is_shown);
    }
}
