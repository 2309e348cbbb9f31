//! Times every operation through each of its doors, each page and the command line, in a small and a large workspace.
//!
//! Each write is undone before the next, so the servers are in this process, where their tables can be reached.

use std::{
    collections::BTreeMap,
    process::Stdio,
    time::{Duration, Instant},
};

use tokio::process::Command;
use trama_shared::operation::{Effect, Form};
use trama_tests::{
    Checkpoint, Delivery, Request, Setup,
    scene::{Attempt, Door, Scene},
};

use crate::{BINARY, http::Connection, rows};

const GROWTH_GOAL: f64 = 1.2;
const TIME_FOR_A_ROW: Duration = Duration::from_millis(150);
const FEWEST_SAMPLES: usize = 11;
/// Their jobs would erase blobs, which no checkpoint brings back.
const ERASERS: [&str; 3] = ["delete_workspace", "delete_channel", "delete_native_artifact"];

const COMMANDS: [&str; 7] =
    ["post general hi", "read", "read general", "mentions", "runs", "runs show $run", "approve"];

enum Work {
    Operation(Attempt),
    Page(Request),
    /// With its token.
    Command(Vec<String>, String),
}

struct Case {
    interface: &'static str,
    name: String,
    work: Work,
}

fn call(attempt: &Attempt) -> Option<Work> {
    let fields = attempt.input.as_object()?.iter().filter(|(name, _)| *name != "requestId");
    let fields = fields.map(|(name, value)| format!("{name}={}", value.as_str().map_or(value.to_string(), Into::into)));
    let words = ["call", attempt.operation.name].map(String::from).into_iter().chain(fields);
    Some(Work::Command(words.collect(), attempt.token.clone()?))
}

async fn cases(scene: &Scene) -> Vec<Case> {
    // The sidebar is the same on every page, and so is timed once.
    let page = |(name, request)| Case { interface: "Page", name, work: Work::Page(request) };
    let sidebar = ("the sidebar".into(), scene.browser.request("/inbox", Some("sidebar")));
    let command = |line: &str| {
        let work =
            Work::Command(scene.fill(line).split(' ').map(Into::into).collect(), scene.person.token.clone().unwrap());
        Case { interface: "CLI", name: line.into(), work }
    };
    let mut cases =
        Vec::from_iter(scene.pages(Some("main")).into_iter().chain([sidebar]).map(page).chain(COMMANDS.map(command)));
    let mut attempts = scene.attempts().await;
    attempts.dedup_by_key(|attempt| (attempt.operation.name, attempt.door));
    for attempt in attempts {
        let (name, is_first) = (attempt.operation.name, cases.last().unwrap().name != attempt.operation.name);
        let has_json =
            attempt.operation.routes.iter().all(|route| !matches!(route.form, Form::Download | Form::Page(_)));
        let command = call(&attempt).filter(|_| is_first && attempt.door != Door::Page && has_json);
        cases.extend(command.map(|work| Case { interface: "CLI", name: name.into(), work }));
        let interface = match attempt.door {
            Door::Rest => "REST",
            Door::Mcp => "MCP",
            Door::Page => "Form",
        };
        cases.push(Case { interface, name: name.into(), work: Work::Operation(attempt) });
    }
    cases
}

async fn furnish(messages: u64) -> (Scene, Vec<Case>) {
    let scene = Scene::set(&[Setup::UNMETERED, ("TRAMA_MONTHLY_CREDITS", "1000000")]).await;
    let (app, tokens) = (&scene.app, vec![scene.person.token.clone().unwrap(); 16]);
    app.server.pass_nudges(true);
    rows::prefill(&app.url, &app.model, &tokens, &app.room, messages).await;
    app.server.pass_nudges(false);
    app.model.answer_with([]);
    let cases = cases(&scene).await;
    app.clock.freeze();
    // These ask other servers once a minute, and keep the answers.
    for path in ["mcp/servers".into(), format!("channels/{}/links", app.room)] {
        app.owner.get(&path).await.ok();
    }
    app.idle().await;
    (scene, cases)
}

struct Lane<'a> {
    scene: &'a Scene,
    cases: &'a [Case],
    checkpoint: Checkpoint<'a>,
    connection: Connection,
}

impl<'a> Lane<'a> {
    async fn open((scene, cases): &'a (Scene, Vec<Case>)) -> Self {
        let (checkpoint, connection) = (Checkpoint::of(&scene.app).await, Connection::open(&scene.app.url, "").await);
        Self { scene, cases, checkpoint, connection }
    }

    async fn time(&mut self, number: usize) -> Duration {
        let (Case { interface, name, work }, app) = (&self.cases[number], &self.scene.app);
        let erases = ERASERS.contains(&name.as_str());
        app.server.deliver(if erases { Delivery::Never } else { Delivery::Once });
        let began = Instant::now();
        let (took, has_worked, said) = match work {
            Work::Operation(attempt) => {
                let (status, body) = self.connection.request(&attempt.request).await;
                (began.elapsed(), attempt.has_worked(status, &body), body)
            }
            Work::Page(request) => {
                let (status, body) = self.connection.request(request).await;
                (began.elapsed(), status == 200, body)
            }
            Work::Command(words, token) => {
                let mut command = Command::new(BINARY);
                command.args(words).env_clear().envs([("TRAMA_URL", &app.url), ("TRAMA_TOKEN", token)]);
                let output = command.stdin(Stdio::null()).output().await.unwrap();
                (began.elapsed(), output.status.success(), output.stderr.into())
            }
        };
        assert!(has_worked, "{name}, by {interface}: {}", String::from_utf8_lossy(&said));
        let only_reads =
            trama_mcp::operation(name).map_or(*interface == "Page", |operation| operation.effect == Effect::Read);
        if !only_reads {
            if !erases {
                app.idle().await;
            }
            self.checkpoint.restore().await;
            app.model.forget_prompts();
        }
        took
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The p50 in each workspace, in milliseconds. They take turns, since the machine's speed drifts.
async fn compare(lanes: &mut [Lane<'_>; 2], number: usize) -> [f64; 2] {
    let (began, mut samples) = (Instant::now(), [Vec::new(), Vec::new()]);
    while samples[0].len() < FEWEST_SAMPLES || began.elapsed() < TIME_FOR_A_ROW {
        for (lane, samples) in lanes.iter_mut().zip(&mut samples) {
            samples.push(lane.time(number).await.as_secs_f64() * 1e3);
        }
    }
    samples.map(median)
}

pub async fn run(only: &str, messages: u64) {
    let (small, large) = (furnish(0).await, furnish(messages).await);
    let (mut lanes, mut results) = ([Lane::open(&small).await, Lane::open(&large).await], BTreeMap::<_, Vec<_>>::new());
    println!("{:<6}{:<36}{:>9}{:>9}{:>7}", "by", "p50, ms", "small", "large", "ratio");
    for (number, Case { interface, name, .. }) in
        small.1.iter().enumerate().filter(|(_, case)| case.name.contains(only))
    {
        let [small, large] = compare(&mut lanes, number).await;
        println!("{interface:<6}{name:<36}{small:>9.3}{large:>9.3}{:>7.2}", large / small);
        results.entry(*interface).or_default().push((large, large / small));
    }
    for (interface, mut rows) in results {
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        let at = |percent: usize| rows[(rows.len() - 1) * percent / 100].0;
        let grown = rows.iter().filter(|(_, ratio)| *ratio > GROWTH_GOAL).count();
        println!(
            "{interface}: {} rows; in the large one, median {:.2}, nine in ten {:.2}, slowest {:.2} ms; {grown} grow too much",
            rows.len(),
            at(50),
            at(90),
            at(100)
        );
    }
}
