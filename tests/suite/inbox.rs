use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use serde_json::Value;
use trama_tests::{App, Client, column, eventually, faults::Fault, text, traps::Moment};

/// Posts each text in a workspace of `ana`, `scout`, `scout-two` and `rex`, and checks who heard of it.
async fn assert_notified(cases: &[(&str, &[&str])]) {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    app.owner.add_agent("scout-two").await;
    app.owner.add_agent("rex").await;
    for (body, expected) in cases {
        let message = app.owner.say(&app.room, body).await;
        app.idle().await;
        let mut heard = column(&app.owner.replies(&message).await, "author");
        heard.extend(ana.inbox().await.iter().filter(|told| told == body).map(|_| "ana".into()));
        let mut heard = Vec::from_iter(heard.iter().map(|name| name.to_lowercase()));
        heard.sort();
        assert_eq!(heard, *expected, "for {body:?}");
    }
}

#[tokio::test]
async fn row_1_code_and_escapes_notify_nobody() {
    let quiet = [
        "`@scout`",
        "``a ` @scout``",
        "~~~\n@scout\n~~~",
        "```rust\r\n@scout @ana\r\n```",
        "    @scout",
        "\t@ana",
        "\\@scout",
        "hi \\@ana",
        "run <code>@ana</code>",
        "<pre>\n@ana\n</pre>",
        "- ```\n  @ana",
    ];
    assert_notified(&quiet.map(|body| (body, &[][..]))).await;
}

#[tokio::test]
async fn row_2_emphasis_and_punctuation_do_not_hide_a_mention() {
    assert_notified(&[
        ("**@scout**, ask (_@ana_).", &["ana", "scout"]),
        ("@ana @ana @ANA's @scout: @scout?", &["ana", "scout"]),
        ("> @ana/@rex--go", &["ana", "rex"]),
        ("Awww...@ana <b>@rex</b>", &["ana", "rex"]),
        ("\u{feff}@ana\r\n# @rex.", &["ana", "rex"]),
    ])
    .await;
}

#[tokio::test]
async fn row_3_addresses_and_links_notify_nobody() {
    let quiet = [
        "ops@scout.dev, https://x.test/@ana",
        "<https://x.test/?u=@ana>",
        "x.test/@ana",
        "josé@ana.org",
        "用户@scout.dev",
        "[@ana](https://x.test)",
        "npm i @ana/sdk @channel/core",
        "@here.com",
        "<a href=x>@ana</a> <img alt=\"@ana\"> <!-- @ana -->",
    ];
    assert_notified(&quiet.map(|body| (body, &[][..]))).await;
}

#[tokio::test]
async fn row_4_a_handle_is_matched_whole_in_any_case() {
    assert_notified(&[("@Scout-Two go", &["scout-two"]), ("@scout-three @anas @ana_b @anaïs", &[])]).await;
}

#[tokio::test]
async fn row_5_mentions_need_no_spaces_in_scripts_that_have_none() {
    assert_notified(&[("请@scout看一下 ＠ana", &["ana", "scout"]), ("見てhttps://x.test、@rexさん", &["rex"])]).await;
}

#[tokio::test]
async fn a_broadcast_reaches_the_room_summons_no_agent_and_skips_its_author() {
    let app = App::start().await;
    let (ana, ben, guest) = (
        app.owner.invite("ana", "member").await,
        app.owner.invite("ben", "member").await,
        app.owner.invite("gus", "guest").await,
    );
    app.owner.say(&app.room, "@here and above all @ana, from @owner").await;
    app.idle().await;
    for (client, reasons) in [(&ana, &["mention"][..]), (&ben, &["broadcast"]), (&guest, &[]), (&app.owner, &[])] {
        assert_eq!(column(&client.get("me/mentions").await.ok()["mentions"], "reason"), reasons);
    }
    assert!(app.model.prompts().is_empty());
}

#[tokio::test]
async fn a_mention_among_hundreds_of_unknown_ones_arrives() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    app.owner.say(&app.room, &format!("@ana {}", String::from_iter((0..450).map(|n| format!("@u{n} "))))).await;
    app.idle().await;
    assert_eq!(ana.inbox().await.len(), 1);
}

/// Polls from the newest `created_at` that it has been given, as the API's clients do.
struct Poller {
    client: Client,
    since: String,
}

impl Poller {
    fn new(client: &Client) -> Self {
        Self { client: client.clone(), since: String::new() }
    }

    async fn poll(&mut self, wait_ms: u32) -> Vec<String> {
        let reply = self.client.get(&format!("me/mentions?since={}&wait_ms={wait_ms}", self.since)).await;
        let mentions = if reply.status == 503 { Value::Array(Vec::new()) } else { reply.ok()["mentions"].take() };
        if let Some(newest) = mentions.as_array().unwrap().last() {
            self.since = text(&newest["created_at"]);
        }
        column(&mentions, "body")
    }
}

#[tokio::test]
async fn row_7_a_post_that_stalls_is_delivered_after_a_later_one() {
    for stalled_write in ["messages#", "inbox#"] {
        let app = App::start().await;
        let mut ana = Poller::new(&app.owner.invite("ana", "member").await);
        let held = app.server.traps.hold(Moment::Before, move |call| call.writes(stalled_write));
        let overtake = async {
            let held = held.await.unwrap();
            app.owner.say(&app.room, "B @ana").await;
            assert_eq!(ana.poll(0).await, ["B @ana"]);
            drop(held);
        };
        tokio::join!(app.owner.say(&app.room, "A @ana"), overtake);
        assert_eq!(ana.poll(0).await, ["A @ana"]);
    }
}

#[tokio::test]
async fn row_8_a_backlog_in_one_millisecond_arrives_whole() {
    let app = App::start().await;
    let mut ana = Poller::new(&app.owner.invite("ana", "member").await);
    app.clock.freeze();
    let bodies = Vec::from_iter((0..250).map(|n| format!("@ana {n}")));
    for body in &bodies {
        app.owner.say(&app.room, body).await;
    }
    let mut received = Vec::new();
    for _ in 0..6 {
        received.extend(ana.poll(0).await);
    }
    assert_eq!(received, bodies);
}

#[tokio::test]
async fn row_9_a_mention_between_two_long_polls_is_returned_without_waiting() {
    let app = App::start().await;
    let mut ana = Poller::new(&app.owner.invite("ana", "member").await);
    let waiting = app.server.traps.hold(Moment::After, |call| call.reads("inbox#"));
    let post_during_the_wait = async {
        drop(waiting.await.unwrap());
        app.owner.say(&app.room, "@ana during").await
    };
    assert_eq!(tokio::join!(ana.poll(25_000), post_during_the_wait).0, ["@ana during"]);

    // A poll that waited would find nothing: no later ring comes, and it does not look again at its end.
    app.owner.say(&app.room, "@ana between").await;
    assert_eq!(ana.poll(25_000).await, ["@ana between"]);
    assert!(ana.poll(20).await.is_empty());
}

#[tokio::test]
async fn a_long_poll_whose_token_is_revoked_meanwhile_returns_nothing() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let waiting = app.server.traps.hold(Moment::After, |call| call.reads("inbox#"));
    let revoke_then_mention = async {
        drop(waiting.await.unwrap());
        ana.post("auth/logout", serde_json::json!({})).await.ok();
        app.owner.say(&app.room, "@ana too late").await
    };
    tokio::join!(ana.get("me/mentions?wait_ms=25000"), revoke_then_mention).0.refused(401, "unauthorized");
}

/// Sixteen writers on three servers, each retrying under its own key as a real client would.
async fn race(app: App, skews: [i64; 2], fault_rate: f64) {
    const EACH: usize = 10;
    let ana = app.owner.invite("ana", "member").await;
    let others = skews.map(|skew| app.add_server(skew));
    let servers = [&app.server, &others[0], &others[1]];
    let rooms = [app.room.clone(), app.owner.add_room("second", "public").await];
    for (seed, server) in servers.iter().enumerate() {
        server.faults.inject(seed as u64, &Fault::ALL, fault_rate);
    }
    let write = async |writer: usize| {
        for n in 0..EACH {
            let (body, path) = (format!("@ana {writer}-{n}"), format!("channels/{}/messages", rooms[writer % 2]));
            let client = app.owner.at(&servers[writer % 3].url).with_key(&body);
            let post = async || client.post(&path, serde_json::json!({"body": body})).await;
            eventually("a post", async || Some(post().await).filter(|reply| ![429, 503].contains(&reply.status)))
                .await
                .ok();
        }
    };
    let mut poller = Poller::new(&ana.at(&others[0].url));
    let mut received = Vec::new();
    let poll = eventually("every mention", async || {
        received.extend(poller.poll(200).await);
        (received.len() >= 16 * EACH).then_some(())
    });
    tokio::join!(join_all((0..16).map(write)), poll);

    servers.iter().for_each(|server| server.faults.heal());
    app.clock.advance(Duration::from_secs(300));
    app.server.sweep().await;
    app.idle().await;
    received.extend(poller.poll(0).await);
    assert_eq!((received.len(), BTreeSet::from_iter(&received).len()), (16 * EACH, 16 * EACH));
    for room in rooms {
        let times =
            column(&app.owner.get(&format!("channels/{room}/messages?limit=200")).await.ok()["messages"], "created_at");
        assert!(times.len() == 8 * EACH && times.is_sorted());
    }
    for fault in Fault::ALL.into_iter().filter(|fault| fault_rate > 0.0 && *fault != Fault::IndexLag) {
        assert!(app.server.faults.injected(fault) > 0, "{fault:?} never happened");
    }
}

#[tokio::test]
async fn sixteen_writers_racing_a_poller_lose_and_repeat_nothing() {
    race(App::start().await, [-90_000, 45_000], 0.0).await;
}

#[tokio::test]
async fn sixteen_writers_with_faults_and_skewed_clocks_lose_and_repeat_nothing() {
    race(App::on_dynamodb().await, [-90_000, 45_000], 0.15).await;
}
