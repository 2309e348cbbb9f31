//! A sandbox on this machine: new namespaces, the system's programs to read, and a file system in memory.

use std::{
    io::{self, IoSliceMut, Write},
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::Context;
use async_trait::async_trait;
use bytes::Bytes;
use command_fds::{CommandFdExt, FdMapping};
use futures::{SinkExt, StreamExt};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use tokio::{io::Interest, net::UnixStream, process::Child, sync::OwnedSemaphorePermit};
use tokio_util::{
    codec::{Framed, LengthDelimitedCodec},
    task::AbortOnDropHandle,
};
use trama_sandbox::{HOME, MAX_MESSAGE, PROJECT, PROXY_PORT, ROOT};
use trama_shared::{Ctx, input::clip, settings::Machine};

use super::{Link, proxy};

const PROGRAMS: [&str; 8] = ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share"];
/// What programs need of `/etc`. The rest of it may hold the operator's secrets.
const SETTINGS: [&str; 11] = [
    "alternatives",
    "ld.so.cache",
    "ssl/certs",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
    "pki/tls/certs",
    "pki/ca-trust",
    "ca-certificates",
    "crypto-policies",
    "services",
    "protocols",
];
const OWN_FILES: [(&str, &str); 4] = [
    ("/etc/gitconfig", "[user]\nname = Trama\nemail = agent@trama.invalid\n"),
    ("/etc/passwd", "agent:x:1000:1000::/work/home:/bin/sh\n"),
    ("/etc/group", "agent:x:1000:\n"),
    ("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
];
const GUEST: &str = "/run/trama";
const SHARED_MEMORY_BYTES: u64 = 64 * 1024 * 1024;
const TIME_TO_START: Duration = Duration::from_secs(30);

fn command(machine: &Machine, disk_bytes: u64, has_network: bool) -> anyhow::Result<Command> {
    let mut bwrap = Command::new(which::which("bwrap").or_else(|_| which::which("/usr/bin/bwrap"))?);
    bwrap.env_clear().args(["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]);
    bwrap.args([
        "--uid",
        "1000",
        "--gid",
        "1000",
        "--hostname",
        "sandbox",
        "--as-pid-1",
        "--die-with-parent",
        "--new-session",
    ]);
    bwrap.args(["--proc", "/proc", "--dev", "/dev"]);
    for (place, bytes) in [(ROOT, disk_bytes), ("/tmp", disk_bytes / 2), ("/dev/shm", SHARED_MEMORY_BYTES)] {
        bwrap.args(["--size", &bytes.to_string(), "--tmpfs", place]);
    }
    show_programs(&mut bwrap, machine);
    let mut pipes = Vec::new();
    for (child_fd, (path, text)) in (3..).zip(OWN_FILES) {
        let (reader, mut writer) = io::pipe()?;
        writer.write_all(text.as_bytes())?;
        bwrap.args(["--file", &child_fd.to_string(), path]);
        pipes.push(FdMapping { parent_fd: reader.into(), child_fd });
    }
    bwrap.fd_mappings(pipes)?.arg("--ro-bind").arg(&machine.guest).arg(GUEST);
    // Both are in memory, and have no limit of size.
    bwrap.args(["--remount-ro", "/dev", "--remount-ro", "/", "--dir", PROJECT, "--dir", HOME, "--chdir", "/"]);

    let tools = machine.tools.iter().flat_map(|folder| [folder.join("bin"), folder.clone()]);
    let usual = [&format!("{HOME}/.local/bin"), "/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from);
    bwrap.env("PATH", std::env::join_paths(tools.chain(usual))?).envs([
        ("HOME", HOME),
        ("LANG", "C.UTF-8"),
        ("CI", "1"),
    ]);
    if has_network {
        let proxy = format!("http://127.0.0.1:{PROXY_PORT}");
        for (name, value) in [("http_proxy", &*proxy), ("https_proxy", &proxy), ("no_proxy", "localhost,127.0.0.1")] {
            bwrap.env(name, value).env(name.to_uppercase(), value);
        }
        bwrap.env("NODE_USE_ENV_PROXY", "1");
    }
    bwrap.arg(GUEST).stdin(Stdio::null()).stdout(Stdio::null());
    Ok(bwrap)
}

fn show_programs(bwrap: &mut Command, machine: &Machine) {
    let system =
        ["/", "/usr", "/usr/local"].into_iter().flat_map(|root| PROGRAMS.map(|name| Path::new(root).join(name)));
    let settings = SETTINGS.map(|name| Path::new("/etc").join(name));
    let shown = Vec::from_iter(system.chain(settings).chain(machine.tools.iter().cloned()));
    for path in &shown {
        match path.read_link() {
            Ok(target) => bwrap.arg("--symlink").arg(target).arg(path),
            Err(_) => bwrap.arg("--ro-bind-try").args([path, path]),
        };
    }
    let mut hidden = Vec::from_iter(machine.hidden.iter().filter_map(|path| path.canonicalize().ok()));
    hidden.retain(|path| shown.iter().any(|folder| path.starts_with(folder) && path != folder));
    hidden.sort();
    hidden.dedup_by(|inner, outer| inner.starts_with(outer));
    for path in hidden {
        match path.is_dir() {
            true => bwrap.arg("--tmpfs").arg(&path).arg("--remount-ro").arg(&path),
            false => bwrap.args(["--ro-bind", "/dev/null"]).arg(&path),
        };
    }
}

/// It is tried once, when it is first asked about, which takes some milliseconds.
pub fn problem(machine: &Machine) -> Option<&str> {
    let try_it = || match command(machine, SHARED_MEMORY_BYTES, false)
        .and_then(|mut bwrap| Ok(bwrap.arg("--version").output()?))
    {
        Ok(output) if output.status.success() => None,
        Ok(output) => Some(format!(
            "Bubblewrap 0.8 or later is needed, with user namespaces. It says: {}",
            clip(String::from_utf8_lossy(&output.stderr).trim(), 300)
        )),
        Err(_) => Some("Bubblewrap is not installed. The operator installs it, and starts Trama again".into()),
    };
    machine.problem.get_or_init(try_it).as_deref()
}

/// The guest is the first process of its namespace, so all that it has started ends with it.
pub struct Jail {
    messages: Framed<UnixStream, LengthDelimitedCodec>,
    bwrap: Child,
    _proxy: Option<AbortOnDropHandle<()>>,
    _place: OwnedSemaphorePermit,
}

pub async fn start(ctx: &Ctx, machine: &Machine) -> anyhow::Result<Jail> {
    let (settings, place) = (&ctx.settings.sandbox, machine.places.clone().acquire_owned().await?);
    let (ours, theirs) = UnixStream::pair()?;
    let theirs = theirs.into_std()?;
    theirs.set_nonblocking(false)?;
    let bwrap = tokio::process::Command::from(command(machine, settings.disk_bytes, settings.network.is_on())?)
        .arg("sandbox-guest")
        .stdin(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let greeting = tokio::time::timeout(TIME_TO_START, ours.async_io(Interest::READABLE, || receive_socket(&ours)));
    let listener = std::net::TcpListener::from(greeting.await??.context("the guest ended as it started")?);
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let proxy =
        settings.network.is_on().then(|| AbortOnDropHandle::new(tokio::spawn(proxy::serve(ctx.clone(), listener))));
    let messages = LengthDelimitedCodec::builder().max_frame_length(MAX_MESSAGE).new_framed(ours);
    Ok(Jail { messages, bwrap, _proxy: proxy, _place: place })
}

fn receive_socket(guest: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    recvmsg(guest, &mut [IoSliceMut::new(&mut [0])], &mut extra, RecvFlags::CMSG_CLOEXEC)?;
    let socket = |message| if let RecvAncillaryMessage::ScmRights(mut all) = message { all.next() } else { None };
    Ok(extra.drain().find_map(socket))
}

#[async_trait]
impl Link for Jail {
    async fn exchange(&mut self, request: Vec<u8>) -> anyhow::Result<Bytes> {
        self.messages.send(Bytes::from(request)).await?;
        Ok(self.messages.next().await.context("the guest has ended")??.freeze())
    }

    async fn close(mut self: Box<Self>) {
        self.bwrap.kill().await.ok();
    }
}
