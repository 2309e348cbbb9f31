//! A scripted server that speaks OpenAI's chat completions.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    routing::post,
    serve::ListenerExt,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use crate::{PATIENCE, text};

/// A request to the model.
#[derive(Clone)]
pub struct Prompt(pub Value);

impl Prompt {
    /// The contents of the messages with this role, in order.
    pub fn said_by(&self, role: &str) -> Vec<String> {
        let messages = self.0["messages"].as_array().unwrap().iter();
        messages.filter(|message| message["role"] == role).map(|message| text(&message["content"])).collect()
    }

    pub fn question(&self) -> String {
        self.said_by("user").pop().unwrap()
    }
}

pub struct Answer {
    status: u16,
    body: Value,
    delay: Duration,
}

impl Answer {
    fn of(message: Value, finish_reason: &str) -> Self {
        let usage = json!({"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10});
        Self::raw(
            200,
            json!({"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], "usage": usage}),
        )
    }

    pub fn raw(status: u16, body: Value) -> Self {
        Self { status, body, delay: Duration::ZERO }
    }

    pub fn say(content: impl Into<String>) -> Self {
        Self::of(json!({"role": "assistant", "content": content.into()}), "stop")
    }

    /// Each call is a function's name and the text of its arguments.
    pub fn call(calls: &[(&str, String)]) -> Self {
        let call = |(n, (name, arguments))| json!({"id": format!("call_{n}"), "type": "function", "function": {"name": name, "arguments": arguments}});
        let calls = Vec::from_iter(calls.iter().cloned().enumerate().map(call));
        Self::of(json!({"role": "assistant", "content": null, "tool_calls": calls}), "tool_calls")
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

type Script = Box<dyn Fn(&Prompt) -> Answer + Send + Sync>;

#[derive(Clone)]
pub struct Model(Arc<Shared>);

struct Shared {
    url: String,
    script: Mutex<Script>,
    prompts: watch::Sender<Vec<Prompt>>,
    is_paused: watch::Sender<bool>,
}

impl Model {
    /// Until it is given a script, it repeats the question.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let model = Self(Arc::new(Shared {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            script: Mutex::new(Box::new(|prompt| {
                Answer::say(format!("You said: {}", prompt.question().replace('@', "")))
            })),
            prompts: Default::default(),
            is_paused: Default::default(),
        }));
        let router = Router::new()
            .route("/v1/chat/completions", post(complete))
            .layer(DefaultBodyLimit::disable())
            .with_state(model.clone());
        tokio::spawn(axum::serve(listener.tap_io(|stream| stream.set_nodelay(true).unwrap()), router).into_future());
        model
    }

    /// The variables that point a server at this model.
    pub fn variables(&self) -> [(&'static str, String); 2] {
        [("TRAMA_MODEL", "openai/scripted".into()), ("OPENAI_BASE_URL", self.0.url.clone())]
    }

    pub fn script(&self, script: impl Fn(&Prompt) -> Answer + Send + Sync + 'static) {
        *self.0.script.lock() = Box::new(script);
    }

    pub fn prompts(&self) -> Vec<Prompt> {
        self.0.prompts.borrow().clone()
    }

    pub fn forget_prompts(&self) {
        self.0.prompts.send_replace(Vec::new());
    }

    pub async fn has_been_asked(&self, times: usize) {
        let mut prompts = self.0.prompts.subscribe();
        let asked = tokio::time::timeout(PATIENCE, prompts.wait_for(|prompts| prompts.len() >= times)).await;
        assert!(asked.is_ok(), "the model was not asked {times} times");
    }

    /// While it is paused, it takes requests and answers none.
    pub fn pause(&self, is_paused: bool) {
        self.0.is_paused.send_replace(is_paused);
    }
}

async fn complete(State(Model(shared)): State<Model>, Json(request): Json<Value>) -> (StatusCode, Json<Value>) {
    let prompt = Prompt(request);
    let answer = shared.script.lock()(&prompt);
    shared.prompts.send_modify(|prompts| prompts.push(prompt));
    shared.is_paused.subscribe().wait_for(|is_paused| !is_paused).await.unwrap();
    if !answer.delay.is_zero() {
        tokio::time::sleep(answer.delay).await;
    }
    (StatusCode::from_u16(answer.status).unwrap(), Json(answer.body))
}
