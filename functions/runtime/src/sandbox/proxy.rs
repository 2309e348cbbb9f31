//! The only way out of a sandbox on this machine: an HTTP proxy, to the operator's list of hosts, through the outbound guard.

use std::{fmt::Write, time::Duration};

use anyhow::{Context as _, bail, ensure};
use reqwest::Url;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use trama_shared::{Context, Ctx};

const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD_BYTES: usize = 32 * 1024;
const TIME_TO_CONNECT: Duration = Duration::from_secs(20);

pub async fn serve(ctx: Ctx, listener: TcpListener) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(relay(ctx.clone(), client));
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
    }
}

async fn relay(ctx: Ctx, mut client: TcpStream) -> anyhow::Result<()> {
    match timeout(TIME_TO_CONNECT, connect(&ctx, &mut client)).await? {
        Ok(mut server) => drop(tokio::io::copy_bidirectional(&mut client, &mut server).await),
        Err(reason) => {
            client
                .write_all(format!("HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n{reason}\n").as_bytes())
                .await?
        }
    }
    Ok(())
}

/// Where a request is going, and what is to be sent there first.
struct Opening {
    url: Url,
    is_tunnel: bool,
    bytes: Vec<u8>,
}

/// Gives nothing while the head is not whole.
fn parse(received: &[u8]) -> anyhow::Result<Option<Opening>> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = request.parse(received)? else { return Ok(None) };
    let (method, target) = (request.method.unwrap_or_default(), request.path.unwrap_or_default());
    let (is_tunnel, mut head) = (method == "CONNECT", String::new());
    let url = Url::parse(&if is_tunnel { format!("https://{target}") } else { target.into() })?;
    if !is_tunnel {
        write!(
            head,
            "{method} {}{}{} HTTP/1.1\r\n",
            url.path(),
            url.query().map_or("", |_| "?"),
            url.query().unwrap_or_default()
        )?;
        for header in request.headers.iter().filter(|header| !header.name.to_lowercase().ends_with("connection")) {
            write!(head, "{}: {}\r\n", header.name, String::from_utf8_lossy(header.value))?;
        }
        // The client's next request may be for another host.
        head += "Connection: close\r\n\r\n";
    }
    Ok(Some(Opening { url, is_tunnel, bytes: [head.as_bytes(), &received[length..]].concat() }))
}

async fn connect(ctx: &Context, client: &mut TcpStream) -> anyhow::Result<TcpStream> {
    let mut received = Vec::with_capacity(MAX_HEAD_BYTES);
    let Opening { url, is_tunnel, bytes } = loop {
        ensure!(received.len() < MAX_HEAD_BYTES && client.read_buf(&mut received).await? > 0, "The request has no end");
        if let Some(opening) = parse(&received)? {
            break opening;
        }
    };
    let (host, port) = url.host_str().zip(url.port_or_known_default()).context("The request names no host")?;
    if !ctx.settings.sandbox.network.admits(host, port) {
        bail!("{host}:{port} is not among the hosts that the operator allows in TRAMA_SANDBOX_NETWORK");
    }
    let addresses = ctx.settings.guard.addresses(host.trim_matches(['[', ']']), port).await?;
    let mut server = TcpStream::connect(&addresses[..]).await?;
    [&*client, &server].iter().try_for_each(|stream| stream.set_nodelay(true))?;
    if is_tunnel {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    server.write_all(&bytes).await?;
    Ok(server)
}
