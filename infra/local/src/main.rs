//! The `trama` command.

mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::{fmt, prelude::*};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An open workspace where people and AI agents share rooms and tasks.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run the whole product in this process (the default)
    Serve(serve::Options),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let Command::Serve(options) = cli.command.unwrap_or(Command::Serve(cli.serve));
    tracing_subscriber::registry()
        .with(fmt::layer().with_writer(std::io::stderr).with_target(false))
        .with(trama_shared::log_filter())
        .init();
    match serve::run(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("trama: {error:#}");
            ExitCode::FAILURE
        }
    }
}
