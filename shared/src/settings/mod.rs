//! What the operator configures, read from environment variables.

mod apps;
mod hosting;
mod sandbox;
mod tools;

use std::ops::RangeInclusive;

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use secrecy::SecretString;

pub use apps::AppsDomain;
pub use hosting::{Hosting, Stripe};
pub use sandbox::{Machine, MicroVms, Network, SandboxHost, SandboxSettings};
pub use tools::{ChildVariable, McpAddress, McpServer, SearchEngine, ToolSettings};

use crate::{models::Models, outbound::Guard, records::budgets::Credits};

pub const MCP_PATH: &str = "/api/mcp";

/// Looks a variable up. An empty value counts as unset.
pub struct Variables(Box<Lookup>);
type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

impl Variables {
    pub fn new(lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Box::new(lookup))
    }

    pub fn of_process() -> Self {
        Self::new(|name| std::env::var(name).ok())
    }

    /// The value exactly as it was set, for passwords.
    pub fn verbatim(&self, name: &str) -> Option<String> {
        self.0(name).filter(|value| !value.trim().is_empty())
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.verbatim(name).map(|value| value.trim().to_owned())
    }

    /// Values with commas or spaces between them.
    pub fn list(&self, name: &str) -> Vec<String> {
        self.get(name).unwrap_or_default().replace(',', " ").split_whitespace().map(Into::into).collect()
    }

    pub fn require(&self, name: &str) -> anyhow::Result<String> {
        self.get(name).with_context(|| format!("{name} is not set"))
    }

    pub fn number(&self, name: &str, usual: u64, range: RangeInclusive<u64>) -> anyhow::Result<u64> {
        let number =
            self.get(name).map_or(Some(usual), |text| text.parse().ok()).filter(|number| range.contains(number));
        number.with_context(|| format!("{name} must be a whole number from {} to {}", range.start(), range.end()))
    }

    /// Whether the variable holds `other`, when it may hold only that or `default`.
    pub fn chooses(&self, name: &str, other: &str, default: &str) -> anyhow::Result<bool> {
        match self.get(name).map(|value| value.to_lowercase()) {
            Some(value) if value == other => Ok(true),
            Some(value) if value != default => bail!("{name} must be `{default}` or `{other}`, not `{value}`"),
            _ => Ok(false),
        }
    }

    pub fn base_url(&self, name: &str) -> anyhow::Result<Option<String>> {
        let Some(url) = self.get(name) else { return Ok(None) };
        let is_web = Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        ensure!(is_web, "{name} must be a URL that starts with http:// or https://");
        Ok(Some(url.trim_end_matches('/').to_owned()))
    }
}

pub struct Settings {
    /// The base of every link, with no slash at its end.
    pub public_url: String,
    /// Where realtime clients connect; they add `/websocket`.
    pub wake_url: String,
    pub open_registration: bool,
    pub hosting: Hosting,
    /// Makes its bearer the first owner, once.
    pub setup_token: Option<SecretString>,
    pub models: Models,
    pub tools: ToolSettings,
    pub sandbox: SandboxSettings,
    /// With none, apps are neither built nor served.
    pub apps: Option<AppsDomain>,
    pub guard: Guard,
    /// A workspace's budget, until its admins set another.
    pub monthly_credits: Credits,
    pub github_api_url: String,
    pub rate_limits: bool,
    /// The sender of e-mail. With none, no e-mail is sent.
    pub mail_from: Option<String>,
    pub server_timing: bool,
}

impl Settings {
    /// `own_url` is the address to print in links if the operator has named none.
    pub fn read(variables: &Variables, own_url: Option<String>) -> anyhow::Result<Self> {
        let public_url = variables.base_url("TRAMA_PUBLIC_URL")?.or(own_url).context("TRAMA_PUBLIC_URL is not set")?;
        let own_wake_url = || format!("ws{}/realtime/v1", &public_url["http".len()..]);
        let open_registration = variables.chooses("TRAMA_REGISTRATION", "open", "invite")?;
        Ok(Self {
            wake_url: variables.get("TRAMA_WAKE_URL").unwrap_or_else(own_wake_url),
            open_registration,
            hosting: Hosting::read(variables)?,
            setup_token: variables.get("TRAMA_SETUP_TOKEN").map(Into::into),
            models: Models::read(variables)?,
            tools: ToolSettings::read(variables)?,
            sandbox: SandboxSettings::read(variables, open_registration)?,
            apps: AppsDomain::read(variables, &public_url)?,
            guard: Guard::read(variables),
            monthly_credits: Credits(variables.number("TRAMA_MONTHLY_CREDITS", 5000, 0..=Credits::MAX)?),
            github_api_url: variables.base_url("GITHUB_API_URL")?.unwrap_or("https://api.github.com".into()),
            rate_limits: !variables.chooses("TRAMA_RATE_LIMIT", "off", "on")?,
            mail_from: variables.get("TRAMA_MAIL_FROM"),
            server_timing: false,
            public_url,
        })
    }

    /// Whether a workspace that no founder has made is an outsider's.
    pub fn hosts_outsiders(&self) -> bool {
        self.open_registration || self.hosting.has_plans
    }

    pub fn mcp_url(&self) -> String {
        format!("{}{MCP_PATH}", self.public_url)
    }

    /// The public URL's scheme, host and port, the port always spelled out.
    pub fn origin(&self) -> String {
        let spell = |url: Url| Some(format!("{}://{}:{}", url.scheme(), url.host_str()?, url.port_or_known_default()?));
        Url::parse(&self.public_url).ok().and_then(spell).unwrap_or_default()
    }
}
