//! Running on Lambda: the context from the function's environment, and the loop that serves a router.

mod arrival;
mod doorbell;
mod queue;
mod table;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context as _, ensure};
use aws_sdk_dynamodb::config::{
    BehaviorVersion, Credentials, Region, SharedCredentialsProvider, SharedHttpClient, timeout::TimeoutConfig,
};
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_types::SdkConfig;
use axum::{Router, middleware};
use object_store::{ObjectStore, aws::AmazonS3Builder};

pub use doorbell::{Gateway, GatewayDoorbell};
use queue::SqsQueue;
pub use table::DynamoTable;

use crate::{
    Context, Ctx, Error, http,
    secrets::Signer,
    settings::{Settings, Variables},
    store::Store,
    time::Time,
};

pub struct Function {
    pub ctx: Ctx,
    pub gateway: Arc<Gateway>,
    pub sdk: SdkConfig,
    pub variables: Variables,
}

impl Function {
    /// Sets up logging and the clients. Nothing here touches the network.
    pub fn start() -> anyhow::Result<Self> {
        crate::telemetry::start_logging(true);
        let variables = Variables::of_process();
        let sdk = sdk_config(&variables)?;
        let secret = variables.require("TRAMA_SECRET")?;
        ensure!(Signer::is_sound(&secret), "each key in TRAMA_SECRET must have at least 32 characters");
        let store = store(&variables, &sdk, variables.require("TRAMA_TABLE")?, variables.require("TRAMA_BUCKET")?)?;
        let gateway = Arc::new(Gateway::new(&sdk, variables.require("TRAMA_WAKE_ENDPOINT")?));
        let clock = Arc::new(Time::system);
        let ctx = Arc::new(Context {
            queue: Arc::new(SqsQueue::new(&sdk, &variables)?),
            doorbell: Arc::new(GatewayDoorbell {
                store: store.clone(),
                gateway: gateway.clone(),
                clock: clock.clone(),
            }),
            signer: Signer::new(&secret.into()),
            settings: Settings::read(&variables, None)?,
            outbound: Default::default(),
            leases: Default::default(),
            store,
            clock,
        });
        Ok(Self { ctx, gateway, sdk, variables })
    }

    /// Answers API Gateway's events for as long as Lambda sends them.
    pub async fn serve(self, router: impl FnOnce(&Ctx) -> Router) -> anyhow::Result<()> {
        let router = http::finish(router(&self.ctx), &self.ctx);
        self.serve_finished(router).await
    }

    /// The same, for a router that has been through [`http::finish`].
    pub async fn serve_finished(self, router: Router) -> anyhow::Result<()> {
        let router = router.layer(middleware::from_fn(arrival::refuse_the_damaged));
        let served = match self.variables.chooses("TRAMA_RESPONSE_MODE", "stream", "buffered")? {
            true => lambda_http::run_with_streaming_response(router).await,
            false => lambda_http::run(router).await,
        };
        served.map_err(anyhow::Error::from_boxed)
    }
}

/// The region and the credentials. Lambda puts the role's in the environment, so the SDK's search is not needed.
pub(crate) fn identity(variables: &Variables) -> anyhow::Result<(String, SharedCredentialsProvider)> {
    let (id, key) = (variables.require("AWS_ACCESS_KEY_ID")?, variables.require("AWS_SECRET_ACCESS_KEY")?);
    let credentials = Credentials::new(id, key, variables.get("AWS_SESSION_TOKEN"), None, "environment");
    Ok((variables.require("AWS_REGION")?, SharedCredentialsProvider::new(credentials)))
}

pub fn https_client() -> SharedHttpClient {
    aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::AwsLc)).build_https()
}

fn sdk_config(variables: &Variables) -> anyhow::Result<SdkConfig> {
    let (region, credentials) = identity(variables)?;
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(2))
        .operation_attempt_timeout(Duration::from_secs(5));
    let mut config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(region))
        .credentials_provider(credentials)
        .http_client(https_client())
        .sleep_impl(TokioSleep::new())
        .timeout_config(timeouts.build());
    config.set_endpoint_url(variables.get("AWS_ENDPOINT_URL"));
    Ok(config.build())
}

/// A deployment's store, for a command that its operator runs with credentials in the environment.
pub fn operators_store(variables: &Variables, table: String, bucket: String) -> anyhow::Result<Store> {
    let advice = "set AWS_REGION, and run `eval \"$(aws configure export-credentials --format env)\"`";
    store(variables, &sdk_config(variables).context(advice)?, table, bucket)
}

/// Few requests need the bucket, so its client is built by the first that does.
fn store(variables: &Variables, sdk: &SdkConfig, table: String, bucket: String) -> anyhow::Result<Store> {
    // Given no keys, the client would ask the instance metadata service, whatever AWS_EC2_METADATA_DISABLED says.
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(variables.require("AWS_REGION")?)
        .with_access_key_id(variables.require("AWS_ACCESS_KEY_ID")?)
        .with_secret_access_key(variables.require("AWS_SECRET_ACCESS_KEY")?);
    if let Some(token) = variables.get("AWS_SESSION_TOKEN") {
        builder = builder.with_token(token);
    }
    if let Some(url) = variables.get("AWS_ENDPOINT_URL") {
        builder = builder.with_allow_http(url.starts_with("http://")).with_endpoint(url);
    }
    let built = OnceLock::<Arc<dyn ObjectStore>>::new();
    Ok(Store::new(Arc::new(DynamoTable::new(sdk, table)), move || match built.get() {
        Some(bucket) => Ok(bucket.clone()),
        None => builder
            .clone()
            .build()
            .map(|bucket| built.get_or_init(|| Arc::new(bucket)).clone())
            .map_err(Error::internal),
    }))
}
