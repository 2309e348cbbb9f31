//! Closed-loop load, and the table of results.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use futures::future::join_all;
use tokio::sync::{Barrier, Mutex};
use trama_tests::{Process, model::Model};

use crate::http::Connection;

pub struct Bench<'a> {
    pub server: &'a Process,
    pub model: &'a Model,
    pub track: &'a Track,
    /// Which of the track's workspaces this is.
    pub lane: usize,
}

/// A machine's speed drifts by more than the goal for growth allows, so workspaces that are compared take short turns.
const TURNS: u32 = 10;

pub struct Track {
    only: String,
    duration: Duration,
    start: Barrier,
    turn: Mutex<()>,
    /// Of the row under way, by lane.
    results: RefCell<Vec<(String, f64)>>,
}

impl Track {
    pub fn new(only: String, duration: Duration, lanes: usize) -> Self {
        Self {
            only,
            duration,
            start: Barrier::new(lanes),
            turn: Mutex::new(()),
            results: vec![Default::default(); lanes].into(),
        }
    }
}

/// One of the concurrent clients.
pub struct Seat {
    pub number: usize,
    pub connection: Connection,
}

pub fn print_header() {
    println!(
        "{:<48}{:>8}{:>9}{:>9}{:>9}{:>15}  then, in a large workspace, p50 and its ratio",
        "work", "n", "per s", "p50 ms", "p99 ms", "server CPU ms"
    );
}

/// Each token's client repeats `work` for as long as `go_on` says. Gives the latencies.
pub async fn drive(
    url: &str,
    tokens: &[String],
    go_on: impl Fn(u64) -> bool,
    work: impl AsyncFn(&mut Seat, u64) -> Option<Duration>,
) -> Vec<Duration> {
    let (next, work, go_on) = (&Cell::new(0), &work, &go_on);
    let client = |(number, token): (usize, String)| async move {
        let (mut seat, mut latencies) = (Seat { number, connection: Connection::open(url, &token).await }, Vec::new());
        while go_on(next.get()) {
            let (began, turn) = (Instant::now(), next.replace(next.get() + 1));
            latencies.push(work(&mut seat, turn).await.unwrap_or_else(|| began.elapsed()));
        }
        latencies
    };
    join_all(tokens.iter().cloned().enumerate().map(client)).await.concat()
}

impl Bench<'_> {
    pub fn includes(&self, name: &str) -> bool {
        name.contains(&self.track.only)
    }

    /// `work` may give a latency of its own, where only a part of it counts.
    pub async fn row(&self, name: &str, tokens: &[String], work: impl AsyncFn(&mut Seat, u64) -> Option<Duration>) {
        let (name, track) = (format!("{name}, c={}", tokens.len()), self.track);
        if !self.includes(&name) {
            return;
        }
        track.start.wait().await;
        let (cpu_before, mut latencies, mut seconds) = (self.cpu_seconds(), Vec::new(), 0.0);
        for _ in 0..TURNS {
            let (_turn, began, done) = (track.turn.lock().await, Instant::now(), latencies.len() as u64);
            let go_on = |_| {
                self.model.forget_prompts();
                began.elapsed() < track.duration / TURNS
            };
            latencies.extend(drive(&self.server.url, tokens, go_on, async |seat, n| work(seat, done + n).await).await);
            seconds += began.elapsed().as_secs_f64();
        }
        latencies.sort();
        let n = latencies.len();
        let millis = |percent: usize| latencies[n * percent / 100].as_secs_f64() * 1e3;
        let cpu = (self.cpu_seconds() - cpu_before) * 1e3 / n as f64;
        let line =
            format!("{name:<48}{n:>8}{:>9.0}{:>9.3}{:>9.2}{cpu:>15.3}", n as f64 / seconds, millis(50), millis(99));
        track.results.borrow_mut()[self.lane] = (line, millis(50));
        if track.start.wait().await.is_leader() {
            let results = track.results.borrow();
            let growth = results.get(1).map(|(_, large)| format!("{large:>9.3}{:>6.2}", large / results[0].1));
            println!("{}{}", results[0].0, growth.unwrap_or_default());
        }
    }

    /// Not a number where there is no `/proc`.
    fn cpu_seconds(&self) -> f64 {
        let Ok(stat) = std::fs::read_to_string(format!("/proc/{}/stat", self.server.id())) else { return f64::NAN };
        let user_and_system = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
    }
}
