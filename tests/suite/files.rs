use std::time::Duration;

use serde_json::json;
use trama_tests::{App, OWNER_EMAIL, PNG, text};

#[tokio::test]
async fn a_file_is_read_by_its_rooms_members_from_its_post_until_its_deletion() {
    let app = App::start().await;
    let (ana, bob) = (app.owner.invite("ana", "member").await, app.owner.invite("bob", "member").await);
    let (room, content) =
        (app.owner.add_room("plans", "private").await, Vec::from_iter((0..4 << 20).map(|n: u32| n as u8)));
    app.owner.seat(&room, &ana.id().await).await;
    let file = app.owner.upload(&room, "C:\\Users\\me\\résumé 2.bin", &content).await;
    let (path, posts) = (format!("channels/{room}/files/{file}"), format!("channels/{room}/messages"));
    ana.get(&path).await.refused(404, "not_found");
    ana.post(&posts, json!({"file_ids": [file]})).await.refused(400, "invalid_request");

    let message = text(&app.owner.post(&posts, json!({"file_ids": [file]})).await.ok()["id"]);
    let attachment = ana.get(&posts).await.ok()["messages"][0]["attachments"][0].take();
    assert_eq!((&attachment["name"], &attachment["size"]), (&json!("résumé 2.bin"), &json!(content.len())));
    assert!(text(&attachment["url"]).ends_with(&path) && ana.get(&path).await.bytes == content);
    assert_eq!(ana.search("resume").await.len(), 1);
    bob.get(&path).await.refused(404, "not_found");
    bob.get(&format!("channels/{}/files/{file}", app.room)).await.refused(404, "not_found");
    app.owner.post(&posts, json!({"file_ids": [file]})).await.refused(400, "invalid_request");

    app.owner.delete(&message).await;
    app.owner.get(&path).await.refused(404, "not_found");
    app.idle().await;
    assert!(app.ctx.store.file_names(ana.workspace().await, "").await.unwrap().is_empty());
    let too_large = app.owner.send("POST", &format!("channels/{room}/files?name=x"), vec![0; (4 << 20) + 1]).await;
    assert!(too_large.refused(413, "invalid_request").contains("4 MB"));
}

#[tokio::test]
async fn no_file_is_served_as_a_page_whatever_it_is_called() {
    let app = App::start().await;
    let cases: [(&str, &[u8], &str, &str); 4] = [
        ("a.html", b"<!DOCTYPE html><script>alert(1)</script>", "application/octet-stream", "attachment"),
        (
            "a.svg",
            b"<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>",
            "application/octet-stream",
            "attachment",
        ),
        ("a\"; x=\".png", b"<html>", "application/octet-stream", "attachment"),
        ("a.html", PNG, "image/png", "inline"),
    ];
    for (name, content, media_type, manner) in cases {
        let file = app.owner.with_header("content-type", "text/html").upload(&app.room, name, content).await;
        let headers = app.owner.get(&format!("channels/{}/files/{file}", app.room)).await.headers;
        let header = |name| headers[name].to_str().unwrap();
        assert_eq!((header("content-type"), header("x-content-type-options")), (media_type, "nosniff"));
        assert!(header("content-security-policy").starts_with("sandbox"));
        assert!(
            header("content-disposition").starts_with(manner)
                && header("content-disposition").matches('"').count() == 2
        );
    }
}

#[tokio::test]
async fn an_upload_that_is_never_posted_is_erased_after_a_day() {
    let app = App::start().await;
    let posted =
        app.owner.make("upload_file", json!({"channelId": app.room, "name": "a", "content": "aGVs\r\nbG8="})).await;
    app.owner.upload(&app.room, "b", b"forgotten").await;
    app.owner.post(&format!("channels/{}/messages", app.room), json!({"body": "see", "file_ids": [posted]})).await.ok();
    let workspace = app.owner.workspace().await;
    for left in [2, 1] {
        app.clock.advance(Duration::from_secs(13 * 3600));
        app.server.sweep().await;
        app.idle().await;
        assert_eq!(app.ctx.store.file_names(workspace, "").await.unwrap().len(), left);
    }
    let owner = app.anonymous.log_in(OWNER_EMAIL).await;
    assert_eq!(owner.get(&format!("channels/{}/files/{posted}", app.room)).await.bytes, b"hello");
}
