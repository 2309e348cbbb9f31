//! Where each provider is, and what proves who is calling it.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider},
};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use reqwest::{Client, Method, RequestBuilder};
use secrecy::SecretString;
use tokio::sync::Mutex;

use crate::settings::Variables;

const USUAL_SILENCE_SECONDS: u64 = 180;

pub struct Endpoint {
    pub base_url: String,
    pub key: Option<SecretString>,
}

pub struct Providers {
    pub openai: Endpoint,
    pub anthropic: Endpoint,
    /// Without it, the region's own.
    pub bedrock_url: Option<String>,
    pub aws: Option<AwsIdentity>,
    /// How long a model may say nothing.
    pub longest_silence: Duration,
}

impl Providers {
    pub(super) fn read(variables: &Variables) -> anyhow::Result<Self> {
        let endpoint = |prefix: &str, usual: &str| {
            let base_url = variables.base_url(&format!("{prefix}_BASE_URL"))?.unwrap_or(usual.into());
            anyhow::Ok(Endpoint { base_url, key: variables.get(&format!("{prefix}_API_KEY")).map(Into::into) })
        };
        let seconds = variables.number("TRAMA_MODEL_TIMEOUT", USUAL_SILENCE_SECONDS, 1..=600)?;
        Ok(Self {
            openai: endpoint("OPENAI", "https://api.openai.com/v1")?,
            anthropic: endpoint("ANTHROPIC", "https://api.anthropic.com")?,
            bedrock_url: variables
                .base_url("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")?
                .or(variables.base_url("AWS_ENDPOINT_URL")?),
            aws: crate::aws::identity(variables).ok().map(|(region, provider)| AwsIdentity::new(region, provider)),
            longest_silence: Duration::from_secs(seconds),
        })
    }
}

pub struct AwsIdentity {
    pub region: String,
    provider: SharedCredentialsProvider,
    latest: Mutex<Option<Credentials>>,
}

impl AwsIdentity {
    pub fn new(region: String, provider: SharedCredentialsProvider) -> Self {
        Self { region, provider, latest: Mutex::default() }
    }

    /// A request to one of AWS's services, with its SigV4 signature.
    pub async fn request(
        &self,
        client: &Client,
        service: &str,
        method: Method,
        url: &str,
        body: String,
    ) -> anyhow::Result<RequestBuilder> {
        let identity = self.credentials().await?.into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name(service);
        let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
        let signed =
            SignableRequest::new(method.as_str(), url, std::iter::empty(), SignableBody::Bytes(body.as_bytes()))?;
        let signature = sign(signed, &params)?.into_parts().0;
        Ok(signature
            .headers()
            .fold(client.request(method, url), |request, (name, value)| request.header(name, value))
            .body(body))
    }

    /// A role's credentials are kept until they are about to expire.
    pub async fn credentials(&self) -> anyhow::Result<Credentials> {
        let (mut latest, soon) = (self.latest.lock().await, SystemTime::now() + Duration::from_secs(60));
        match latest.as_ref().filter(|kept| kept.expiry().is_none_or(|expiry| soon < expiry)) {
            Some(kept) => Ok(kept.clone()),
            None => Ok(latest.insert(self.provider.provide_credentials().await.context("no AWS credentials")?).clone()),
        }
    }
}
