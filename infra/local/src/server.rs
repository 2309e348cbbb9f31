//! The process: the HTTP server, the worker and the timers, until it is told to stop.

use std::{future::IntoFuture, sync::Arc, time::Duration};

use axum::serve::ListenerExt;
use tokio::{
    net::TcpListener,
    sync::mpsc,
    time::{Instant, interval_at, timeout},
};
use tokio_util::sync::CancellationToken;
use trama_shared::{
    Ctx, http,
    job::{Ticket, Worker},
};

use crate::{LocalDoorbell, SqliteTable, queue, sockets};

const SWEEP_EVERY: Duration = Duration::from_secs(60);
const TIDY_EVERY: Duration = Duration::from_secs(3600);
/// How long requests under way may take once the server is stopping. Runs resume at the next start.
const GRACE: Duration = Duration::from_secs(5);

/// The context's store, doorbell and queue must be made of the other fields.
pub struct Server {
    pub ctx: Ctx,
    pub table: Arc<SqliteTable>,
    pub doorbell: LocalDoorbell,
    pub worker: Arc<Worker>,
    pub tickets: mpsc::UnboundedReceiver<Ticket>,
}

impl Server {
    pub async fn run(self, listener: TcpListener, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let Self { ctx, table, doorbell, worker, tickets } = self;
        let router = http::finish(
            trama_mcp::whole_router(&ctx).merge(trama_web::router(&ctx)).merge(sockets::routes(&ctx)),
            &ctx,
        );
        let router = trama_web::with_apps(router, &ctx);
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let stopping = CancellationToken::new();
        let serving = axum::serve(listener, router.into_make_service())
            .with_graceful_shutdown(stopping.clone().cancelled_owned());
        let mut serving = tokio::spawn(serving.into_future());
        let until_stopped = async {
            stop.await;
            stopping.cancel();
            doorbell.close();
            timeout(GRACE, &mut serving).await.is_ok()
        };
        let outcome = tokio::select! {
            _ = until_stopped => Ok(()),
            failure = table.failure() => Err(failure),
            () = queue::work(&ctx, worker, tickets) => Ok(()),
            () = every(SWEEP_EVERY, || async { Ok(trama_worker::sweep(&ctx).await?) }) => Ok(()),
            () = every(TIDY_EVERY, || table.tidy(ctx.now())) => Ok(()),
        };
        serving.abort();
        outcome.and(ctx.store.settle().await.map_err(Into::into))
    }
}

async fn every<F: Future<Output = anyhow::Result<()>>>(period: Duration, chore: impl Fn() -> F) {
    let mut ticks = interval_at(Instant::now() + period, period);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if let Err(error) = chore().await {
            tracing::warn!(error = format!("{error:#}"), "upkeep failed, and will be tried again");
        }
    }
}
