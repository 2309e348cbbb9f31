//! `trama serve`: puts the server together, and tells a newcomer how to begin.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::Context as _;
use aws_config::BehaviorVersion;
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use trama::{DataFolder, LocalDoorbell, LocalQueue, Server};
use trama_auth::Welcome;
use trama_shared::{
    Context, aws, job,
    models::{AwsIdentity, Models, Provider},
    records::format,
    secrets::Signer,
    settings::{Settings, Variables},
    time::Time,
};

#[derive(clap::Args)]
pub struct Options {
    /// The address and port to listen on
    #[arg(long, default_value = "127.0.0.1:8787", value_name = "ADDRESS")]
    listen: String,
    /// The folder that holds all data
    #[arg(long, default_value = crate::DEFAULT_DATA, value_name = "DIR")]
    data: PathBuf,
    /// Report each request's store calls in a Server-Timing header
    #[arg(long)]
    server_timing: bool,
}

#[tokio::main]
pub async fn run(options: Options) -> anyhow::Result<()> {
    let (variables, stop) = (Variables::of_process(), stop_signal()?);
    #[cfg(unix)]
    allow_many_connections();
    let folder = DataFolder::open(&options.data)?;
    let listener = TcpListener::bind(&options.listen).await;
    let listener = listener
        .with_context(|| format!("cannot listen on {}; choose another address with --listen", options.listen))?;
    let address = listener.local_addr()?;
    let mut settings = Settings::read(&variables, Some(own_url(address)))?;
    settings.tools.mcp_servers = trama::mcp_servers(&variables)?;
    let stripe = &settings.hosting.stripe;
    anyhow::ensure!(
        stripe.prices.is_empty() || (stripe.key.is_some() && stripe.webhook_secret.is_some()),
        "TRAMA_STRIPE_PRICES needs STRIPE_SECRET_KEY and STRIPE_WEBHOOK_SECRET"
    );
    find_aws_identity(&mut settings.models).await;
    let (signer, table) = (Signer::new(&folder.secret()?), folder.table()?);
    let worker = Arc::new(trama_worker::worker(trama::mailer(&variables, &mut settings, folder.mail()?)?));
    settings.sandbox.machine().into_iter().for_each(|machine| machine.hidden.push(options.data.clone()));
    settings.server_timing = options.server_timing;
    settings.setup_token.get_or_insert_with(|| signer.derive("setup"));

    let (doorbell, (queue, tickets)) = (LocalDoorbell::default(), LocalQueue::new());
    let ctx = Arc::new(Context {
        store: folder.store(table.clone())?,
        queue: Arc::new(queue),
        doorbell: Arc::new(doorbell.clone()),
        clock: Arc::new(Time::system),
        signer,
        settings,
        outbound: Default::default(),
        leases: Default::default(),
    });
    format::ensure(&ctx.store).await?;
    trama_runtime::mcp::check_required(&ctx).await?;
    let welcome = trama_auth::prepare_first_owner(&ctx, &variables).await?;
    job::reclaim(&ctx).await?;
    job::note_sweep(&ctx).await?;
    println!("Trama is listening on http://{address}, with its data in {}", options.data.display());
    greet(&ctx.settings, welcome);
    tokio::spawn(trama::backup::answer_requests(options.data, table.clone()));
    Server { ctx, table, doorbell, worker, tickets }.run(listener, stop).await
}

/// The usual soft limit of open files, 1,024, is less than a team's tabs and agents hold.
#[cfg(unix)]
fn allow_many_connections() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const WANTED: u64 = 65_536;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(maximum.unwrap_or(WANTED).min(WANTED)));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
}

/// Looks where AWS's own tools do: in the environment, profiles and SSO, and at the machine's role.
async fn find_aws_identity(models: &mut Models) {
    if models.providers.aws.is_none() && models.all().any(|model| model.provider == Provider::Bedrock) {
        let config = aws_config::defaults(BehaviorVersion::latest()).http_client(aws::https_client()).load().await;
        let found = config.region().zip(config.credentials_provider());
        models.providers.aws = found.map(|(region, credentials)| AwsIdentity::new(region.to_string(), credentials));
    }
}

fn own_url(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("http://localhost:{}", address.port())
    } else {
        format!("http://{address}")
    }
}

fn greet(settings: &Settings, welcome: Welcome) {
    let url = &settings.public_url;
    if let (Welcome::AwaitingSetUp(token), Some(setup)) = (welcome, &settings.setup_token) {
        println!(
            "\nChoose the owner's e-mail address and password here. The link works once:\n\n  {url}/join#setup={}",
            setup.expose_secret()
        );
        if let Some(token) = token {
            println!("\nOr begin at once with the owner's personal token, which is shown only now:\n");
            println!(
                "  export TOKEN={}\n  curl {url}/api/v1/me -H \"Authorization: Bearer $TOKEN\"",
                token.expose_secret()
            );
        }
    }
    match settings.models.all().next() {
        Some(model) => println!("\n@scout answers with {model}."),
        None => {
            println!("\n@scout has no model yet. Set TRAMA_MODEL=openai/<name>, and OPENAI_BASE_URL or OPENAI_API_KEY.")
        }
    }
}

/// Registered at once, so that a signal during start-up still ends in a clean stop.
#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
