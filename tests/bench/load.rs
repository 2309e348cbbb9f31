//! Closed-loop load, and the table of results.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures::future::join_all;
use trama_tests::{Process, model::Model};

use crate::http::Connection;

pub struct Bench<'a> {
    pub server: &'a Process,
    pub model: &'a Model,
    pub only: String,
    pub duration: Duration,
}

/// One of the concurrent clients.
pub struct Seat {
    pub number: usize,
    pub connection: Connection,
}

pub fn print_header() {
    println!("{:<44}{:>8}{:>9}{:>9}{:>9}{:>15}", "work", "n", "per s", "p50 ms", "p99 ms", "server CPU ms");
}

/// Each token's client repeats `work` for as long as `go_on` says. Gives the latencies, shortest first.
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
    let mut latencies = join_all(tokens.iter().cloned().enumerate().map(client)).await.concat();
    latencies.sort();
    latencies
}

impl Bench<'_> {
    /// `work` may give a latency of its own, where only a part of it counts.
    pub async fn row(&self, name: &str, tokens: &[String], work: impl AsyncFn(&mut Seat, u64) -> Option<Duration>) {
        let name = format!("{name}, c={}", tokens.len());
        if !name.contains(&self.only) {
            return;
        }
        let (cpu_before, began) = (self.cpu_seconds(), Instant::now());
        let go_on = |_| {
            self.model.forget_prompts();
            began.elapsed() < self.duration
        };
        let latencies = drive(&self.server.url, tokens, go_on, work).await;
        let (n, seconds) = (latencies.len(), began.elapsed().as_secs_f64());
        let millis = |percent: usize| latencies[n * percent / 100].as_secs_f64() * 1e3;
        let cpu = (self.cpu_seconds() - cpu_before) * 1e3 / n as f64;
        println!("{name:<44}{n:>8}{:>9.0}{:>9.3}{:>9.2}{cpu:>15.3}", n as f64 / seconds, millis(50), millis(99));
    }

    /// Not a number where there is no `/proc`.
    fn cpu_seconds(&self) -> f64 {
        let Ok(stat) = std::fs::read_to_string(format!("/proc/{}/stat", self.server.id())) else { return f64::NAN };
        let user_and_system = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
    }
}
