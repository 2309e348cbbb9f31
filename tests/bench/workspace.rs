//! The rows for rooms, search, docs and tasks. Pages have the same size in a small workspace as in a large one.

use std::time::Duration;

use serde_json::{Value, json};
use trama_tests::text;

use crate::{
    http::{Connection, parse},
    load::{Bench, Seat, drive},
};

const VOCABULARY: f64 = 50_000.0;
/// Each is in three messages and three tasks, however many there are.
const RARE_WORDS: u64 = 20;
/// Several, since how far back the matches of any one lie is a matter of luck.
const PHRASES: [&str; 7] = ["w1+w1", "w1+w2", "w2+w1", "w1+w3", "w3+w1", "w1+w4", "w4+w1"];

/// Words whose frequencies follow Zipf's law, as a language's do: `w1` is in most sentences.
pub fn sentence(words: usize) -> String {
    Vec::from_iter((0..words).map(|_| format!("w{}", VOCABULARY.powf(fastrand::f64()) as u64))).join(" ")
}

/// The `n`th text of `total`.
fn with_rare_word(n: u64, total: u64, words: usize) -> String {
    let step = total / (3 * RARE_WORDS);
    let is_rare = n.is_multiple_of(step) && n / step < 3 * RARE_WORDS;
    sentence(words) + &if is_rare { format!(" rare{}", n / step % RARE_WORDS) } else { String::new() }
}

async fn act(connection: &mut Connection, action: &str, input: Value) -> Value {
    parse(&connection.post(&format!("/api/v1/actions/{action}"), None, &input).await)
}

/// Stores `messages`, half of them in `busy_room`, with a twentieth as many tasks and a two-hundredth as many rooms
/// and docs; and enough of each for a full page at least.
pub async fn prefill(url: &str, tokens: &[String], busy_room: &str, messages: u64) {
    let (mut connection, mut rooms) = (Connection::open(url, &tokens[0]).await, Vec::new());
    for n in 0..(messages / 200).max(25) {
        rooms.push(text(
            &act(&mut connection, "create_channel", json!({"name": format!("topic {n}")})).await["channelId"],
        ));
    }
    for _ in 0..(messages / 200).max(110) {
        act(&mut connection, "create_doc", json!({"title": sentence(4), "body": sentence(600)})).await;
    }
    let (messages, tasks) = (messages.max(600), (messages / 20).max(600));
    let post = async |seat: &mut Seat, n: u64| {
        let room = if n.is_multiple_of(2) { busy_room } else { &rooms[n as usize / 2 % rooms.len()] };
        act(&mut seat.connection, "post_message", json!({"channelId": room, "body": with_rare_word(n, messages, 16)}))
            .await;
        None
    };
    drive(url, tokens, |n| n < messages, post).await;
    // Counting takes time for each unread message, so the rooms that are counted are left with five each.
    let listed = parse(&connection.get("/api/v1/channels?limit=20").await)["channels"].take();
    for room in listed.as_array().unwrap().iter().map(|room| &room["id"]) {
        act(&mut connection, "mark_read", json!({"channelId": room})).await;
        for _ in 0..5 {
            act(&mut connection, "post_message", json!({"channelId": room, "body": sentence(16)})).await;
        }
    }
    let file = async |seat: &mut Seat, n: u64| {
        let status = ["todo", "in_progress", "done"][n as usize % 3];
        let task =
            json!({"title": with_rare_word(n, tasks, 6), "body": sentence(40), "status": status, "assignee": "me"});
        act(&mut seat.connection, "create_task", task).await;
        None
    };
    drive(url, &tokens[..2], |n| n < tasks, file).await;
    // How many notes wait to be filed is a matter of chance at any size. A long doc has them all filed.
    act(&mut connection, "create_doc", json!({"title": "Last", "body": sentence(3000)})).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
}

pub async fn run(bench: &Bench<'_>, token: &[String], room: &str) {
    let reads = [
        ("search, a common word", "search?q=w1", "messages", 20),
        ("search, a rare word", "search?q=rare#", "messages", 3),
        ("search, a new word that nothing has", "search?q=absent^", "messages", 0),
        ("search, three common words", "search?q=w1+w2+w3", "messages", 20),
        ("search, a phrase", "search?q=%22~%22&limit=3", "messages", 3),
        ("search, with in: and from:", "search?q=w2+in:%22room+0%22+from:me&limit=3", "messages", 3),
        ("search docs", "docs?q=w1+w5&limit=10", "docs", 10),
        ("search tasks, a rare word", "tasks?q=rare#", "tasks", 3),
        ("list 50 tasks", "tasks?limit=50", "tasks", 50),
        ("list 50 tasks, two filters", "tasks?limit=50&assignee=me&status=done", "tasks", 50),
        ("list 20 rooms", "channels?limit=20", "channels", 20),
        ("list 20 docs", "docs?limit=20", "docs", 20),
        ("unread counts of 20 rooms", "me/unread?limit=20", "channels", 20),
    ];
    for (name, path, field, count) in reads {
        let read = async |seat: &mut Seat, n: u64| {
            let path =
                path.replace('#', &(n % RARE_WORDS).to_string()).replace('~', PHRASES[n as usize % PHRASES.len()]);
            let path = path.replace('^', &n.to_string());
            let body = seat.connection.get(&format!("/api/v1/{path}")).await;
            assert!(n > RARE_WORDS || parse(&body)[field].as_array().unwrap().len() == count, "{name}");
            None
        };
        bench.row(name, token, read).await;
    }
    writes(bench, token, room).await;
}

async fn writes(bench: &Bench<'_>, token: &[String], room: &str) {
    let mut connection = Connection::open(&bench.server.url, &token[0]).await;
    let message = act(&mut connection, "post_message", json!({"channelId": room, "body": "first"})).await["id"].take();
    let doc = act(&mut connection, "create_doc", json!({"title": "Notes"})).await["id"].take();
    let task = || format!("T-{}", fastrand::u32(1..=600));
    let rows: [(&str, &dyn Fn() -> Value); 7] = [
        ("post_message", &|| json!({"channelId": room, "parentId": message, "body": sentence(16)})),
        ("edit_message", &|| json!({"messageId": message, "body": sentence(16)})),
        ("add_reaction", &|| json!({"messageId": message, "emoji": "👍"})),
        ("update_task", &|| json!({"taskId": task(), "status": fastrand::choice(["todo", "done"])})),
        ("reorder_task", &|| json!({"taskId": task(), "afterId": task()})),
        ("update_doc", &|| json!({"docId": doc, "body": sentence(300)})),
        ("create_task", &|| json!({"title": sentence(6)})),
    ];
    for (action, input) in rows {
        let write = async |seat: &mut Seat, _| -> Option<Duration> {
            act(&mut seat.connection, action, input()).await;
            None
        };
        bench.row(action, token, write).await;
    }
}
