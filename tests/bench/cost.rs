//! What a team's month costs on AWS: each activity's measured use of the table, the queues and the doorbell, at list prices.

use std::time::Duration;

use serde_json::{Value, json};
use trama_shared::doorbell::Topic;
use trama_tests::{App, Browser, OWNER_EMAIL, Setup, figure, model::Answer, text};

use crate::workspace::sentence;

const SAMPLES: u32 = 200;
/// Each person has a tab in view for six hours of 21 days.
const TABS: f64 = 20.0;
const TAB_MINUTES: f64 = TABS * 6.0 * 60.0 * 21.0;
const AGENT_MINUTES: f64 = 10.0 * 43_800.0;
const MESSAGES: f64 = 50_000.0;
const RUNS: f64 = 5_000.0;
const MENTIONS: f64 = 10_000.0;
/// Of each message, those who have its room open when it comes.
const ONLOOKERS: f64 = 3.0;
/// A run changes its room four times: its summons, its card twice, and its answer.
const ROOM_CHANGES: f64 = MESSAGES + 3.0 * RUNS;

/// Not measured: a function's time for each call to AWS and for its own work, and a run's wait for its model.
const SECONDS_FOR_A_CALL: f64 = 0.005;
const SECONDS_OF_WORK: f64 = 0.010;
const SECONDS_FOR_A_MODEL: f64 = 10.0;

/// In US dollars for a million, in us-east-1, with no free tier.
const READ_UNITS: f64 = 0.125;
const WRITE_UNITS: f64 = 0.625;
const INVOCATIONS: f64 = 0.2;
/// CloudFront, the HTTP API and Lambda.
const REQUESTS: f64 = 1.0 + 1.0 + INVOCATIONS;
/// Sent to a fair queue, received, deleted, and an invocation.
const QUEUE_MESSAGES: f64 = 0.5 + 0.4 + 0.4 + INVOCATIONS;
const PINGS: f64 = 1.0;
const SOCKET_MINUTES: f64 = 0.25;
/// Of a function with 512 MB, on x86-64.
const SECONDS: f64 = 0.5 * 16.6667;

struct Month<'a> {
    app: &'a App,
    dollars: f64,
}

impl Month<'_> {
    async fn add(&mut self, name: &str, times: f64, wait: f64, work: impl AsyncFn()) {
        let server = &self.app.server;
        let (meter, queued, rings) = (server.traps.meter(), server.queued().len(), server.rings().len());
        for _ in 0..SAMPLES {
            // So each call has to lease a block of its rate limit, as an occasional caller's does.
            self.app.clock.advance(Duration::from_secs(60));
            work().await;
            self.app.idle().await;
        }
        let each = |total: f64| total / f64::from(SAMPLES);
        let [calls, reads, writes] = ["calls", "rru", "wru"].map(|name| each(figure(&meter.to_string(), name)));
        let (queued, rung) = (each((server.queued().len() - queued) as f64), server.rings().split_off(rings));
        let listeners = |topic: &Topic| match topic {
            Topic::Commons(_) => TABS,
            Topic::Room(..) => ONLOOKERS,
            _ => 1.0,
        };
        // Each ring reads its topic's subscribers, and pings them.
        let (rings, pings) =
            (each(rung.len() as f64), each(rung.iter().map(listeners).fold(0.0, |sum, more| sum + more)));
        let reads = reads + rings;
        let seconds = wait + SECONDS_OF_WORK + SECONDS_FOR_A_CALL * (calls + queued + 2.0 * rings);
        let million = reads * READ_UNITS
            + writes * WRITE_UNITS
            + REQUESTS
            + queued * QUEUE_MESSAGES
            + pings * PINGS
            + seconds * SECONDS;
        let dollars = times * million / 1e6;
        println!("{name:<40}{times:>9.0}{reads:>8.1}{writes:>8.1}{queued:>8.2}{pings:>7.1}{dollars:>9.2}");
        self.dollars += dollars;
    }
}

pub async fn run() {
    let app = &App::with(&[Setup::ON_DYNAMODB, Setup::RATE_LIMITED]).await;
    let (person, (_, agent)) = (app.owner.connect("write").await, app.owner.connect_agent("rex", None).await);
    for n in 1..20 {
        app.owner.invite(&format!("person{n}"), "member").await;
    }
    for n in 1..10 {
        app.owner.add_room(&format!("room {n}"), "public").await;
    }
    app.server.pass_nudges(true);
    app.model.script(|prompt| match prompt.said_by("tool").len() {
        0 => Answer::call(&[("search_messages", json!({"q": "w1", "limit": 5}).to_string())]),
        _ => Answer::say(sentence(100)),
    });
    let say = async |start: &str| person.say(&app.room, &format!("{start}{}", sentence(20))).await;

    println!(
        "{:<40}{:>9}{:>8}{:>8}{:>8}{:>7}{:>9}",
        "each", "a month", "reads", "writes", "queued", "pings", "dollars"
    );
    let mut month = Month { app, dollars: 0.0 };
    month.add("a post that mentions someone", MENTIONS, 0.0, async || drop(say("@rex ").await)).await;
    let poll = async || drop(text(&agent.tool("list_mentions", json!({"limit": 1})).await["mentions"][0]["id"]));
    month.add("reading that mention", MENTIONS, 0.0, poll).await;
    month
        .add("a post that starts a run, and the run", RUNS, SECONDS_FOR_A_MODEL, async || drop(say("@scout ").await))
        .await;
    month.add("any other post", MESSAGES - MENTIONS - RUNS, 0.0, async || drop(say("").await)).await;
    let browser = Browser::of(app, OWNER_EMAIL).await;
    let draw = async |region| {
        app.anonymous.request(&browser.request(&format!("/c/{}", app.room), region)).await.ok();
    };
    month.add("an open room, drawn again", ROOM_CHANGES * ONLOOKERS, 0.0, async || draw(Some("main")).await).await;
    let (reader, room) = (app.owner.connect("write").await, json!({"channelId": app.room}));
    let mark = async |action, input: &Value| drop(reader.act(action, input.clone()).await.ok());
    month.add("marking it read", MESSAGES * ONLOOKERS, 0.0, async || mark("mark_read", &room).await).await;
    month.add("marking the inbox read", MENTIONS + RUNS, 0.0, async || mark("mark_inbox", &json!({})).await).await;
    // Once a minute, and twice more for each thing that reaches the inbox.
    month
        .add("the sidebar, drawn again", TAB_MINUTES + 2.0 * (MENTIONS + RUNS), 0.0, async || {
            draw(Some("sidebar")).await
        })
        .await;
    month.add("opening a page", TAB_MINUTES / 10.0, 0.0, async || draw(None).await).await;
    // A tab has three sockets, of which two are mostly silent and so beat every 50 s. An agent's client beats every 25 s.
    for (name, minutes, sockets, beats) in
        [("a minute of a tab's doorbells", TAB_MINUTES, 3.0, 2.4), ("a minute of an agent's", AGENT_MINUTES, 1.0, 2.4)]
    {
        let beat = 2.0 * PINGS + INVOCATIONS + READ_UNITS + SECONDS * (SECONDS_OF_WORK + 2.0 * SECONDS_FOR_A_CALL);
        let dollars = minutes * (sockets * SOCKET_MINUTES + beats * beat) / 1e6;
        println!("{name:<40}{minutes:>9.0}{dollars:>40.2}");
        month.dollars += dollars;
    }
    println!("in all, beside the idle stack: ${:.2}", month.dollars);
}
