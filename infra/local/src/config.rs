//! The operator's `config.yaml`, which holds what does not fit in variables.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::Url;
use secrecy::SecretString;
use serde::Deserialize;
use trama_shared::{
    ids::WorkspaceId,
    input::{Choice, Flag},
    settings::{ChildVariable, McpAddress, McpServer, Variables},
};

const USUAL_PATH: &str = "config.yaml";

/// Its other sections are left alone, so that a file of the original runtime's can be used as it is.
#[derive(Deserialize)]
struct Config {
    tools: Option<Tools>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tools {
    #[serde(alias = "mcp_servers", alias = "mcpservers")]
    mcp_servers: Option<Vec<Entry>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Local,
    Remote,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Entry {
    id: String,
    name: Option<String>,
    mode: Choice<Mode>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    endpoint: Option<String>,
    credential_ref: Option<String>,
    auto_connect: Option<Flag>,
    #[serde(default)]
    required: Flag,
    workspaces: Option<Vec<WorkspaceId>>,
}

/// From the file that `TRAMA_CONFIG` names, or else from `config.yaml` if there is one.
pub fn mcp_servers(variables: &Variables) -> anyhow::Result<Vec<McpServer>> {
    let Some(path) =
        variables.get("TRAMA_CONFIG").or_else(|| Path::new(USUAL_PATH).exists().then(|| USUAL_PATH.into()))
    else {
        return Ok(Vec::new());
    };
    let read = || {
        let text = trama_runtime::text_of(&std::fs::read(&path)?)?;
        let entries = trama_runtime::from_yaml::<Option<Config>>(&text)?.and_then(|config| config.tools?.mcp_servers);
        let is_meant =
            text.lines().any(|line| line.to_lowercase().trim_start_matches([' ', '"', '{']).starts_with("mcp"));
        ensure!(entries.is_some() || !is_meant, "MCP servers must be a list under `tools:` and then `mcpServers:`");
        let mut servers = Vec::<McpServer>::new();
        for entry in entries.unwrap_or_default() {
            let id = entry.id.trim().to_lowercase();
            ensure!(servers.iter().all(|earlier| earlier.id != id), "two MCP servers have the id {id}");
            servers.push(entry.resolve(id.clone(), variables).with_context(|| format!("the MCP server {id}"))?);
        }
        Ok(servers)
    };
    read().with_context(|| format!("cannot use {path}"))
}

fn credential(reference: &str, variables: &Variables) -> anyhow::Result<SecretString> {
    let secret = match reference.split_once(':') {
        Some(("env", name)) => variables.require(name.trim())?,
        Some(("file", path)) => std::fs::read_to_string(path.trim()).with_context(|| format!("cannot read {path}"))?,
        _ => bail!("its credentialRef must be env:NAME or file:PATH"),
    };
    Ok(secret.trim().into())
}

impl Entry {
    fn resolve(self, id: String, variables: &Variables) -> anyhow::Result<McpServer> {
        McpServer::check_id(&id).map_err(|problem| anyhow!("its id {problem}"))?;
        let address = match (self.mode.0, self.command, self.endpoint, self.credential_ref) {
            (Mode::Local, Some(command), None, None) => {
                let variable = |(name, text): (String, String)| {
                    let secret = text
                        .strip_prefix("env:")
                        .map(|name| variables.require(name.trim()).map(SecretString::from))
                        .transpose()?;
                    anyhow::Ok(ChildVariable {
                        name,
                        is_secret: secret.is_some(),
                        value: secret.unwrap_or(text.into()),
                    })
                };
                McpAddress::Local {
                    command,
                    args: self.args,
                    env: self.env.into_iter().map(variable).collect::<Result<_, _>>()?,
                }
            }
            (Mode::Remote, None, Some(endpoint), reference) => {
                let is_web = Url::parse(&endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
                ensure!(is_web, "its endpoint must start with http:// or https://");
                let token = reference.map(|reference| credential(&reference, variables));
                McpAddress::Remote { endpoint: endpoint.trim().into(), token: token.transpose()? }
            }
            (Mode::Local, ..) => {
                bail!("a local one has a `command`, and gets its credentials in `env`, as NAME: env:NAME")
            }
            (Mode::Remote, ..) => bail!("a remote one has an `endpoint`, and no `command`"),
        };
        let (name, auto_connect) = (self.name.unwrap_or(id.clone()), self.auto_connect.is_none_or(|flag| flag.0));
        Ok(McpServer { id, name, address, auto_connect, required: self.required.0, workspaces: self.workspaces })
    }
}
