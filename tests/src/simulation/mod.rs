//! Several instances on one store, under every fault at once. A seed fixes the chances and the draws; ids and the
//! model's socket are not its to fix, so a seed that has failed may need repeating.

mod checks;
mod node;

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinSet;
use trama::{DataFolder, LocalDoorbell};
use trama_shared::{
    Context, Ctx, Result,
    job::{self, LEASE},
    operation::Call,
    principal::Proof,
};

use crate::{
    App, PATIENCE, Setup,
    clock::TestClock,
    instance::{context, settings},
    model::Answer,
};
use node::{Node, World};

const INSTANCES: usize = 3;
const POSTS: usize = 4;
const AT_ONCE: usize = 6;
/// An answer of the model then costs 3 credits, and the least that can be reserved for one is 256.
const PRICES: &str = r#"[{"model": "openai/scripted", "price": {"input": 0, "output": 10000}}]"#;
const CREDITS_FOR_A_CALL: f64 = 3.0;

/// How often each fault has struck, and each ending has been seen.
pub type Tally = BTreeMap<&'static str, u64>;

/// One that is planted, in the items whose key begins so, to show that the checks can fail.
#[derive(Clone, Copy, Debug)]
pub enum Bug {
    Forgets(&'static str),
    Overwrites(&'static str),
}

/// A workspace as each seed finds it, and what all seeds share.
pub struct Simulation {
    app: App,
    start: TempDir,
    owner: String,
    ana: String,
}

impl Simulation {
    pub async fn prepare() -> Self {
        let app = App::with(&[Setup::ON_SQLITE, Setup::UNMETERED, ("TRAMA_MODELS", PRICES)]).await;
        let (owner, ana) =
            (app.owner.connect("admin").await, app.owner.invite("ana", "member").await.connect("write").await);
        app.owner.set_policy("create_task", "none").await;
        app.owner.hire("rex", json!({"tools": ["create_task"]})).await;
        app.model.script(|prompt| match prompt.said_by("tool").len() {
            0 => Answer::call(&[("create_task", json!({"title": prompt.question().rsplit(' ').next()}).to_string())]),
            _ => Answer::say(checks::ANSWER),
        });
        app.idle().await;
        app.server.ctx.http_client().await.unwrap();
        let start = TempDir::new().unwrap();
        app.sqlite().copy_to(&start.path().join("trama.db")).unwrap();
        Self { app, start, owner: owner.token.unwrap(), ana: ana.token.unwrap() }
    }

    /// Gives the first broken promise, with its seed.
    pub async fn run(&self, seeds: Range<u64>, bug: Option<Bug>) -> Result<Tally, String> {
        let one =
            async |seed| Trial::new(self, seed, bug).run().await.map_err(|breach| format!("seed {seed}: {breach:#}"));
        let (mut outcomes, mut total) = (stream::iter(seeds).map(one).buffer_unordered(AT_ONCE), Tally::new());
        while let Some(tally) = outcomes.next().await {
            tally?.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count);
            self.app.model.forget_prompts();
        }
        Ok(total)
    }
}

struct Trial<'a> {
    simulation: &'a Simulation,
    world: Arc<World>,
    clock: TestClock,
    instances: Mutex<Vec<(Arc<Node>, Ctx)>>,
    folder: DataFolder,
    _place: TempDir,
}

impl<'a> Trial<'a> {
    fn new(simulation: &'a Simulation, seed: u64, bug: Option<Bug>) -> Self {
        let place = TempDir::new().unwrap();
        std::fs::copy(simulation.start.path().join("trama.db"), place.path().join("trama.db")).unwrap();
        let folder = DataFolder::open(place.path()).unwrap();
        let world = World {
            table: folder.table().unwrap(),
            random: fastrand::Rng::with_seed(seed).into(),
            chance: 0.0.into(),
            in_queue: Mutex::default(),
            tally: Mutex::default(),
            bug,
        };
        Self {
            simulation,
            world: world.into(),
            clock: TestClock::default(),
            instances: Mutex::default(),
            folder,
            _place: place,
        }
    }

    fn draw(&self, below: usize) -> usize {
        self.world.random.lock().usize(..below)
    }

    /// Any one. Those that have crashed are replaced.
    fn instance(&self) -> Ctx {
        let (mut all, app) = (self.instances.lock(), &self.simulation.app);
        all.retain(|(node, _)| !node.has_crashed.load(SeqCst));
        while all.len() < INSTANCES {
            let node = Arc::new(Node { world: self.world.clone(), has_crashed: false.into() });
            // Up to 20 s either way, so that two can be further apart than a lease is long.
            let clock = self.clock.skewed(self.draw(40_000) as i64 - 20_000);
            let (store, doorbell) = (self.folder.store(node.clone()).unwrap(), Arc::new(LocalDoorbell::default()));
            let ctx = context(store, node.clone(), doorbell, settings(app.backing.variables.clone(), &app.url), clock);
            all.push((node, Context { outbound: app.ctx.outbound.clone(), ..ctx }.into()));
        }
        all[self.draw(INSTANCES)].1.clone()
    }

    async fn try_call(&self, token: &str, operation: &str, input: &Value, key: Option<&str>) -> Result<Value> {
        let ctx = self.instance();
        let (proof, input) = (Some(Proof::from_bearer(&ctx, token, None)?), input.as_object().unwrap().clone());
        let call = Call { proof, input, retry_key: key.map(Into::into), ..Call::default() };
        Ok(trama_mcp::operation(operation).unwrap().call(&ctx, call).await?.data().parse().unwrap())
    }

    /// As a client does: with one key, until there is an answer.
    async fn call(&self, token: &str, operation: &str, input: Value, key: Option<&str>) -> anyhow::Result<Value> {
        loop {
            match self.try_call(token, operation, &input, key).await {
                Err(error) if error.is_transient() => tokio::task::yield_now().await,
                outcome => return outcome.map_err(|error| anyhow::anyhow!("{operation}: {error}")),
            }
        }
    }

    async fn as_owner(&self, operation: &str, input: Value) -> anyhow::Result<Value> {
        self.call(&self.simulation.owner, operation, input, None).await
    }

    /// One turn of the queue, which delivers in any order, and of the clock and the sweep.
    async fn turn(&self, workers: &mut JoinSet<()>, is_calm: bool) {
        while workers.try_join_next().is_some() {}
        let mut waiting = std::mem::take(&mut *self.world.in_queue.lock());
        self.world.random.lock().shuffle(&mut waiting);
        let is_idle = waiting.is_empty() && workers.is_empty();
        for message in waiting {
            if self.world.strikes("late messages", 10.0) {
                self.world.in_queue.lock().push(message);
            } else {
                let (ctx, worker) = (self.instance(), self.simulation.app.server.worker.clone());
                workers.spawn(async move { drop(worker.take(&ctx, message, None).await) });
            }
        }
        // A jump while workers are busy makes them stale. They may also be waiting for what a dead one holds.
        if is_idle || self.world.strikes("leases that ran out", 2.0) || (is_calm && self.draw(100) == 0) {
            self.clock.advance(LEASE * 2);
            job::sweep(&self.instance()).await.ok();
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }

    async fn run(self) -> anyhow::Result<Tally> {
        let (room, budget) = (&self.simulation.app.room, [262, 270, 600, 100_000][self.draw(4)]);
        self.as_owner("set_workspace_budget", json!({"monthlyCredits": budget})).await?;
        *self.world.chance.lock() = [0.003, 0.01, 0.03][self.draw(3)];

        let post = async |n: usize| {
            let message = json!({"channelId": room, "body": format!("@rex @ana job{n}")});
            self.call(&self.simulation.owner, "post_message", message, Some(&n.to_string())).await
        };
        let mut workers = JoinSet::new();
        let posts = tokio::select! {
            posts = futures::future::try_join_all((0..POSTS).map(post)) => posts?,
            () = async { loop { self.turn(&mut workers, false).await } } => unreachable!(),
        };
        for _ in 0..self.draw(40) {
            self.turn(&mut workers, false).await;
        }

        *self.world.chance.lock() = 0.0;
        let give_up = Instant::now() + PATIENCE;
        while !(workers.is_empty() && checks::is_at_rest(&self).await?) {
            anyhow::ensure!(Instant::now() < give_up, "the jobs never came to an end");
            self.turn(&mut workers, true).await;
        }
        checks::all(&self, &posts, f64::from(budget)).await?;
        Ok(self.world.tally.lock().clone())
    }
}
