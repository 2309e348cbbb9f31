//! A sandbox on AWS: a Lambda MicroVM with no execution role, whose guest answers over HTTPS.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use async_trait::async_trait;
use bytes::Bytes;
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use trama_sandbox::{HTTP_PORT, MAX_MESSAGE};
use trama_shared::{Ctx, ids, outbound, settings::MicroVms};

use super::Link;
use crate::model;

const TOKEN_HEADER: &str = "X-aws-proxy-auth";
/// As long as a token can last. One that its worker has left behind ends sooner, by being idle.
const LIFE_MINUTES: u64 = 60;
const IDLE_SECONDS: u64 = model::TIMEOUT.as_secs() + 60;
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);
const TIME_TO_START: Duration = Duration::from_secs(45);
const TRIES: u32 = 5;
const PAUSE: Duration = Duration::from_millis(200);

struct Service {
    ctx: Ctx,
    url: String,
}

impl Service {
    /// Each of these calls is safe to repeat.
    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> anyhow::Result<Value> {
        let (client, url) = (self.ctx.http_client().await?, format!("{}/2025-09-09/microvms{path}", self.url));
        let (aws, body) = (identity(&self.ctx)?, body.map(|body| body.to_string()).unwrap_or_default());
        let mut tries = 0;
        loop {
            tries += 1;
            let request = aws.request(client, "lambda", method.clone(), &url, body.clone()).await?;
            let outcome = request.header("content-type", "application/json").timeout(TIME_TO_ANSWER).send().await;
            let status = outcome.as_ref().map_or(StatusCode::BAD_GATEWAY, |response| response.status());
            if (status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS) && tries < TRIES {
                tokio::time::sleep((PAUSE * 2u32.pow(tries)).mul_f64(fastrand::f64())).await;
                continue;
            }
            let answer: Value = outcome?.json().await.unwrap_or_default();
            return if status.is_success() { Ok(answer) } else { Err(anyhow!("Lambda answered {status}: {answer}")) };
        }
    }
}

fn identity(ctx: &Ctx) -> anyhow::Result<&trama_shared::models::AwsIdentity> {
    ctx.settings.models.providers.aws.as_ref().context("there is no AWS region, or there are no credentials")
}

pub struct MicroVm {
    service: Service,
    id: String,
    endpoint: String,
    token: SecretString,
}

pub async fn start(ctx: &Ctx, settings: &MicroVms) -> anyhow::Result<MicroVm> {
    let region = &identity(ctx)?.region;
    let url = settings.url.clone().unwrap_or_else(|| format!("https://lambda.{region}.amazonaws.com"));
    let (service, partition) = (Service { ctx: ctx.clone(), url }, settings.image.split(':').nth(1).unwrap_or("aws"));
    let ingress = format!("arn:{partition}:lambda:{region}:aws:network-connector:aws-network-connector:HTTP_INGRESS");
    let order = json!({
        "imageIdentifier": settings.image,
        "ingressNetworkConnectors": [ingress],
        "egressNetworkConnectors": [settings.egress],
        "idlePolicy": {"maxIdleDurationSeconds": IDLE_SECONDS, "suspendedDurationSeconds": 0, "autoResumeEnabled": false},
        "maximumDurationInSeconds": LIFE_MINUTES * 60,
        "logging": {"disabled": {}},
        "clientToken": ids::random(),
    });
    let started = service.call(Method::POST, "", Some(order)).await?;
    let (id, endpoint) =
        started["microvmId"].as_str().zip(started["endpoint"].as_str()).context("Lambda named no MicroVM")?;
    // The API's model calls it a URL, and the guide's examples show a bare host.
    let endpoint = if endpoint.contains("://") { endpoint.into() } else { format!("https://{endpoint}") };
    let mut machine = MicroVm { service, id: id.into(), endpoint, token: SecretString::default() };
    match machine.wait_until_ready().await {
        Ok(()) => Ok(machine),
        Err(error) => {
            Box::new(machine).close().await;
            Err(error)
        }
    }
}

impl MicroVm {
    async fn to_guest(&self, method: Method) -> anyhow::Result<RequestBuilder> {
        let client = self.service.ctx.http_client().await?;
        Ok(client.request(method, &self.endpoint).header(TOKEN_HEADER, self.token.expose_secret()))
    }

    /// Its reported state may lag, so the guest itself is asked.
    async fn wait_until_ready(&mut self) -> anyhow::Result<()> {
        let wish = json!({"expirationInMinutes": LIFE_MINUTES, "allowedPorts": [{"port": HTTP_PORT}]});
        let (path, give_up) = (format!("/{}/auth-token", self.id), Instant::now() + TIME_TO_START);
        let granted = self.service.call(Method::POST, &path, Some(wish)).await?;
        self.token = granted["authToken"][TOKEN_HEADER].as_str().context("Lambda gave no token")?.into();
        while Instant::now() < give_up {
            let answer = self.to_guest(Method::GET).await?.timeout(TIME_TO_ANSWER).send().await;
            if answer.is_ok_and(|answer| answer.status().is_success()) {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
        }
        bail!("the MicroVM's guest did not answer")
    }
}

#[async_trait]
impl Link for MicroVm {
    async fn exchange(&mut self, request: Vec<u8>) -> anyhow::Result<Bytes> {
        let response = self.to_guest(Method::POST).await?.body(request).send().await?;
        outbound::body_of(response, MAX_MESSAGE)
            .await
            .map(Into::into)
            .map_err(|problem| anyhow!("the MicroVM {problem}"))
    }

    async fn close(self: Box<Self>) {
        if let Err(error) = self.service.call(Method::DELETE, &format!("/{}", self.id), None).await {
            tracing::warn!(error = format!("{error:#}"), "a MicroVM was not terminated; it ends once it is idle");
        }
    }
}
