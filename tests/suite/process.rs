//! The real binary, with real signals.

use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use trama::DataFolder;
use trama_shared::{records::format::Format, store::Write};
use trama_tests::{
    OWNER_EMAIL, PASSWORD, Process, column, eventually,
    model::{Answer, Model},
    text,
};

const BINARY: &str = env!("CARGO_BIN_EXE_trama");

#[tokio::test]
async fn the_first_start_gives_a_token_and_a_link_and_the_data_outlives_it() {
    let (data, model) = (TempDir::new().unwrap(), Model::start().await);
    let start = async || Process::start(BINARY, &data.path().join("new folder"), &model.variables()).await;
    let server = start().await.unwrap();
    let (owner, link) =
        (server.client().with_token(server.printed("TOKEN=").unwrap()), server.printed("#setup=").unwrap());
    assert!(server.greeting.contains(&format!("curl {}/api/v1/me", server.url)));
    let message = owner.say(&owner.general().await, "@scout hi").await;
    owner.answer_to(&message).await;
    assert!(start().await.err().unwrap().contains("another server is using"));

    let long_poll = owner.get("me/mentions?wait_ms=25000");
    let stop = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        server.stop().await
    };
    let (poll, (status, log)) = tokio::join!(long_poll, stop);
    assert!(poll.status == 200 && status.success() && log.is_empty(), "{log}");

    let server = start().await.unwrap();
    assert_eq!((server.printed("TOKEN="), server.printed("#setup=")), (None, Some(link.clone())));
    let form = json!({"token": link, "email": OWNER_EMAIL, "username": "ana", "password": PASSWORD});
    server.client().post("auth/setup", form).await.ok();
    let signed_in = server.client().log_in(OWNER_EMAIL).await;
    assert_eq!(column(&signed_in.replies(&message).await, "body"), ["You said: scout hi"]);
    assert_eq!(owner.at(&server.url).get("me").await.ok()["mention"], "@ana");
    server.kill().await;

    let server = start().await.unwrap();
    assert_eq!(server.printed("#setup="), None);
    signed_in.at(&server.url).get("auth/me").await.ok();
}

#[tokio::test]
async fn the_owner_can_come_from_the_environment_and_bad_settings_are_named() {
    let data = TempDir::new().unwrap();
    let owner = [("TRAMA_OWNER_EMAIL", "Ana.B@Example.com".to_owned()), ("TRAMA_OWNER_PASSWORD", PASSWORD.into())];
    let mistakes = [
        ("TRAMA_MODEL", "gpt"),
        ("TRAMA_REGISTRATION", "yes"),
        ("OPENAI_BASE_URL", "localhost:1"),
        ("TRAMA_OWNER_PASSWORD", "short"),
    ];
    for (name, value) in mistakes {
        let complaint =
            Process::start(BINARY, data.path(), &[owner[0].clone(), (name, value.into())]).await.err().unwrap();
        assert!(complaint.contains(name), "{complaint}");
    }
    let server = Process::start(BINARY, data.path(), &owner).await.unwrap();
    assert_eq!((server.printed("TOKEN="), server.printed("#setup=")), (None, None));
    assert_eq!(server.client().log_in("ana.b@example.com").await.get("me").await.ok()["mention"], "@anab");
}

#[tokio::test]
async fn data_of_a_newer_format_is_refused() {
    let data = TempDir::new().unwrap();
    {
        let folder = DataFolder::open(data.path()).unwrap();
        let store = folder.store(folder.table().unwrap()).unwrap();
        store.commit(vec![Write::create(Format::key(), &Format { version: 99 })]).await.unwrap();
        store.settle().await.unwrap();
    }
    let complaint = eventually("the database to close", async || {
        Process::start(BINARY, data.path(), &[]).await.err().filter(|said| !said.contains("locked"))
    })
    .await;
    assert!(complaint.contains("format version 99"), "{complaint}");
}

#[tokio::test]
async fn kill_9_at_any_moment_ends_in_one_answer_for_each_post() {
    const ROUNDS: usize = 24;
    let (data, model, mut random) = (TempDir::new().unwrap(), Model::start().await, fastrand::Rng::with_seed(9));
    model.script(|prompt| Answer::say(prompt.question().replace('@', "")).after(Duration::from_millis(10)));
    let start = async || Process::start(BINARY, data.path(), &model.variables()).await.unwrap();
    let mut server = start().await;
    let owner = server.client().with_token(server.printed("TOKEN=").unwrap());
    let path = format!("channels/{}/messages", owner.general().await);

    for round in 0..ROUNDS {
        let (client, body) =
            (owner.at(&server.url).with_key(round.to_string()), json!({"body": format!("@scout {round}")}));
        let (delay, asked) = (Duration::from_micros(random.u64(..60_000)), model.prompts().len());
        let kill = async {
            // Whatever the machine's speed, a third of the kills fall inside the model call.
            if round % 3 == 0 {
                model.has_been_asked(asked + 1).await
            } else {
                tokio::time::sleep(delay).await
            }
            server.kill().await
        };
        let (first_try, ()) = tokio::join!(client.try_send("POST", &path, body.to_string()), kill);
        server = start().await;
        let posted = client.at(&server.url).post(&path, body).await.ok();
        assert!(first_try.is_err() || posted["receipt"]["replayed"] == true, "an acknowledged post was lost");
        client.at(&server.url).answer_to(&text(&posted["id"])).await;
    }

    let owner = owner.at(&server.url);
    let messages = column(&owner.get(&path).await.ok()["messages"], "id");
    assert_eq!(messages.len(), ROUNDS);
    for (round, message) in messages.iter().enumerate() {
        assert_eq!(column(&owner.replies(message).await, "body"), [format!("scout {round}")]);
    }
}
