//! Calls to the outside. The operator's own URLs are trusted. Any that a user supplies goes through the guard here.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, LazyLock},
    time::Duration,
};

use ipnet::IpNet;
use reqwest::{
    Client, ClientBuilder, Response, StatusCode, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use tokio::sync::OnceCell;

use crate::{Context, Error, Result, settings::Variables};

const MAX_REDIRECTS: usize = 5;
const TIME_FOR_A_DOWNLOAD: Duration = Duration::from_secs(15);
pub const REFUSAL: &str = "leads to a private address, which the operator has not allowed in `TRAMA_PRIVATE_HOSTS`";

/// Built on first use, since loading the system's certificates would slow every start.
#[derive(Clone, Default)]
pub struct Outbound {
    trusting: OnceCell<Client>,
    guarded: OnceCell<Client>,
}

/// The host names and networks that users may reach although they are private.
#[derive(Clone, Default)]
pub struct Guard(Arc<[String]>);

/// By IANA's registries of special-purpose addresses.
fn is_public(address: IpAddr) -> bool {
    static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
        let all = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
            192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
            ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
        all.split(' ').map(|network| network.parse().expect("a network")).collect()
    });
    !SPECIAL.iter().any(|network| network.contains(&address))
}

impl Guard {
    pub fn read(variables: &Variables) -> Self {
        Self(variables.list("TRAMA_PRIVATE_HOSTS").into())
    }

    fn admits(&self, host: &str, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let covers = |allowed: &String| {
            allowed.eq_ignore_ascii_case(host)
                || allowed.parse() == Ok(address)
                || allowed.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
        };
        is_public(address) || self.0.iter().any(covers)
    }

    /// An address in the URL itself is checked here, and a name when it is resolved.
    fn admits_url(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host.parse().ok().is_none_or(|address| self.admits(host, address))
    }

    /// Connect to these very addresses, so that a name cannot change in between.
    pub async fn addresses(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let found = Vec::from_iter(tokio::net::lookup_host((host, port)).await?);
        match found.iter().all(|address| self.admits(host, address.ip())) {
            true => Ok(found),
            false => Err(io::Error::other(REFUSAL)),
        }
    }

    /// `field` is where the user gave it.
    pub fn check(&self, field: &str, url: &str) -> Result<Url> {
        match Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
            Some(url) if self.admits_url(&url) => Ok(url),
            Some(_) => Err(Error::invalid_field(field, REFUSAL)),
            None => Err(Error::invalid_field(field, "must be a URL that starts with http:// or https://")),
        }
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move { Ok(Box::new(guard.addresses(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}

fn builder() -> ClientBuilder {
    Client::builder().user_agent(concat!("trama/", env!("CARGO_PKG_VERSION"))).connect_timeout(Duration::from_secs(10))
}

/// Each client is given only once the writes that led to its call are durable.
impl Context {
    /// For the operator's URLs.
    pub async fn http_client(&self) -> Result<&Client> {
        self.store.settle().await?;
        let build = || async { builder().redirect(redirect::Policy::none()).build() };
        self.outbound.trusting.get_or_try_init(build).await.map_err(Error::internal)
    }

    /// For a URL that has passed [`Guard::check`]. It uses no proxy, which would resolve names by itself.
    pub async fn guarded_client(&self) -> Result<&Client> {
        self.store.settle().await?;
        let build = || async {
            let guard = self.settings.guard.clone();
            let follow = redirect::Policy::custom(move |attempt| match attempt.previous().len() {
                _ if !guard.admits_url(attempt.url()) => attempt.error(REFUSAL),
                ..=MAX_REDIRECTS => attempt.follow(),
                _ => attempt.stop(),
            });
            builder().no_proxy().dns_resolver(self.settings.guard.clone()).redirect(follow).build()
        };
        self.outbound.guarded.get_or_try_init(build).await.map_err(Error::internal)
    }

    /// What is at a user's URL. Whatever goes wrong is a fault of their `field`.
    pub async fn download(&self, field: &str, url: &str, max_bytes: usize) -> Result<Vec<u8>> {
        let request =
            self.guarded_client().await?.get(self.settings.guard.check(field, url)?).timeout(TIME_FOR_A_DOWNLOAD);
        let fetch = async { body_of(request.send().await.map_err(problem)?, max_bytes).await };
        fetch.await.map_err(|problem| Error::invalid_field(field, problem))
    }
}

/// What went wrong with a call, to follow the name of what was called. It leaves out the URL, which may hold a secret.
pub fn problem(error: reqwest::Error) -> String {
    let is_timeout = error.is_timeout();
    match anyhow::Error::from(error).chain().any(|cause| cause.to_string() == REFUSAL) {
        true => REFUSAL,
        false if is_timeout => "did not answer in time",
        false => "could not be reached",
    }
    .into()
}

/// The body of a success, or the [`problem`].
pub async fn body_of(response: Response, max_bytes: usize) -> Result<Vec<u8>, String> {
    match response.status() {
        status if status.is_success() => bytes_of(response, max_bytes).await,
        status => Err(format!("answered {status}")),
    }
}

/// The same, whatever the status.
pub async fn bytes_of(mut response: Response, max_bytes: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(problem)? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            return Err(format!("holds more than {} KB", max_bytes / 1024));
        }
    }
    Ok(body)
}

/// Whether the same request may get another answer later.
pub fn may_pass(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 409 | 429 | 500..)
}
