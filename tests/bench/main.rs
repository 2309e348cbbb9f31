//! Times the release build of `trama serve` over HTTP, with its default durability.
//!
//! `cargo bench --bench targets -- [--seconds N] [--prefill MESSAGES] [WORD]` runs the rows whose names hold WORD.

mod coding;
mod cost;
mod everything;
mod http;
mod load;
mod rows;
mod workspace;

use std::time::{Duration, Instant};

use clap::Parser;
use futures::future::join_all;
use tempfile::TempDir;
use trama_tests::{GitHub, OWNER_EMAIL, PASSWORD, Process, model::Model};

/// As in the server, for the rows that have one in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BINARY: &str = env!("CARGO_BIN_EXE_trama");

#[derive(Parser)]
struct Options {
    /// Run only the rows whose names hold this
    #[arg(default_value = "")]
    only: String,
    /// How long each row is timed for
    #[arg(long, default_value_t = 5.0)]
    seconds: f64,
    /// Compare with a workspace of this many messages, and runs, tasks, rooms and docs in proportion
    #[arg(long)]
    prefill: Option<u64>,
    /// Time every operation, page and command instead, in a small workspace and in one of `--prefill` messages
    #[arg(long, requires = "prefill")]
    everything: bool,
    /// Work out a month's cost on AWS instead
    #[arg(long)]
    cost: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

struct Deployment {
    server: Process,
    model: Model,
    team: rows::Team,
    _data: TempDir,
}

impl Deployment {
    async fn with(messages: u64, github: &GitHub) -> Self {
        // Under the target folder, because the system's temporary folder may be in memory, where a sync costs nothing.
        let (data, model) = (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), Model::start().await);
        let mut variables = vec![
            ("TRAMA_OWNER_EMAIL", OWNER_EMAIL.into()),
            ("TRAMA_OWNER_PASSWORD", PASSWORD.into()),
            ("TRAMA_RATE_LIMIT", "off".into()),
            ("TRAMA_MONTHLY_CREDITS", "1000000".into()),
            ("GITHUB_API_URL", github.url.clone()),
        ];
        variables.extend(model.variables());
        let start = async || Process::start(BINARY, data.path(), &variables).await.unwrap();

        let server = start().await;
        let team = rows::Team::gather(server.client().log_in(OWNER_EMAIL).await).await;
        team.prefill(&server, &model, messages).await;
        server.stop().await;

        let mut starts = Vec::new();
        for _ in 0..9 {
            let began = Instant::now();
            let server = start().await;
            http::Connection::open(&server.url, "").await.get("/health").await;
            starts.push(began.elapsed());
            server.stop().await;
        }
        starts.sort();

        // A fresh process, so that its memory holds no password hashing.
        let server = start().await;
        println!(
            "start to healthy: {:.1} ms (median of 9); idle memory: {}",
            starts[4].as_secs_f64() * 1e3,
            memory(&server, "VmRSS")
        );
        Self { server, model, team, _data: data }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    match Options::parse() {
        Options { cost: true, .. } => cost::run().await,
        Options { everything: true, prefill: Some(messages), only, .. } => everything::run(&only, messages).await,
        options => targets(options).await,
    }
}

async fn targets(options: Options) {
    let (github, mut all) = (GitHub::start(coding::REPOSITORY).await, Vec::new());
    for messages in [0].into_iter().chain(options.prefill) {
        all.push(Deployment::with(messages, &github).await);
    }
    let track = &load::Track::new(options.only, Duration::from_secs_f64(options.seconds), all.len());
    load::print_header();
    let run = async |(lane, Deployment { server, model, team, .. }): (usize, &Deployment)| {
        let bench = load::Bench { server, model, track, lane };
        rows::run(&bench, team).await;
        println!(
            "peak memory: {}, of which {} is the program's own pages",
            memory(server, "VmHWM"),
            memory(server, "RssFile")
        );
        coding::run(&bench, team).await;
        if options.prefill.is_none() {
            rows::beside_idle_clients(&bench, team).await;
        }
    };
    join_all(all.iter().enumerate().map(run)).await;
    for Deployment { server, .. } in all {
        let (status, log) = server.stop().await;
        assert!(status.success() && log.is_empty(), "{log}");
    }
}

fn memory(server: &Process, measure: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap_or_default();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix(measure)?.split_whitespace().nth(1)?.parse::<f64>().ok());
    kibibytes.map_or("not measured on this system".into(), |kibibytes| format!("{:.0} MiB", kibibytes / 1024.0))
}
