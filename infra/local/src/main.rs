//! The `trama` command.

mod client;
mod example_server;
mod serve;
mod transfer;
mod upkeep;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const DEFAULT_DATA: &str = "trama-data";

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An open workspace where people and AI agents share rooms, docs and tasks.
#[derive(Parser)]
#[command(name = "trama", version, args_conflicts_with_subcommands = true)]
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
    /// Write a whole workspace to a zip file
    Export(transfer::Export),
    /// Bring a workspace in from such a file, or history from Slack
    Import(transfer::Import),
    /// Copy the data folder, also while its server runs
    Backup(upkeep::Backup),
    /// Sign with a new key from the next start, which signs everyone out
    RotateKey(upkeep::Folder),
    #[command(flatten)]
    Client(client::Command),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Be a small MCP server, on standard input and output
    McpExample,
    /// What a sandbox runs
    #[command(hide = true)]
    SandboxGuest { listen: Option<std::net::SocketAddr> },
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    trama_shared::telemetry::start_logging(
        std::env::var("TRAMA_LOG").is_ok_and(|form| form.trim().eq_ignore_ascii_case("json")),
    );
    let outcome = match cli.command.unwrap_or(Command::Serve(cli.serve)) {
        Command::Serve(options) => serve::run(options),
        Command::Export(options) => transfer::export(options),
        Command::Import(options) => transfer::import(options),
        Command::Backup(options) => upkeep::back_up(options),
        Command::RotateKey(options) => upkeep::rotate_key(&options),
        Command::Client(command) => return client::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "trama", &mut script);
            client::output::write(&script)
        }
        Command::SandboxGuest { listen } => trama_sandbox::serve(listen),
        Command::McpExample => example_server::run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("trama: {error:#}");
            ExitCode::FAILURE
        }
    }
}
