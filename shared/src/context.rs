//! Everything outside the process that Trama's code may touch. Lambda and `trama serve` each build one.

use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::{
    Error, Result,
    doorbell::Doorbell,
    job::Queue,
    limits::Leases,
    secrets::Signer,
    settings::Settings,
    store::Store,
    time::{Clock, Time},
};

pub type Ctx = Arc<Context>;

pub struct Context {
    pub store: Store,
    pub queue: Arc<dyn Queue>,
    pub doorbell: Arc<dyn Doorbell>,
    pub clock: Clock,
    pub signer: Signer,
    pub settings: Settings,
    pub outbound: Outbound,
    pub leases: Leases,
}

/// Built on first use, since loading the system's certificates would slow every start.
#[derive(Default)]
pub struct Outbound(OnceCell<reqwest::Client>);

impl Context {
    pub fn now(&self) -> Time {
        (self.clock)()
    }

    /// The client for one call to the outside, given once the writes that led to that call are durable.
    pub async fn http_client(&self) -> Result<&reqwest::Client> {
        self.store.settle().await?;
        let build = || async {
            reqwest::Client::builder()
                .user_agent(concat!("trama/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(std::time::Duration::from_secs(10))
                .redirect(reqwest::redirect::Policy::none())
                .build()
        };
        self.outbound.0.get_or_try_init(build).await.map_err(Error::internal)
    }
}
