//! DynamoDB inside the process. The SDK's own client talks to it, with no socket in between.

mod database;
mod table;
mod wire;

use std::sync::Arc;

use aws_sdk_dynamodb::config::{
    BehaviorVersion, Builder, Credentials, Region, StalledStreamProtectionConfig, timeout::TimeoutConfig,
};
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_runtime_api::client::http::{SharedHttpConnector, http_client_fn};
use object_store::ObjectStore;
use trama_shared::store::Store;

use crate::DataFolder;
pub use database::Database;

#[derive(Clone)]
pub struct Embedded {
    pub database: Arc<Database>,
    blobs: Arc<dyn ObjectStore>,
}

impl Embedded {
    pub fn open(folder: &DataFolder) -> anyhow::Result<Self> {
        Ok(Self { database: Database::open(&folder.database()?, table::ensure)?, blobs: folder.blobs()? })
    }

    pub fn connector(&self) -> SharedHttpConnector {
        SharedHttpConnector::new(wire::Connector(self.database.clone()))
    }

    /// A store that reaches the database through `connector`: [`Self::connector`], or something around it.
    pub fn store(&self, connector: SharedHttpConnector) -> Store {
        let config = Builder::new()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::from_static("local"))
            .endpoint_url("http://127.0.0.1")
            .credentials_provider(Credentials::new("local", "local", None, None, "embedded"))
            .http_client(http_client_fn(move |_, _| connector.clone()))
            .sleep_impl(TokioSleep::new())
            .timeout_config(TimeoutConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        let blobs = self.blobs.clone();
        Store::new(config, table::NAME, move || Ok(blobs.clone()), Some(self.database.clone()))
    }

    /// Deletes the items whose time to live has passed, as DynamoDB does by itself.
    pub async fn tidy(&self, now: trama_shared::time::Time) -> anyhow::Result<()> {
        table::tidy(&self.database, now).await
    }
}
