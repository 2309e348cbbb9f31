//! What is timed. Every answer is checked, so a fast wrong one fails the run.

use std::time::{Duration, Instant};

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{sync::Mutex, task::JoinSet};
use trama_tests::{
    Client, Process, hash_stages,
    model::{Answer, Model},
    text,
};

use crate::{
    http::{Connection, parse},
    load::{Bench, Seat, drive},
    workspace,
};

const CLIENTS: usize = 16;
const TEXT: &str = "The nightly build is red again, so please read the log and say which of the steps went wrong.";

/// Sixteen people, each with a personal token and a room.
pub struct Team {
    pub owner: Client,
    tokens: Vec<String>,
    sign_ins: Vec<String>,
    rooms: Vec<String>,
}

impl Team {
    pub async fn gather(owner: Client) -> Self {
        let mut team = Self { owner: owner.clone(), tokens: Vec::new(), sign_ins: Vec::new(), rooms: Vec::new() };
        for number in 0..CLIENTS {
            let person = owner.invite(&format!("person{number}"), "member").await;
            team.tokens.extend(person.connect("write").await.token);
            team.rooms.push(format!(
                "/api/v1/channels/{}/messages",
                person.add_room(&format!("room {number}"), "public").await
            ));
            team.sign_ins.extend(person.token);
        }
        for count in [5, 500] {
            owner.post("workflows", hash_stages(count)).await.ok();
        }
        team
    }

    fn first_room(&self) -> &str {
        self.rooms[0].split('/').nth(4).unwrap()
    }

    pub async fn prefill(&self, server: &Process, model: &Model, messages: u64) {
        prefill(&server.url, model, &self.tokens, self.first_room(), messages).await;
    }
}

pub async fn prefill(url: &str, model: &Model, tokens: &[String], busy_room: &str, messages: u64) {
    workspace::prefill(url, tokens, busy_room, messages).await;
    script_five_steps(model);
    drive(url, tokens, |n| n < (messages / 10).max(200), async |seat, _| five_step_run(seat).await).await;
    model.forget_prompts();
}

pub async fn run(bench: &Bench<'_>, team: &Team) {
    let (everyone, rooms) = (&team.tokens[..], &team.rooms);
    // First, since the other rows make the workspace large.
    pages(bench, team).await;
    workspace::run(bench, &everyone[..1], team.first_room()).await;
    for tokens in [&everyone[..1], everyone] {
        let spread = async |seat: &mut Seat, n| {
            post(seat, &rooms[if tokens.len() == 1 { n as usize % CLIENTS } else { seat.number }]).await
        };
        bench.row("post, 16 rooms", tokens, spread).await;
    }
    bench.row("post, one room", everyone, async |seat, _| post(seat, &rooms[0]).await).await;
    for tokens in [&everyone[..1], everyone] {
        bench.row("read the newest 30", tokens, async |seat, n| read(seat, &rooms[0], n).await).await;
    }
    wake(bench, team).await;
    let me = async |seat: &mut Seat, _| {
        seat.connection.get("/api/v1/auth/me").await;
        None
    };
    bench.row("GET /auth/me", &team.sign_ins, me).await;
    twins(bench, team).await;

    script_five_steps(bench.model);
    for tokens in [&everyone[..1], everyone] {
        bench.row("run: model, tool, model, tool, model", tokens, async |seat, _| five_step_run(seat).await).await;
    }
    for tokens in [&everyone[..1], everyone] {
        bench.row("workflow: five tool stages", tokens, async |seat, _| workflow(seat, 5).await).await;
    }
    bench.row("workflow: 500 tool stages", &everyone[..1], async |seat, _| workflow(seat, 500).await).await;
    let execute = async |seat: &mut Seat, _| {
        let call = json!({"name": "utility.hash", "params": {"operation": "sha256_text", "text": TEXT}});
        assert_eq!(
            parse(&seat.connection.post("/api/v1/tools/execute", None, &call).await)["data"]["inputBytes"],
            TEXT.len()
        );
        None
    };
    bench.row("POST /tools/execute", everyone, execute).await;
    bench.model.script(|_| Answer::say("Done."));
    bench.row("POST /chat", everyone, async |seat, n| chat(seat, n).await).await;
    let first_token = async |seat: &mut Seat, n: u64| {
        Some(seat.connection.first_token(&json!({"sessionId": format!("stream {}", n / 10), "message": TEXT})).await)
    };
    bench.row("POST /chat/stream, to the first token", &everyone[..1], first_token).await;
    for path in ["usage/stats", "usage/recent", "chat/bench%200", "runtime/runs"] {
        let get = async |seat: &mut Seat, _| {
            seat.connection.get(&format!("/api/v1/{path}")).await;
            None
        };
        bench.row(&format!("GET /{path}"), &everyone[..1], get).await;
    }
    bench.model.script(|_| Answer::say("@person0 done."));
    let inbox = Mutex::new(Inbox::open(bench, &everyone[0]).await);
    let mention = async |seat: &mut Seat, _| {
        seat.connection.post(&rooms[1], None, &json!({"body": format!("@scout {TEXT}")})).await;
        inbox.lock().await.next().await;
        None
    };
    bench.row("mention @scout to its answer", &everyone[..1], mention).await;
}

async fn pages(bench: &Bench<'_>, team: &Team) {
    let me = parse(&Connection::open(&bench.server.url, &team.tokens[0]).await.get("/api/v1/me").await);
    let room = format!("c/{}", team.first_room());
    let paths = [
        ("room", &*room),
        ("inbox", "inbox"),
        ("search", "search?q=w1"),
        ("task board", "tasks?as=board"),
        ("docs", "docs"),
    ];
    for (name, path) in paths {
        let path = format!("/w/{}/{path}", text(&me["workspaceId"]));
        let load = async |seat: &mut Seat, _| {
            seat.connection.page(&path).await;
            None
        };
        bench.row(&format!("page: {name}"), &team.sign_ins[..1], load).await;
    }
}

async fn post(seat: &mut Seat, room: &str) -> Option<Duration> {
    seat.connection.post(room, None, &json!({"body": workspace::sentence(16)})).await;
    None
}

/// Each operation through REST and then through MCP, with the same input.
async fn twins(bench: &Bench<'_>, team: &Team) {
    let (token, room, path) = (&team.tokens[..1], team.first_room(), &team.rooms[0]);
    let twins = [
        ("post_message", json!({"channelId": room, "body": TEXT}), path.as_str()),
        ("read_channel", json!({"channelId": room}), path),
        ("search_messages", json!({"q": "w1"}), "/api/v1/search?q=w1"),
        ("whoami", json!({}), "/api/v1/me"),
    ];
    for (tool, arguments, path) in twins {
        let (posted, params) =
            (arguments.get("body").map(|body| json!({"body": body})), json!({"name": tool, "arguments": arguments}));
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let by_rest = async |seat: &mut Seat, _| {
            match &posted {
                Some(body) => seat.connection.post(path, None, body).await,
                None => seat.connection.get(path).await,
            };
            None
        };
        let by_mcp = async |seat: &mut Seat, _| {
            assert!(seat.connection.post("/api/mcp", None, &call).await.ends_with(br#""isError":false}}"#));
            None
        };
        bench.row(&format!("twins: {tool}, REST"), token, by_rest).await;
        bench.row(&format!("twins: {tool}, MCP"), token, by_mcp).await;
    }
}

async fn read(seat: &mut Seat, room: &str, n: u64) -> Option<Duration> {
    let window = seat.connection.get(room).await;
    // Parsing each one would time the generator.
    assert!(
        window.len() > 30 * TEXT.len()
            && (!n.is_multiple_of(100) || parse(&window)["messages"].as_array().unwrap().len() == 30)
    );
    None
}

struct Inbox {
    connection: Connection,
    since: String,
}

impl Inbox {
    async fn open(bench: &Bench<'_>, token: &str) -> Self {
        Self { connection: Connection::open(&bench.server.url, token).await, since: "2000-01-01T00:00:00Z".into() }
    }

    async fn next(&mut self) -> Instant {
        let body = self.connection.get(&format!("/api/v1/me/mentions?wait_ms=25000&since={}", self.since)).await;
        let (returned, found) = (Instant::now(), parse(&body));
        assert_eq!(found["mentions"].as_array().unwrap().len(), 1);
        self.since = text(&found["mentions"][0]["created_at"]);
        returned
    }
}

/// From sending a post until another member's parked long-poll has returned it.
async fn wake(bench: &Bench<'_>, team: &Team) {
    let inbox = Mutex::new(Inbox::open(bench, &team.tokens[1]).await);
    let post_and_wait = async |seat: &mut Seat, _| {
        let post = async {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(20..30))).await;
            let sent = Instant::now();
            seat.connection.post(&team.rooms[1], None, &json!({"body": format!("@person1 {TEXT}")})).await;
            sent
        };
        let (returned, sent) = tokio::join!(async { inbox.lock().await.next().await }, post);
        Some(returned - sent)
    };
    bench.row("post to a long-poll's return", &team.tokens[..1], post_and_wait).await;
}

fn script_five_steps(model: &Model) {
    model.script(|prompt| match prompt.said_by("tool").len() {
        2 => Answer::say("Done."),
        _ => Answer::call(&[("utility_hash", json!({"operation": "sha256_text", "text": "step"}).to_string())]),
    });
}

async fn five_step_run(seat: &mut Seat) -> Option<Duration> {
    let request = json!({"react": {"messages": [{"role": "user", "content": TEXT}], "agentSpec": {"toolRefs": ["utility.hash"]}}});
    let key = fastrand::u128(..).to_string();
    let command =
        parse(&seat.connection.post("/api/v1/runtime/sessions/bench/commands/start-run", Some(key), &request).await);
    let run = seat
        .connection
        .get(&format!("/api/v1/runtime/runs/{}?wait_ms=25000", text(&command["data"]["targetRunId"])))
        .await;
    assert_eq!(parse(&run)["data"]["output"]["content"], "Done.");
    None
}

async fn workflow(seat: &mut Seat, stages: usize) -> Option<Duration> {
    let execution =
        seat.connection.post(&format!("/api/v1/workflows/hash{stages}/execute"), None, &json!({"context": {}})).await;
    assert_eq!(parse(&execution)["data"]["stageResults"][stages - 1]["success"], true);
    None
}

/// Each client's session lasts about ten turns.
async fn chat(seat: &mut Seat, n: u64) -> Option<Duration> {
    let question: Value = json!({"sessionId": format!("bench {}", n / (10 * CLIENTS as u64)), "message": TEXT});
    assert_eq!(parse(&seat.connection.post("/api/v1/chat", None, &question).await)["data"]["content"], "Done.");
    None
}

/// Posting beside 5,000 long-polls and 5,000 doorbells that wait for nothing. It needs 11,000 open files.
pub async fn beside_idle_clients(bench: &Bench<'_>, team: &Team) {
    const IDLE: usize = 5000;
    const NAME: &str = "post, with 10,000 idle clients";
    if !bench.includes(NAME) {
        return;
    }
    let (url, token) = (&bench.server.url, &team.tokens[2]);
    let wake = parse(&Connection::open(url, token).await.get("/api/v1/me/wake").await);
    let door = format!("{}/websocket?vsn=1.0.0&apikey={}", text(&wake["url"]), text(&wake["key"]));
    let join =
        json!({"topic": format!("realtime:{}", text(&wake["topic"])), "event": "phx_join", "payload": {}, "ref": "1"});
    let (mut polls, mut sockets) = (JoinSet::new(), Vec::new());
    for _ in 0..IDLE {
        let mut inbox = Inbox::open(bench, token).await;
        polls.spawn(async move { inbox.next().await });
        let (mut socket, _) = tokio_tungstenite::connect_async(&door).await.unwrap();
        socket.send(join.to_string().into()).await.unwrap();
        socket.next().await.unwrap().unwrap();
        sockets.push(socket);
    }
    bench.row(NAME, &team.tokens, async |seat, _| post(seat, &team.rooms[seat.number]).await).await;
    println!("memory with them: {}", crate::memory(bench.server, "VmRSS"));
    let began = Instant::now();
    Connection::open(url, &team.tokens[0]).await.post(&team.rooms[0], None, &json!({"body": "@person2 wake up"})).await;
    polls.join_all().await;
    for socket in &mut sockets {
        socket.next().await.unwrap().unwrap();
    }
    println!("one mention wakes them all in {} ms", began.elapsed().as_millis());
}
