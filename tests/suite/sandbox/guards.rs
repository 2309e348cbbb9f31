//! What a command cannot do. Each aims only at files and servers that the test has set up.

use axum::response::IntoResponse;
use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use tar::{EntryType, Header};
use trama_tests::{OWNER_EMAIL, PASSWORD, Process, Site, model::Model};

use super::{TRAMA, files_under, prints, shell, work, workshop};

/// Asks through the proxy, whatever `no_proxy` says.
fn fetch(request: &str) -> String {
    format!(r#"exec 3<>/dev/tcp/127.0.0.1/3128 && env printf '{request}' >&3 && timeout 1 cat <&3"#)
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_command_has_nothing_of_the_server() {
    // The data folder lies within one that commands may read.
    let (tools, model) = (tempfile::tempdir().unwrap(), Model::start().await);
    let data = tools.path().join("data");
    std::fs::write(tools.path().join("shown"), "shown").unwrap();
    let own = [
        ("TRAMA_OWNER_EMAIL", OWNER_EMAIL),
        ("TRAMA_OWNER_PASSWORD", PASSWORD),
        ("OPENAI_API_KEY", "planted-server-key"),
        ("TRAMA_SANDBOX_TOOLS", tools.path().to_str().unwrap()),
    ];
    let variables = [&own.map(|(name, value)| (name, value.to_owned()))[..], &model.variables()].concat();
    let server = Process::start(TRAMA, &data, &variables).await.unwrap();
    let owner = server.client().log_in(OWNER_EMAIL).await;
    owner.act("update_workspace", json!({"features": {"zeroToOne": true}})).await.ok();

    let (port, folder) = (server.url.rsplit(':').next().unwrap(), tools.path().display());
    model.obey(&[
        shell(&format!("cat {folder}/shown; ls -A {folder}/data; cat {folder}/data/secret 2>/dev/null")),
        shell("{ env; cat /proc/*/environ /proc/*/cmdline; } 2>/dev/null | grep -ac '[p]lanted\\|[T]RAMA_\\|[A]WS_'"),
        shell(&format!("(: <>/dev/tcp/127.0.0.1/{port}) 2>/dev/null || echo closed")),
        shell(&format!("({}) 2>/dev/null || echo closed", fetch(&format!("GET {}/health HTTP/1.1\\r\\n\\r\\n", server.url)))),
        shell(&format!("for place in /usr/bin /etc /dev / {folder}; do touch $place/x 2>/dev/null && echo $place; done; kill -9 1; id -un")),
    ]);
    owner.answer_to(&owner.say(&owner.general().await, "@scout go").await).await;
    let results = json!(Vec::from_iter(
        model.last_prompt().said_by("tool").iter().map(|result| result.parse::<serde_json::Value>().unwrap())
    ));
    assert_eq!(trama_tests::column(&results, "output"), ["shown", "0\n", "closed\n", "closed\n", "agent\n"]);
    server.stop().await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_network_leads_only_to_the_operators_hosts_and_makes_a_command_ask() {
    let site = Site::start(|_| Some("from the site".into_response())).await;
    let (host, by_name) = (&site.url["http://".len()..], site.url.replace("127.0.0.1", "localhost"));
    let listed = format!("*, {host}, {}", &by_name["http://".len()..]);
    let get = |url: &str| shell(&fetch(&format!("GET {url}/a?b HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n")));
    for (private, expected) in [("", "private address"), ("127.0.0.1", "from the site")] {
        let app = workshop(&[("TRAMA_SANDBOX_NETWORK", &listed), ("TRAMA_PRIVATE_HOSTS", private)]).await;
        assert_eq!(app.owner.get("tools/shell").await.ok()["humanApprovalPolicy"]["required"], true);
        app.owner.set_policy("shell", "none").await;
        let tunnel = shell(&fetch(&format!("CONNECT {host} HTTP/1.1\\r\\n\\r\\nGET / HTTP/1.0\\r\\n\\r\\n")));
        let done = work(&app, &[get(&site.url), tunnel, get(&app.url)]).await;
        assert!(done.output(0).contains(expected) && done.output(1).contains(expected), "{:?}", done.results);
        assert!(done.output(2).contains("not among the hosts"));
    }
    assert_eq!(*site.visits.lock(), ["/a?b", "/"]);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn no_command_outlives_its_limits() {
    let limits = [("TRAMA_SANDBOX_SECONDS", "20"), ("TRAMA_SANDBOX_MEMORY_MB", "400"), ("TRAMA_SANDBOX_DISK_MB", "8")];
    let app = workshop(&limits).await;
    let calls = [
        // Each is under the limit by itself.
        shell("for n in 1 2 3; do (head -c 200M /dev/zero; sleep 60) | tail -c 200M & done; wait"),
        shell("yes"),
        shell("for n in $(seq 1100); do sleep 60 & done; wait"),
        shell(
            "for place in . /tmp /dev/shm; do head -c 99M /dev/zero > $place/x; rm $place/x; done 2>&1 | grep -c 'No space'",
        ),
        shell("touch lost; truncate -s 1G sparse"),
        shell("(setsid sleep 60 &); nohup sleep 60 & ls"),
        shell("cat /proc/[0-9]*/comm | grep -c sleep"),
    ];
    let done = work(&app, &calls).await;
    for (call, limit) in [(0, "400 MB of memory"), (1, "8 MB of output"), (2, "1024 processes"), (4, "undone")] {
        assert!(done.error(call).contains(limit), "{}", done.error(call));
    }
    assert_eq!([3, 5, 6].map(|call| done.output(call)), ["3", "", "0"]);

    app.owner.act("set_tool_policy", json!({"toolId": "shell", "approval": "none", "timeoutMs": 500})).await.ok();
    let done = work(&app, &[shell("trap '' TERM; echo begun; sleep 600")]).await;
    assert!(done.error(0).contains("0.5 seconds") && done.output(0) == "begun");
}

/// A layer with these paths to remove, and entries of a kind, a path and a link's target.
fn archive(removed: &str, entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (n, (kind, path, target)) in [(EntryType::Regular, "removed", "")].iter().chain(entries).enumerate() {
        let (mut header, content) = (Header::new_old(), if n == 0 { removed } else { "" });
        // The library itself would refuse to write such names.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_saved_archive_cannot_write_outside_its_folder() {
    let (app, outside) = (workshop(&[]).await, tempfile::tempdir().unwrap());
    prints(&app, "touch first").await;
    let [layer] = &files_under(&app.blobs())[..] else { panic!("there should be one layer") };
    let on_the_host = format!("{}/planted", outside.path().display());
    let (file, link) = (EntryType::Regular, EntryType::Symlink);

    std::fs::write(layer, archive("", &[(file, "project/harmless", "")])).unwrap();
    assert_eq!(prints(&app, "ls").await, "harmless");
    for planted in [
        archive("", &[(file, "../tmp/planted", "")]),
        archive("", &[(file, &on_the_host, "")]),
        archive("", &[(link, "project/out", "/tmp"), (file, "project/out/planted", "")]),
        archive("", &[(link, "project/out", "../../tmp"), (file, "project/out/planted", "")]),
        archive("", &[(EntryType::Link, "project/in", "../etc/passwd")]),
        archive("../tmp\0", &[]),
        b"no archive".into(),
    ] {
        std::fs::write(layer, planted).unwrap();
        assert!(work(&app, &[shell("true")]).await.error(0).contains("cannot be restored"));
    }
    assert!(files_under(outside.path()).is_empty());

    app.owner.post(&format!("channels/{}/workspace/rebuild", app.room), json!({})).await.ok();
    let done = work(&app, &[shell("true"), shell("echo afresh")]).await;
    assert!(done.error(0).contains("discarded") && done.output(1) == "afresh");
}
