//! The commands that act on a deployment over HTTP.

mod agent;
mod call;
mod diff;
mod doctor;
mod doorbell;
mod input;
mod login;
mod names;
pub mod output;
mod remote;
mod rooms;
mod runs;

use std::process::ExitCode;

use remote::{Remote, Target};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sign in to a deployment, and keep a token for the other commands
    Login(login::Login),
    /// Revoke and forget that token
    Logout,
    /// Post a message
    Post(rooms::Post),
    /// Show a room's or a thread's newest messages, or list the rooms
    Read(rooms::Read),
    /// Show what was addressed to you
    Mentions(rooms::Mentions),
    /// List runs, or show, cancel or compare them
    Runs(runs::Runs),
    /// List what waits for approval, or decide one of them
    Approve(runs::Approve),
    /// Call any operation, or list them
    Call(call::Call),
    /// Check what only a live deployment can show
    Doctor(doctor::Doctor),
    /// Make a local coding agent a member
    #[command(subcommand)]
    Agent(agent::Command),
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Login(options) => options.run().await,
        Command::Logout => login::log_out().await,
        Command::Post(options) => options.run().await,
        Command::Read(options) => options.run().await,
        Command::Mentions(options) => options.run().await,
        Command::Runs(options) => options.run().await,
        Command::Approve(options) => options.run().await,
        Command::Call(options) => options.run().await,
        Command::Doctor(options) => options.run().await,
        Command::Agent(command) => command.run().await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<diff::Different>() => ExitCode::from(1),
        Err(error) if error.is::<output::Closed>() => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("trama: {}", output::printable(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}
