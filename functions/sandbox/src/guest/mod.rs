//! Does one task at a time, in a thread, between a pipe of input and a queue of output.

mod archive;
mod command;
mod confinement;
mod doors;
mod tree;

use std::{
    io::{self, BufWriter, PipeReader, PipeWriter, Write},
    net::SocketAddr,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use parking_lot::Mutex;

use crate::{CHUNK, Ending, HOME, ROOT, Reply, Request, Task, decode, encode};
use tree::Tree;

const PIECE: usize = 64 * 1024;
/// A MicroVM that gets no requests counts as idle, so a long command is asked about again and again.
const LONGEST_DRAIN: Duration = Duration::from_secs(2);

/// Over HTTP at this address, or else on the socket that is its standard input.
pub fn serve(address: Option<SocketAddr>) -> anyhow::Result<()> {
    ensure!(std::env::var("HOME").as_deref() == Ok(HOME), "this is for Trama to start, in a sandbox");
    confinement::apply()?;
    let guest = Guest::default();
    match address {
        Some(address) => doors::http(guest, address),
        None => doors::socket(guest),
    }
}

#[derive(Default)]
struct Guest {
    marked: Arc<Mutex<Tree>>,
    running: Option<Running>,
}

struct Running {
    input: Option<PipeWriter>,
    output: Receiver<Vec<u8>>,
    work: JoinHandle<anyhow::Result<Ending>>,
}

struct Output(SyncSender<Vec<u8>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE)];
        self.0.send(piece.into()).map(|()| piece.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Guest {
    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        let reply = decode(request).and_then(|request| match request {
            Request::Start(task) => self.start(task).map(|()| Reply::default()),
            Request::Feed(bytes) => self.feed(&bytes).map(|()| Reply::default()),
            Request::Drain => self.drain(),
        });
        encode(&reply.unwrap_or_else(|error| Reply { ending: Some(failed(error)), ..Reply::default() }))
    }

    fn start(&mut self, task: Task) -> anyhow::Result<()> {
        ensure!(self.running.is_none(), "a task is under way");
        let ((reader, writer), (sender, output)) = (io::pipe()?, mpsc::sync_channel(CHUNK / PIECE));
        let marked = self.marked.clone();
        let work = thread::Builder::new().spawn(move || perform(task, &mut marked.lock(), reader, Output(sender)))?;
        self.running = Some(Running { input: Some(writer), output, work });
        Ok(())
    }

    fn feed(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        let input = &mut self.running.as_mut().context("no task is under way")?.input;
        // A task that has stopped reading says why when it is drained.
        input.take_if(|input| input.write_all(bytes).is_err());
        Ok(())
    }

    fn drain(&mut self) -> anyhow::Result<Reply> {
        let mut running = self.running.take().context("no task is under way")?;
        let (until, mut output) = (Instant::now() + LONGEST_DRAIN, Vec::new());
        running.input = None;
        while output.len() + PIECE <= CHUNK {
            match running.output.recv_timeout(until.saturating_duration_since(Instant::now())) {
                Ok(piece) => output.extend(piece),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => {
                    let ending = running.work.join().ok().context("the task panicked")?.unwrap_or_else(failed);
                    return Ok(Reply { output: output.into(), ending: Some(ending) });
                }
            }
        }
        self.running = Some(running);
        Ok(Reply { output: output.into(), ending: None })
    }
}

fn failed(error: anyhow::Error) -> Ending {
    Ending::Failed(format!("{error:#}"))
}

fn perform(task: Task, marked: &mut Tree, input: PipeReader, output: Output) -> anyhow::Result<Ending> {
    let root = cap_std::fs::Dir::open_ambient_dir(ROOT, cap_std::ambient_authority())?;
    match task {
        Task::Command(command) => {
            marked.let_the_clock_move_on();
            return command::run(command, input, output);
        }
        Task::Unpack => {
            marked.let_the_clock_move_on();
            archive::unpack(&root, input)?;
        }
        Task::Mark => *marked = Tree::scan()?,
        Task::Pack { scope, max_bytes } => {
            let now = Tree::scan()?;
            ensure!(now.bytes() <= max_bytes, "the files take more than the limit of {} MB", max_bytes >> 20);
            let (difference, sources) = (now.since(marked, scope), now.sources_changed_since(marked));
            archive::pack(&difference, BufWriter::with_capacity(PIECE, output))?;
            *marked = now;
            return Ok(Ending::Done(sources));
        }
        Task::Uninstall => Tree::scan()?.installed().try_for_each(|folder| archive::remove(&root, folder))?,
    }
    Ok(Ending::Done(Vec::new()))
}
