//! The pages' sessions and access. How they look and behave is tested in a browser, in `tests/stack`.

use serde_json::json;
use trama_shared::time::DAY;
use trama_tests::{
    App, Browser, OWNER_EMAIL,
    browser::{cookies, tokens},
    model::Answer,
    text,
};

#[tokio::test]
async fn cookies_work_only_on_pages_and_change_nothing_without_the_csrf_token() {
    let app = App::start().await;
    let browser = Browser::of(&app, OWNER_EMAIL).await;
    let (path, post) = (format!("{}/do/post_message", browser.base), json!({"channelId": app.room, "body": "hi"}));
    assert_eq!(browser.client.get("me").await.status, 401);
    assert_eq!(browser.client.post(&path, post.clone()).await.status, 403);
    assert_eq!(browser.client.with_header("x-csrf-token", "a guess").post(&path, post.clone()).await.status, 403);
    assert_eq!(browser.client.get(&path).await.status, 405);
    assert_eq!(app.anonymous.post("/session", tokens(&app, OWNER_EMAIL).await).await.status, 403);
    let foreign = app.anonymous.with_header("x-csrf-token", "none").with_header("sec-fetch-site", "same-site");
    assert_eq!(foreign.post("/session", tokens(&app, OWNER_EMAIL).await).await.status, 403);
    let personal = json!({"accessToken": app.owner.connect("admin").await.token, "refreshToken": "x"});
    assert_eq!(app.anonymous.with_header("x-csrf-token", "none").post("/session", personal).await.status, 401);
    assert_eq!(browser.post("/do/login", json!({})).await.status, 404);
    assert_eq!(browser.post("/do/chat", json!({"message": "hi"})).await.status, 404);
    browser.post("/do/post_message", post).await.ok();

    let policy = browser.get("").await.headers["content-security-policy"].to_str().unwrap().to_owned();
    assert!(policy.starts_with("default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"));
    browser.post("/do/logout", json!({})).await.ok();
    assert!(browser.get("/inbox").await.headers["location"].to_str().unwrap().starts_with("/login?next=%2Fw%2F"));
}

#[tokio::test]
async fn a_session_is_renewed_by_any_number_of_tabs_and_ends_after_a_week_unused() {
    let app = App::start().await;
    let browser = Browser::of(&app, OWNER_EMAIL).await;
    app.clock.advance(DAY * 2);
    let (one, other) = tokio::join!(browser.get(""), browser.get("/inbox"));
    let renewed = [one, other].map(|reply| app.anonymous.with_header("cookie", cookies(&reply)));
    for client in &renewed {
        assert_eq!(client.get(&browser.base).await.status, 200);
    }
    app.clock.advance(DAY * 8);
    assert_eq!(renewed[0].get(&browser.base).await.status, 303);
}

#[tokio::test]
async fn a_guest_is_shown_their_room_and_nothing_else() {
    let app = App::start().await;
    let (guest, room) = (app.owner.invite("gus", "guest").await, app.owner.add_room("client", "private").await);
    app.owner.seat(&room, &guest.id().await).await;
    let hidden = app.owner.say(&app.room, "zebra").await;
    let file = app.owner.upload(&app.room, "zebra.txt", b"zebra").await;
    let doc = app.owner.make("create_doc", json!({"title": "zebra"})).await;
    app.owner.make("create_task", json!({"title": "zebra"})).await;
    let browser = Browser::of(&app, "gus@example.com").await;
    for path in [
        "",
        "?people=1",
        "/inbox",
        "/settings/profile",
        "/settings/workspace",
        "/settings/connections",
        &format!("/c/{room}?panel=members"),
        &format!("/c/{room}?panel=about"),
    ] {
        let page = browser.page(path).await;
        assert!(!page.contains("zebra") && !page.contains("general") && !page.contains("commons:"), "{path}");
    }
    let general = format!("/c/{}", app.room);
    for path in [
        &general,
        &format!("{general}/files/{file}"),
        &format!("/c/{room}?t={hidden}"),
        &format!("/docs/{doc}"),
        "/tasks",
        "/tasks/T-1",
        "/runs",
        "/settings/record",
    ] {
        let reply = browser.get(path).await;
        let body = reply.body.to_string();
        assert!(
            [403, 404].contains(&reply.status) && !body.contains("zebra") && !body.contains("realtime:room"),
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_messages_url_opens_it_however_old_and_the_documented_links_lead_somewhere() {
    let app = App::start().await;
    let browser = Browser::of(&app, OWNER_EMAIL).await;
    let old = app.owner.say(&app.room, "the root").await;
    let reply = app.owner.reply(&app.room, &old, "the reply").await;
    for n in 0..80 {
        app.owner.say(&app.room, &format!("post {n}.")).await;
        app.owner.reply(&app.room, &old, "later").await;
    }
    let room = format!("/c/{}", app.room);
    let page = browser.page(&format!("{room}?m={reply}")).await;
    assert!(
        page.contains(&format!("target\" id=\"r-{reply}"))
            && page.contains(&format!("id=\"m-{old}"))
            && !page.contains("post 79.")
    );
    assert!(page.contains("Later messages") && browser.page(&room).await.contains("Earlier messages"));

    let leads_to =
        async |path| browser.get(path).await.headers["location"].to_str().unwrap().replace(&browser.base, "");
    assert_eq!(
        [leads_to("?settings=connections").await, leads_to("?setup=1").await],
        ["/settings/connections", "/welcome"]
    );
    app.owner.act("finish_onboarding", json!({})).await.ok();
    assert!(browser.page("?setup=1&setupGoal=repo").await.contains("tile focus"));
    for (slug, is_known) in [("reviewer", true), ("nothing", false)] {
        let page = browser.page(&format!("{room}?members=create&agentTemplate={slug}")).await;
        assert!(page.contains("data-opens") && page.contains("value=\"reviewer\" selected") == is_known);
    }
    assert_eq!(app.owner.get("actions/list_members").await.ok()["members"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn markdown_is_drawn_with_no_markup_picture_or_script_of_its_own() {
    let app = App::start().await;
    let browser = Browser::of(&app, OWNER_EMAIL).await;
    let planted = "<i>a</i> ![b](https://x.test/b.png) [![c](https://x.test/c.png)](https://x.test) [d](JaVaScRiPt:d) <data:e> [f](//x.test) www https://x.test/g?a=\"b `@owner` @owner\n\n<iframe src=x>\n\n```\"><b>\nh\n```";
    app.model.script(move |_| Answer::say(planted));
    let answer = app.owner.answer_to(&app.owner.say(&app.room, "@scout").await).await;
    let page = browser.page(&format!("/c/{}?m={}", app.room, text(&answer["id"]))).await;
    let drawn = page.rsplit("class=\"prose\"").next().unwrap().split("class=\"tools\"").next().unwrap();
    assert!(["<i>", "<img", "<iframe", "<b>"].iter().all(|tag| !drawn.contains(tag)), "{drawn}");
    let links = Vec::from_iter(drawn.split("href=\"").skip(1).map(|rest| rest.split('"').next().unwrap()));
    assert_eq!(links, ["https://x.test/b.png", "https://x.test", "https://x.test/g?a="]);
    assert_eq!(drawn.matches("class=\"mention\"").count(), 1);
}

#[tokio::test]
async fn a_room_opens_at_a_mention_that_is_far_back_and_a_sidebar_of_many_rooms_holds_those_lately_read() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let mention = ana.say(&app.room, "@owner").await;
    for n in 0..60 {
        ana.say(&app.room, "later").await;
        ana.add_room(&format!("room {n}"), "public").await;
    }
    let (browser, room) = (Browser::of(&app, OWNER_EMAIL).await, format!("/c/{}", app.room));
    assert!(browser.get(&room).await.headers["location"].to_str().unwrap().ends_with(&mention));
    app.owner.act("mark_read", json!({"channelId": app.room})).await.ok();
    app.owner.act("mark_read", json!({"channelId": app.room, "messageId": mention, "onlyForward": true})).await.ok();
    assert!(browser.page(&room).await.contains("All rooms"));
    let at_hand = app.owner.get("actions/list_channels_at_hand").await.ok();
    assert_eq!(
        json!([trama_tests::column(&at_hand["channels"], "name"), at_hand["unread"][0]["unread_count"]]),
        json!([["general"], 0])
    );
}

#[tokio::test]
async fn other_peoples_older_approvals_do_not_hide_ones_own() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    app.owner.set_policy("list_channels", "required").await;
    let stage = json!({"id": "a", "type": "tool-call", "tools": ["list_channels"]});
    app.owner.post("workflows", json!({"name": "ask", "stages": [stage]})).await.ok();
    for client in [&app.owner; 21].into_iter().chain([&ana]) {
        client.post("workflows/ask/execute", json!({"context": {}})).await.ok();
    }
    assert!(Browser::of(&app, "ana@example.com").await.page("").await.contains("Waiting for your approval"));
}
