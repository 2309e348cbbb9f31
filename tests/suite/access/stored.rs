//! What an earlier release has stored still opens. A fixture is a data folder with one of each thing, and what every
//! read in the access table gave for it.

use std::{fs::File, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use trama_shared::{
    operation::{Effect, Form},
    records::format,
};
use trama_tests::{Client, Setup, text};

use super::{actors, by_route, deployment, rows};

const READS: &str = "reads.json";
/// These describe the running program, and nothing that is stored.
const OF_THE_PROGRAM: [&str; 8] = [
    "list_capabilities",
    "list_tools",
    "get_tool",
    "get_status",
    "list_models",
    "get_model",
    "get_models_health",
    "list_mcp_servers",
];

fn fixture(version: u32) -> PathBuf {
    format!("{}/../../tests/fixtures/format-{version}.tar.gz", env!("CARGO_MANIFEST_DIR")).into()
}

async fn read(client: &Client, name: &str, input: &Value) -> Value {
    let operation = trama_mcp::operation(name).unwrap();
    let route = operation.all_routes().next().unwrap();
    by_route(client, &route, input).await.ok()
}

/// Each value in some JSON, by its pointer.
type Leaves = Vec<(String, Value)>;

fn leaves(value: &Value, at: String) -> Leaves {
    match value {
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, field)| leaves(field, format!("{at}/{}", name.replace('/', "~1")))).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(n, item)| leaves(item, format!("{at}/{n}"))).collect()
        }
        leaf => vec![(at, leaf.clone())],
    }
}

async fn make_fixture() {
    let (app, things) = deployment(&[]).await;
    let owner = actors(&app, 3, things).await.into_iter().find(|actor| actor.door == 'T' && actor.scope == 2).unwrap();
    app.idle().await;
    app.server.file_notes(app.owner.workspace().await).await;
    app.clock.freeze();
    let (other, mut reads) = (app.add_server(0), Vec::new());
    for (operation, row) in rows() {
        let is_plain = operation.all_routes().next().is_some_and(|route| route.form != Form::Download);
        if operation.effect == Effect::Read
            && row.doors.contains('T')
            && is_plain
            && !OF_THE_PROGRAM.contains(&operation.name)
        {
            let input = row.input(&owner.things);
            // What differs between two servers is not from the store.
            let (mut values, others) = (
                leaves(&read(&owner.client, operation.name, &input).await, String::new()),
                read(&owner.client.at(&other.url), operation.name, &input).await,
            );
            values.retain(|(at, value)| others.pointer(at) == Some(value));
            reads.push(json!([operation.name, input, values]));
        }
    }
    let folder = TempDir::new().unwrap();
    app.sqlite().copy_to(&folder.path().join("trama.db")).unwrap();
    let record = json!({"token": owner.client.token, "time": app.ctx.now(), "reads": reads});
    std::fs::write(folder.path().join(READS), record.to_string()).unwrap();
    let file =
        flate2::write::GzEncoder::new(File::create(fixture(format::VERSION)).unwrap(), flate2::Compression::best());
    let mut archive = tar::Builder::new(file);
    archive.mode(tar::HeaderMode::Deterministic);
    archive.append_dir_all(".", folder.path()).and_then(|()| archive.append_dir_all("blobs", app.blobs())).unwrap();
    archive.into_inner().unwrap().finish().unwrap();
}

#[tokio::test]
async fn each_stored_format_gives_what_it_gave() {
    if !fixture(format::VERSION).exists() {
        make_fixture().await;
        panic!("this format had no fixture; commit the one that has been made");
    }
    for version in 2..=format::VERSION {
        let folder = TempDir::new().unwrap();
        tar::Archive::new(flate2::read::GzDecoder::new(File::open(fixture(version)).unwrap())).unpack(&folder).unwrap();
        let record: Value = std::fs::read_to_string(folder.path().join(READS)).unwrap().parse().unwrap();
        let app = Setup::in_folder(folder, &[Setup::ON_SQLITE, Setup::WITH_MAIL]).await;
        app.clock.set(serde_json::from_value(record["time"].clone()).unwrap());
        format::ensure(&app.ctx.store).await.unwrap();
        let (client, mut changed) = (app.anonymous.with_token(text(&record["token"])), Vec::new());
        let reads: Vec<(String, Value, Leaves)> = serde_json::from_value(record["reads"].clone()).unwrap();
        assert!(reads.len() > 60);
        for (name, input, values) in reads {
            let now = read(&client, &name, &input).await;
            let lost = values.into_iter().filter(|(at, value)| now.pointer(at) != Some(value));
            changed.extend(
                lost.take(3).map(|(at, value)| format!("{name}{at} was {value}, and is {:?}", now.pointer(&at))),
            );
        }
        assert!(changed.is_empty(), "{}", changed.join("\n"));
    }
}
