//! Where agents' commands run, and within what limits.

use std::{
    ops::RangeInclusive,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, bail, ensure};
use tokio::sync::Semaphore;

use super::Variables;

const MB: u64 = 1024 * 1024;
/// With the saving of its files, a command of this length fits the time that a Lambda keeps for an effect.
const USUAL_SECONDS: u64 = 480;
const WEB_PORTS: [u16; 2] = [80, 443];

pub struct SandboxSettings {
    pub host: SandboxHost,
    /// Whether the operator has chosen to run outsiders' code too.
    pub is_for_outsiders: bool,
    pub seconds: u64,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    pub network: Network,
}

pub enum SandboxHost {
    /// With the reason.
    None(&'static str),
    Bubblewrap(Machine),
    MicroVms(MicroVms),
}

pub struct Machine {
    /// The `trama` binary.
    pub guest: PathBuf,
    /// The operator's folders of tools, which commands may read.
    pub tools: Vec<PathBuf>,
    /// What they may not, even where it lies among the system's programs.
    pub hidden: Vec<PathBuf>,
    pub places: Arc<Semaphore>,
    /// Why bubblewrap does not work here, once it has been tried.
    pub problem: OnceLock<Option<String>>,
}

pub struct MicroVms {
    pub image: String,
    /// The network connector. There must be one: a MicroVM without any reaches the internet.
    pub egress: String,
    /// Without it, the region's own.
    pub url: Option<String>,
}

/// The hosts that commands may reach: `name`, `*.name` or `*`, each on the web's two ports unless it has a `:port`.
#[derive(Clone)]
pub struct Network(Vec<(String, Option<u16>)>);

impl Network {
    fn read(variables: &Variables) -> anyhow::Result<Self> {
        let rule = |text: &String| {
            let (host, port) = text.split_once(':').map_or((text.as_str(), None), |(host, port)| (host, Some(port)));
            let name = if host == "*" { "any" } else { host.strip_prefix("*.").unwrap_or(host) };
            let is_name = !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || b".-_".contains(&c));
            is_name.then_some((host.to_lowercase(), port.map(str::parse).transpose().ok()?))
        };
        let mut listed = variables.list("TRAMA_SANDBOX_NETWORK");
        listed.retain(|text| !text.eq_ignore_ascii_case("off"));
        let rules: Option<_> = listed.iter().map(rule).collect();
        rules.map(Self).context("TRAMA_SANDBOX_NETWORK must be `off`, `*`, or hosts such as pypi.org,*.npmjs.org")
    }

    pub fn is_on(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn admits(&self, host: &str, port: u16) -> bool {
        let host = host.to_lowercase();
        self.0.iter().any(|(name, only)| {
            name.strip_prefix('*').map_or(*name == host, |end| host.ends_with(end))
                && only.map_or(WEB_PORTS.contains(&port), |only| only == port)
        })
    }
}

impl SandboxSettings {
    /// `is_open` says that anyone may register, and so turn Zero to one on.
    pub(super) fn read(variables: &Variables, is_open: bool) -> anyhow::Result<Self> {
        let number = |name: &str, usual: u64, range: RangeInclusive<u64>| variables.number(name, usual, range);
        let is_on_lambda = variables.get("AWS_LAMBDA_FUNCTION_NAME").is_some();
        let host = match (variables.get("TRAMA_SANDBOX").map(|choice| choice.to_lowercase()).as_deref(), is_open) {
            _ if is_on_lambda && variables.get("TRAMA_SANDBOX_IMAGE").is_none() => {
                SandboxHost::None("The stack was deployed without a SandboxCode")
            }
            (Some("off"), _) => SandboxHost::None("The operator has turned it off, with TRAMA_SANDBOX"),
            (None | Some("auto"), true) => {
                SandboxHost::None("Anyone may register here, so it is off until the operator sets TRAMA_SANDBOX=on")
            }
            (None | Some("auto" | "on"), _) => Self::host(variables)?,
            _ => bail!("TRAMA_SANDBOX must be `auto`, `on` or `off`"),
        };
        Ok(Self {
            host,
            is_for_outsiders: variables.get("TRAMA_SANDBOX").is_some_and(|choice| choice.eq_ignore_ascii_case("on")),
            seconds: number("TRAMA_SANDBOX_SECONDS", USUAL_SECONDS, 1..=3000)?,
            memory_bytes: number("TRAMA_SANDBOX_MEMORY_MB", 2048, 16..=1 << 20)? * MB,
            disk_bytes: number("TRAMA_SANDBOX_DISK_MB", 1024, 4..=1 << 20)? * MB,
            network: Network::read(variables)?,
        })
    }

    fn host(variables: &Variables) -> anyhow::Result<SandboxHost> {
        if let Some(image) = variables.get("TRAMA_SANDBOX_IMAGE") {
            let (egress, url) = (variables.require("TRAMA_SANDBOX_EGRESS")?, variables.base_url("AWS_ENDPOINT_URL")?);
            return Ok(SandboxHost::MicroVms(MicroVms { image, egress, url }));
        }
        let folder = |path: &String| PathBuf::from(path).canonicalize().ok().filter(|path| path.is_dir());
        let tools: Option<Vec<_>> = variables.list("TRAMA_SANDBOX_TOOLS").iter().map(folder).collect();
        let tools = tools.context("TRAMA_SANDBOX_TOOLS must be a list of folders that exist")?;
        ensure!(tools.iter().all(|folder| folder.parent().is_some()), "TRAMA_SANDBOX_TOOLS must not hold /");
        let private = ["HOME", "TRAMA_FILES_DIR", "TRAMA_SKILLS_DIR", "TRAMA_CONFIG"].map(|name| variables.get(name));
        Ok(SandboxHost::Bubblewrap(Machine {
            guest: std::env::current_exe()?,
            tools,
            hidden: private.into_iter().flatten().map(Into::into).chain([".".into()]).collect(),
            places: Semaphore::new(variables.number("TRAMA_SANDBOXES", 4, 1..=1000)? as usize).into(),
            problem: OnceLock::new(),
        }))
    }

    pub fn machine(&mut self) -> Option<&mut Machine> {
        if let SandboxHost::Bubblewrap(machine) = &mut self.host { Some(machine) } else { None }
    }
}
