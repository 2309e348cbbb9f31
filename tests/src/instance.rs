//! One server, on a runtime of its own, so that a crash can take all of its tasks at once.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use trama::{LocalDoorbell, LocalQueue, Server};
use trama_shared::{
    Context, Ctx,
    doorbell::{Doorbell, Listener, Topic},
    ids::WorkspaceId,
    job::{self, Message, Queue, Ticket, Worker},
    search::FileNotes,
    secrets::Signer,
    settings::{Settings, Variables},
    store::Store,
    time::Clock,
};

use crate::{app::Backing, faults::Faults, traps::Traps};

pub(crate) fn settings(variables: HashMap<&'static str, String>, url: &str) -> Settings {
    let variables = Variables::new(move |name| variables.get(name).cloned());
    let mut settings = Settings::read(&variables, Some(url.into())).unwrap();
    settings.tools.mcp_servers = trama::mcp_servers(&variables).unwrap();
    if let Some(machine) = settings.sandbox.machine() {
        machine.guest = variables.require(crate::GUEST_VARIABLE).unwrap().into();
    }
    Settings { server_timing: variables.get(crate::Setup::UNMETERED.0).is_none(), ..settings }
}

pub(crate) fn context(
    store: Store,
    queue: Arc<dyn Queue>,
    doorbell: Arc<dyn Doorbell>,
    settings: Settings,
    clock: Clock,
) -> Context {
    let (signer, outbound, leases) =
        (Signer::new(&"a secret that only tests use".into()), Default::default(), Default::default());
    Context { store, queue, doorbell, signer, settings, outbound, leases, clock }
}

/// What the queue does with a message.
#[derive(Clone, Copy, Default)]
pub enum Delivery {
    #[default]
    Once,
    Twice,
    Never,
}

struct TestQueue {
    queue: LocalQueue,
    delivery: Mutex<Delivery>,
    sent: Mutex<Vec<Message>>,
    worker: Arc<Worker>,
    /// Nudges come by chance, so a test gets them only if it asks.
    passes_nudges: AtomicBool,
}

#[async_trait]
impl Queue for TestQueue {
    async fn send(&self, ticket: Ticket) -> anyhow::Result<()> {
        if self.worker.is_nudge(ticket.message) && !self.passes_nudges.load(Ordering::SeqCst) {
            return Ok(());
        }
        self.sent.lock().push(ticket.message);
        let copies = match *self.delivery.lock() {
            Delivery::Once => 1,
            Delivery::Twice => 2,
            Delivery::Never => 0,
        };
        for _ in 0..copies {
            // Waiting out real back-offs would only slow the tests.
            self.queue.send(Ticket { delay: ticket.delay / 1000, ..ticket }).await?;
        }
        Ok(())
    }
}

/// Notes the rings that would reach a WebSocket.
struct TestDoorbell(LocalDoorbell, Mutex<Vec<Topic>>);

#[async_trait]
impl Doorbell for TestDoorbell {
    async fn ring(&self, topic: &Topic) {
        self.1.lock().extend(topic.is_for_sockets().then_some(*topic));
        self.0.ring(topic).await;
    }

    fn listen(&self, topic: Topic) -> Box<dyn Listener> {
        self.0.listen(topic)
    }
}

pub struct Instance {
    pub url: String,
    pub ctx: Ctx,
    /// These act only on DynamoDB.
    pub faults: Faults,
    pub traps: Arc<Traps>,
    pub worker: Arc<Worker>,
    queue: Arc<TestQueue>,
    bell: Arc<TestDoorbell>,
    runtime: Mutex<Option<Runtime>>,
}

impl Instance {
    pub(crate) fn start(backing: &Backing, overrides: &[(&'static str, &str)], clock: Clock) -> Self {
        let (mut variables, doorbell) = (backing.variables.clone(), &backing.doorbell);
        variables.extend(overrides.iter().map(|(name, value)| (*name, value.to_string())));
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (url, faults, (queue, tickets)) =
            (format!("http://{}", listener.local_addr().unwrap()), Faults::default(), LocalQueue::new());
        let worker = Arc::new(trama_worker::worker(backing.outbox.clone()));
        let queue = Arc::new(TestQueue {
            queue,
            delivery: Default::default(),
            sent: Default::default(),
            worker: worker.clone(),
            passes_nudges: false.into(),
        });
        let (traps, bell) =
            (Traps::around(backing.table(&faults)), Arc::new(TestDoorbell(doorbell.clone(), Mutex::default())));
        let store = backing.folder.store(traps.clone()).unwrap();
        let ctx = Arc::new(context(store, queue.clone(), bell.clone(), settings(variables, &url), clock));
        let server = Server {
            ctx: ctx.clone(),
            table: backing.sqlite.clone(),
            doorbell: doorbell.clone(),
            worker: worker.clone(),
            tickets,
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        runtime.spawn(async {
            server.run(tokio::net::TcpListener::from_std(listener).unwrap(), std::future::pending()).await
        });
        Self { url, ctx, faults, traps, worker, queue, bell, runtime: Mutex::new(Some(runtime)) }
    }

    pub fn deliver(&self, delivery: Delivery) {
        *self.queue.delivery.lock() = delivery;
    }

    pub fn pass_nudges(&self, passes: bool) {
        self.queue.passes_nudges.store(passes, Ordering::SeqCst);
    }

    /// Does the chore that moves a workspace's notes into its search index.
    pub async fn file_notes(&self, workspace: WorkspaceId) {
        let message = Message { workspace, job: job::only_one::<FileNotes>() };
        self.worker.take(&self.ctx, message, None).await.unwrap();
    }

    /// The jobs that messages have been sent for, delivered or not.
    pub fn queued(&self) -> Vec<Message> {
        self.queue.sent.lock().clone()
    }

    pub fn rings(&self) -> Vec<Topic> {
        self.bell.1.lock().clone()
    }

    pub async fn sweep(&self) -> usize {
        job::sweep(&self.ctx).await.unwrap()
    }

    /// Stops every task where it stands.
    pub fn crash(&self) {
        let runtime = self.runtime.lock().take();
        // A runtime cannot be dropped from inside another.
        std::thread::spawn(move || drop(runtime)).join().unwrap();
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.crash();
    }
}
