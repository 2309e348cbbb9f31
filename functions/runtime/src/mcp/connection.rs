//! Reaching a server. A remote one is connected to for each use, so no instance holds what another would need. A local one
//! is a child process, kept for each workspace by itself.

use std::{
    collections::HashMap,
    process::Stdio,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::anyhow;
use rmcp::{
    RoleClient, ServiceError,
    model::{ClientCapabilities, ClientConfig, ErrorCode, Implementation, ProtocolVersion},
    service::{ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        IntoTransport, StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::{process::Command, sync::Mutex, time::timeout};
use trama_shared::{
    Context, Result,
    http::request::MAX_BODY_BYTES,
    ids::{Uuid, WorkspaceId},
    input::clip,
    outbound, redaction,
    secrets::Fingerprint,
    settings::McpAddress,
    store::to_json,
};

use super::capability::{CapabilityKind, Provenance, Survey};

/// An old server may take ten seconds to be found out as one. An HTTP API allows 30.
const TIME_FOR_A_SURVEY: Duration = Duration::from_secs(20);
const MAX_PAGES: usize = 20;
const MAX_OFFERS: usize = 1000;
const MAX_OFFER_BYTES: usize = 1024 * 1024;
/// All that a local server gets of Trama's own environment.
const INHERITED: [&str; 5] = ["PATH", "HOME", "LANG", "TMPDIR", "SystemRoot"];

pub type Client = Arc<RunningService<RoleClient, ClientConfig>>;
type Slot = Arc<Mutex<Option<Client>>>;

static CHILDREN: LazyLock<parking_lot::Mutex<HashMap<(WorkspaceId, String), Slot>>> = LazyLock::new(Default::default);

/// A server, as one workspace may use it.
#[derive(Clone)]
pub struct Target {
    pub workspace: WorkspaceId,
    pub id: String,
    pub name: String,
    /// None if another deployment sealed it.
    pub address: Option<McpAddress>,
    pub is_operators: bool,
    /// Whether it is to be connected.
    pub is_wanted: bool,
}

/// Fails if a server that the operator requires does not answer.
pub async fn check_required(ctx: &Context) -> anyhow::Result<()> {
    for server in ctx.settings.tools.mcp_servers.iter().filter(|server| server.required) {
        let (id, name, address) = (server.id.clone(), server.name.clone(), Some(server.address.clone()));
        let target =
            Target { workspace: WorkspaceId(Uuid::nil()), id, name, address, is_operators: true, is_wanted: true };
        let outcome = target.survey(ctx).await?;
        target.hang_up();
        outcome.map_err(|problem| anyhow!("the MCP server {} is required, and {problem}", server.id))?;
    }
    Ok(())
}

async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Client, String> {
    let own = ClientConfig::new(ClientCapabilities::default(), Implementation::new("trama", env!("CARGO_PKG_VERSION")));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    };
    let client = own.serve_with_lifecycle(transport, lifecycle).await.map_err(problem_of_greeting)?;
    // A list from a cache would hide a change.
    client.set_response_cache_config(ClientCacheConfig::disabled()).await;
    Ok(Arc::new(client))
}

/// The library's own wording may hold the URL.
fn problem_of_greeting(error: ClientInitializeError) -> String {
    match error {
        error if error.is_authorization_required() => "asks for a token, or for another one".into(),
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => problem_of_greeting(*fallback),
        error if format!("{error:?}").contains(outbound::REFUSAL) => outbound::REFUSAL.into(),
        ClientInitializeError::TransportError { .. } | ClientInitializeError::ConnectionClosed(_) => {
            "could not be reached, or is no MCP server".into()
        }
        _ => "does not speak MCP as Trama does".into(),
    }
}

impl Target {
    fn secrets(&self) -> Vec<&SecretString> {
        match &self.address {
            Some(McpAddress::Local { env, .. }) => {
                env.iter().filter(|variable| variable.is_secret).map(|variable| &variable.value).collect()
            }
            Some(McpAddress::Remote { token, .. }) => token.iter().collect(),
            None => Vec::new(),
        }
    }

    /// A server may echo what it was given.
    pub fn without_secrets(&self, text: &str) -> String {
        redaction::without(text, self.secrets())
    }

    pub fn json_without_secrets(&self, value: Value) -> Value {
        redaction::map_text(value, &|text| self.without_secrets(text))
    }

    pub fn problem(&self, error: &ServiceError) -> String {
        match error {
            ServiceError::McpError(error) => format!("said: {}", clip(&self.without_secrets(&error.message), 1000)),
            ServiceError::ResponseTooLarge { .. } | ServiceError::ListPaginationExceeded { .. } => {
                "sent too much".into()
            }
            ServiceError::TransportSend(_) | ServiceError::TransportClosed => "broke off".into(),
            _ => "gave an answer that Trama cannot use".into(),
        }
    }

    /// The inner error is the server's, and follows its name in a sentence.
    pub async fn connect(&self, ctx: &Context) -> Result<Result<Client, String>> {
        let (endpoint, token) = match &self.address {
            None => return Ok(Err("was added in another deployment, so it must be added again".into())),
            Some(McpAddress::Local { command, args, env }) => {
                let mut child = Command::new(command);
                child
                    .args(args)
                    .env_clear()
                    .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
                child.envs(env.iter().map(|variable| (&variable.name, variable.value.expose_secret())));
                return Ok(self.child(child).await);
            }
            Some(McpAddress::Remote { endpoint, token }) => (endpoint.expose_secret(), token),
        };
        let http = match self.is_operators {
            true => ctx.http_client().await?,
            false if ctx.settings.guard.check("endpoint", endpoint).is_err() => {
                return Ok(Err(outbound::REFUSAL.into()));
            }
            false => ctx.guarded_client().await?,
        };
        let mut config = StreamableHttpClientTransportConfig::with_uri(endpoint)
            .max_sse_event_size(MAX_BODY_BYTES)
            .max_json_response_size(MAX_BODY_BYTES);
        config.auth_header = token.as_ref().map(|token| token.expose_secret().into());
        Ok(greet(StreamableHttpClientTransport::with_client(http.clone(), config)).await)
    }

    async fn child(&self, command: Command) -> Result<Client, String> {
        let slot = CHILDREN.lock().entry((self.workspace, self.id.clone())).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(client) = slot.as_ref().filter(|client| !client.is_transport_closed()) {
            return Ok(client.clone());
        }
        // What it prints could hold its secrets, so it stays out of the log.
        let spawned = TokioChildProcess::builder(command).stderr(Stdio::null()).max_line_length(MAX_BODY_BYTES).spawn();
        let client = greet(spawned.map_err(|error| format!("could not be started: {error}"))?.0).await;
        let client = client.map_err(|problem| format!("{problem}; run its command by hand to see why"))?;
        Ok(slot.insert(client).clone())
    }

    /// Ends its process, once the calls under way are done.
    pub fn hang_up(&self) {
        CHILDREN.lock().remove(&(self.workspace, self.id.clone()));
    }

    pub async fn survey(&self, ctx: &Context) -> Result<Result<Survey, String>> {
        let ask = async {
            Ok(match self.connect(ctx).await? {
                Ok(client) => self.list(ctx, &client, &CapabilityKind::ALL).await,
                Err(problem) => Err(problem),
            })
        };
        timeout(TIME_FOR_A_SURVEY, ask).await.unwrap_or_else(|_| {
            self.hang_up();
            Ok(Err("did not answer in time".into()))
        })
    }

    pub async fn list(&self, ctx: &Context, client: &Client, kinds: &[CapabilityKind]) -> Result<Survey, String> {
        let (about, mut offers) = (client.peer_info().ok_or("did not say what it is")?, Vec::new());
        for &kind in kinds {
            let listed = match (kind, &about.capabilities) {
                (CapabilityKind::Tool, has) if has.tools.is_some() => {
                    client.list_all_tools_with_max_pages(MAX_PAGES).await.map(|all| json!(all.items))
                }
                (CapabilityKind::Resource, has) if has.resources.is_some() => {
                    client.list_all_resources_with_max_pages(MAX_PAGES).await.map(|all| json!(all.items))
                }
                (CapabilityKind::Prompt, has) if has.prompts.is_some() => {
                    client.list_all_prompts_with_max_pages(MAX_PAGES).await.map(|all| json!(all.items))
                }
                _ => continue,
            };
            let listed = match listed {
                Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => continue,
                listed => listed
                    .map_err(|error| format!("was asked for each {}, and {}", json!(kind), self.problem(&error)))?,
            };
            let Value::Array(descriptors) = self.json_without_secrets(listed) else { continue };
            if to_json(&descriptors).len() > MAX_OFFER_BYTES || descriptors.len() > MAX_OFFERS {
                return Err(format!("lists more than {MAX_OFFERS} things of one kind, or more than 1 MB of them"));
            }
            offers.extend(descriptors.into_iter().map(|descriptor| (kind, descriptor)));
        }
        let (name, version) =
            about.server_info.as_ref().map(|server| (&*server.name, &*server.version)).unwrap_or_default();
        let identity = format!("{} {}", clip(name, 200), self.place(ctx).as_str());
        Ok(Survey {
            provenance: Provenance {
                identity,
                protocol: about.protocol_version.to_string(),
                version: clip(version, 100),
            },
            offers,
        })
    }

    /// So that an approval does not pass to another server under the same id.
    fn place(&self, ctx: &Context) -> Fingerprint {
        ctx.signer.fingerprint(&match &self.address {
            Some(McpAddress::Local { command, args, .. }) => json!([command, args]),
            Some(McpAddress::Remote { endpoint, .. }) => json!(endpoint.expose_secret()),
            None => json!(null),
        })
    }
}
