use std::time::Duration;

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async, tungstenite};
use trama_tests::{App, text};

struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Socket {
    async fn open(wake: &Value) -> tungstenite::Result<Self> {
        Ok(Self(connect_async(format!("{}/websocket?apikey={}", text(&wake["url"]), text(&wake["key"]))).await?.0))
    }

    async fn next(&mut self) -> Option<Value> {
        serde_json::from_str(self.0.next().await?.ok()?.to_text().ok()?).ok()
    }

    async fn ask(&mut self, frame: Value) -> Value {
        self.0.send(frame.to_string().into()).await.unwrap();
        self.next().await.unwrap()
    }
}

fn channel(wake: &Value) -> String {
    format!("realtime:{}", text(&wake["topic"]))
}

#[tokio::test]
async fn a_mention_pings_both_dialects_and_says_nothing_of_itself() {
    let app = App::start().await;
    let wake = app.owner.invite("ana", "member").await.get("me/wake").await.ok();
    let (mut old, mut new, topic) =
        (Socket::open(&wake).await.unwrap(), Socket::open(&wake).await.unwrap(), channel(&wake));
    let ok = json!({"status": "ok", "response": {}});
    let joined =
        old.ask(json!({"topic": topic, "event": "phx_join", "payload": {}, "ref": "1", "join_ref": "1"})).await;
    assert_eq!(joined, json!({"topic": topic, "event": "phx_reply", "payload": ok, "ref": "1", "join_ref": "1"}));
    assert_eq!(new.ask(json!(["1", "1", topic, "phx_join", {}])).await, json!(["1", "1", topic, "phx_reply", ok]));
    assert_eq!(
        new.ask(json!([null, "2", "phoenix", "heartbeat", {}])).await,
        json!([null, "2", "phoenix", "phx_reply", ok])
    );

    app.owner.say(&app.room, "@ana a secret").await;
    let ping = json!({"type": "broadcast", "event": wake["event"], "payload": {}});
    assert_eq!(
        old.next().await.unwrap(),
        json!({"topic": topic, "event": "broadcast", "payload": ping, "ref": null, "join_ref": null})
    );
    assert_eq!(new.next().await.unwrap(), json!([null, null, topic, "broadcast", ping]));
}

#[tokio::test]
async fn a_key_opens_one_topic_until_it_expires() {
    let app = App::start().await;
    let wake = app.owner.invite("ana", "member").await.get("me/wake").await.ok();
    let mut socket = Socket::open(&wake).await.unwrap();
    let owners = channel(&app.owner.get("me/wake").await.ok());
    assert_eq!(socket.ask(json!(["1", "1", owners, "phx_join", {}])).await[4]["status"], "error");
    assert_eq!(socket.ask(json!(["2", "2", channel(&wake), "phx_join", {}])).await[4]["status"], "ok");

    app.clock.advance(Duration::from_secs(2 * 3600));
    app.owner.say(&app.room, "@ana too late").await;
    assert_eq!(socket.next().await, None);
    for key in [&wake["key"], &json!(app.owner.token)] {
        let refused = Socket::open(&json!({"url": wake["url"], "key": key})).await;
        assert!(matches!(refused, Err(tungstenite::Error::Http(response)) if response.status() == 401));
    }
}
