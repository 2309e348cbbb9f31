//! Running one command under watch. Memory is measured, since an unprivileged server can make no cgroup, and a limit
//! on address space would stop Node.js and Java from starting.

use std::{
    collections::HashMap,
    io::{self, PipeReader, Read, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{self, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use procfs::{ProcError, process::Process};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, setpriority_pgrp, wait};

use crate::{Command, Ending, HOME, Limit, Limits, MAX_FILES, MAX_PROCESSES, PROJECT, ROOT};

const LOOK_EVERY: Duration = Duration::from_millis(20);
const MAX_ERROR_BYTES: u64 = 2000;
/// So that the watch, and the server, get the processor first.
const NICENESS: i32 = 15;

pub fn run(command: Command, input: PipeReader, mut output: impl Write + Send) -> anyhow::Result<Ending> {
    let Command { script, args, env, limits } = command;
    for folder in [PROJECT, HOME].into_iter().filter(|folder| !Path::new(folder).is_dir()) {
        std::fs::remove_file(folder).ok();
        std::fs::create_dir_all(folder)?;
    }
    // A room's own `PATH` comes before the sandbox's.
    let own_path = env.iter().filter(|(name, _)| name == "PATH").map(|(_, value)| value.clone());
    let path = Vec::from_iter(own_path.chain(std::env::var("PATH"))).join(":");
    let ((stdout, stdout_end), (mut stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
    let shell = process::Command::new("/bin/sh")
        .args(["-c", &script, "sh"])
        .args(args)
        .envs(env)
        .env("PATH", path)
        .current_dir(PROJECT)
        .process_group(0)
        .stdin(Stdio::from(input))
        .stdout(stdout_end)
        .stderr(stderr_end)
        .spawn()
        .map(|child| Pid::from_child(&child))?;
    setpriority_pgrp(Some(shell), NICENESS).ok();
    let (news, outcomes) = mpsc::channel();
    thread::scope(|scope| {
        let copier = scope.spawn(|| {
            let mut stdout = stdout.take(limits.output_bytes + 1);
            let is_over = io::copy(&mut stdout, &mut output).is_err() || stdout.limit() == 0;
            is_over.then(|| news.send(Err(Limit::Output)));
            is_over
        });
        let errors = scope.spawn(move || {
            let mut start = Vec::new();
            stderr.by_ref().take(MAX_ERROR_BYTES).read_to_end(&mut start).ok();
            io::copy(&mut stderr, &mut io::sink()).ok();
            String::from_utf8_lossy(&start).into_owned()
        });
        let reaper = scope.spawn(|| reap(shell, |code| news.send(Ok(code)).unwrap_or_default()));
        let outcome = watch(limits, &outcomes);
        while !reaper.is_finished() {
            kill_all();
            thread::sleep(Duration::from_micros(200));
        }
        Ok(match (outcome?, copier.join().unwrap_or(true)) {
            (Err(limit), _) => Ending::Stopped(limit),
            (_, true) => Ending::Stopped(Limit::Output),
            (Ok(code), _) => Ending::Exited(code, errors.join().unwrap_or_default()),
        })
    })
}

/// Orphans become the guest's children, so once it has none, nothing of the command is left.
fn reap(shell: Pid, tell: impl Fn(i32)) {
    while let Ok(Some((child, status))) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty())) {
        if child == shell {
            tell(status.exit_status().unwrap_or(128 + status.terminating_signal().unwrap_or_default()));
        }
    }
}

fn watch(limits: Limits, outcomes: &Receiver<Result<i32, Limit>>) -> anyhow::Result<Result<i32, Limit>> {
    let deadline = Instant::now() + Duration::from_millis(limits.millis);
    loop {
        if let Ok(outcome) = outcomes.recv_timeout(LOOK_EVERY) {
            return Ok(outcome);
        }
        let (mut resident, mut threads) = (Vec::new(), 0);
        for status in descendants()?.iter().filter_map(|id| Process::new(*id).and_then(|one| one.status()).ok()) {
            resident.push((
                status.pid,
                1024 * [status.rssanon, status.rssshmem, status.vmswap].into_iter().flatten().sum::<u64>(),
            ));
            threads += status.threads;
        }
        // The quick sum counts what forked processes share once for each of them.
        let is_over = resident.iter().map(|(_, bytes)| bytes).sum::<u64>() > limits.memory_bytes
            && resident.iter().map(|(id, bytes)| share_of_memory(*id).unwrap_or(*bytes)).sum::<u64>()
                > limits.memory_bytes;
        let breaches = [
            (Limit::Time, Instant::now() > deadline),
            (Limit::Memory, is_over),
            (Limit::Processes, threads > MAX_PROCESSES),
            (Limit::Files, [ROOT, "/tmp", "/dev/shm"].into_iter().any(|place| files_in_memory(place) > 2 * MAX_FILES)),
        ];
        if let Some((limit, _)) = breaches.into_iter().find(|(_, is_breached)| *is_breached) {
            return Ok(Err(limit));
        }
    }
}

fn share_of_memory(process: i32) -> Option<u64> {
    let summary = Process::new(process).ok()?.smaps_rollup().ok()?.memory_map_rollup;
    let sizes = &summary.iter().next()?.extension.map;
    ["Pss_Anon", "Pss_Shmem", "SwapPss"].iter().map(|kind| sizes.get(*kind)).sum()
}

/// An empty file takes none of a tmpfs's size, but it takes memory.
fn files_in_memory(place: &str) -> u64 {
    let found = rustix::fs::statfs(place).ok().filter(|system| system.f_type == libc::TMPFS_MAGIC);
    found.map_or(0, |system| system.f_files - system.f_ffree)
}

fn descendants() -> anyhow::Result<Vec<i32>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for process in procfs::process::all_processes()? {
        match process.and_then(|process| process.stat()) {
            Ok(stat) => children.entry(stat.ppid).or_default().push(stat.pid),
            // A watch that has been made blind must not go on.
            Err(ProcError::Io(error, _)) if error.raw_os_error() == Some(libc::EMFILE) => return Err(error.into()),
            Err(_) => {}
        }
    }
    let (mut found, mut next) = (vec![process::id() as i32], 0);
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    Ok(found.split_off(1))
}

fn kill_all() {
    if getpid().is_init() {
        // This is `kill(-1)`: all others in the namespace at once, which no forking outruns.
        kill_process_group(Pid::INIT, Signal::KILL).ok();
    } else {
        for process in descendants().into_iter().flatten().filter_map(Pid::from_raw) {
            kill_process(process, Signal::KILL).ok();
        }
    }
}
