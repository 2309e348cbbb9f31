//! The two ways in: a socket from the server that started bubblewrap, and HTTP in a MicroVM.

use std::{
    io::{self, IoSlice, Read, Write},
    mem::MaybeUninit,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::{fd::AsFd, unix::net::UnixStream},
    sync::Arc,
};

use axum::{Router, extract::DefaultBodyLimit, routing::post};
use bytes::Bytes;
use parking_lot::Mutex;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use super::Guest;
use crate::{MAX_MESSAGE, PROXY_PORT};

/// It first sends one byte, with the proxy's listening socket. Then each message follows its length.
pub fn socket(mut guest: Guest) -> anyhow::Result<()> {
    let mut server = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    hand_over(&server, TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT))?)?;
    let mut length = [0; 4];
    while server.read_exact(&mut length).is_ok() {
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        server.read_exact(&mut request)?;
        let reply = guest.answer(&request);
        server.write_all(&(reply.len() as u32).to_be_bytes())?;
        server.write_all(&reply)?;
    }
    Ok(())
}

fn hand_over(server: &UnixStream, listener: TcpListener) -> io::Result<()> {
    let (sockets, mut space) = ([listener.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut extra = SendAncillaryBuffer::new(&mut space);
    extra.push(SendAncillaryMessage::ScmRights(&sockets));
    Ok(sendmsg(server, &[IoSlice::new(&[0])], &mut extra, SendFlags::empty()).map(drop)?)
}

/// Lambda checks each request's token before it gets here.
#[tokio::main(flavor = "current_thread")]
pub async fn http(guest: Guest, address: SocketAddr) -> anyhow::Result<()> {
    let guest = Arc::new(Mutex::new(guest));
    let answer = async move |request: Bytes| guest.lock().answer(&request);
    let router = Router::new().route("/", post(answer).get("ready")).layer(DefaultBodyLimit::max(MAX_MESSAGE));
    Ok(axum::serve(tokio::net::TcpListener::bind(address).await?, router).await?)
}
