//! The domain under which apps are served. Each app has an origin of its own, and none has the product's.

use anyhow::{Context, ensure};
use reqwest::Url;

use super::Variables;

pub struct AppsDomain {
    scheme: String,
    name: String,
    /// With its colon, or empty.
    port: String,
    product: String,
}

impl AppsDomain {
    /// Browsers resolve `*.localhost` by themselves, so on loopback there is nothing to set up.
    pub(super) fn read(variables: &Variables, public_url: &str) -> anyhow::Result<Option<Self>> {
        let mut url = Url::parse(public_url)?;
        let product = url.host_str().unwrap_or_default().to_owned();
        match variables.base_url("TRAMA_APPS_URL")? {
            Some(given) => url = Url::parse(&given)?,
            None if ["localhost", "127.0.0.1", "[::1]"].contains(&&*product) || product.ends_with(".localhost") => {
                url.set_host(Some("localhost"))?
            }
            None => return Ok(None),
        }
        let name = url.domain().context("TRAMA_APPS_URL must name a domain")?.trim_start_matches("*.").to_owned();
        ensure!(
            name == "localhost" || !format!(".{product}").ends_with(&format!(".{name}")),
            "TRAMA_APPS_URL must be a domain that Trama itself is not in"
        );
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Ok(Some(Self { scheme: url.scheme().into(), name, port, product }))
    }

    pub fn url_of(&self, label: &str) -> String {
        format!("{}://{label}.{}{}", self.scheme, self.name, self.port)
    }

    pub fn is_secure(&self) -> bool {
        self.scheme == "https"
    }

    /// What comes before the domain in a `Host` header, unless that is the product's own.
    pub fn label_in(&self, host: &str) -> Option<String> {
        let host = host.split(':').next()?.trim_end_matches('.').to_lowercase();
        Some(host.strip_suffix(&self.name)?.strip_suffix('.')?.into()).filter(|_| host != self.product)
    }
}
