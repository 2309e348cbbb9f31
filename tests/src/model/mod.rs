//! A scripted server that speaks OpenAI's chat completions, Anthropic's messages and Bedrock's ConverseStream.

pub mod wire;

use std::{io, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Uri},
    response::Response,
    routing::{get, post},
    serve::ListenerExt,
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use crate::{PATIENCE, text};
use wire::Said;

/// A request to the model: its body, its path and its headers.
#[derive(Clone)]
pub struct Prompt(pub Value, pub String, pub HeaderMap);

impl Prompt {
    /// The contents of the messages with this role, in order, in a request to OpenAI.
    pub fn said_by(&self, role: &str) -> Vec<String> {
        let messages = self.0["messages"].as_array().unwrap().iter();
        messages.filter(|message| message["role"] == role).map(|message| text(&message["content"])).collect()
    }

    /// Whether it is this agent's.
    pub fn is_of(&self, handle: &str) -> bool {
        self.said_by("system")[0].contains(&format!("(@{handle})"))
    }

    pub fn question(&self) -> String {
        self.said_by("user").pop().unwrap()
    }
}

pub struct Answer {
    status: u16,
    headers: Vec<(&'static str, String)>,
    content: Content,
    delay: Duration,
    /// What happens after this many events.
    mishap: Option<(usize, Mishap)>,
}

enum Content {
    Said(Said),
    Bytes(&'static str, Vec<Vec<u8>>),
}

#[derive(Clone, Copy)]
pub enum Mishap {
    /// The connection breaks.
    Cut,
    /// The response ends as if nothing were missing.
    End,
    /// Nothing more comes before [`Model::go_on`].
    Stall,
    /// None, but each event is sent by itself.
    Nothing,
}

impl Answer {
    fn of(content: Content) -> Self {
        Self { status: 200, headers: Vec::new(), content, delay: Duration::ZERO, mishap: None }
    }

    pub fn raw(status: u16, body: Value) -> Self {
        Self { status, ..Self::bytes("application/json", vec![body.to_string().into()]) }
    }

    pub fn bytes(media_type: &'static str, chunks: Vec<Vec<u8>>) -> Self {
        Self::of(Content::Bytes(media_type, chunks))
    }

    pub fn say(content: impl Into<String>) -> Self {
        Self::says_and_calls(&[&content.into()], &[])
    }

    /// Each call is a function's name and the text of its arguments.
    pub fn call(calls: &[(&str, String)]) -> Self {
        Self::says_and_calls(&[], calls)
    }

    pub fn says_and_calls(pieces: &[&str], calls: &[(&str, String)]) -> Self {
        let calls = calls.iter().map(|(name, arguments)| (name.to_string(), arguments.clone())).collect();
        Self::of(Content::Said(Said {
            pieces: pieces.iter().map(|piece| piece.to_string()).collect(),
            calls,
            cached_tokens: 0,
        }))
    }

    pub fn with_cached_tokens(mut self, tokens: u64) -> Self {
        if let Content::Said(said) = &mut self.content {
            said.cached_tokens = tokens;
        }
        self
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn with_mishap(self, after_events: usize, mishap: Mishap) -> Self {
        Self { mishap: Some((after_events, mishap)), ..self }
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
    may_go_on: watch::Sender<bool>,
}

impl Model {
    /// Until it is given a script, it repeats the question.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let model = Self(Arc::new(Shared {
            url: format!("http://{}", listener.local_addr().unwrap()),
            script: Mutex::new(Box::new(|prompt| {
                Answer::say(format!("You said: {}", prompt.question().replace('@', "")))
            })),
            prompts: Default::default(),
            is_paused: Default::default(),
            may_go_on: Default::default(),
        }));
        let router = Router::new()
            .route("/v1/chat/completions", post(complete))
            .route("/v1/messages", post(complete))
            .route("/model/{id}/converse-stream", post(complete))
            .route("/v1/models", get(Json(json!({"data": []}))))
            .layer(DefaultBodyLimit::disable())
            .with_state(model.clone());
        tokio::spawn(axum::serve(listener.tap_io(|stream| stream.set_nodelay(true).unwrap()), router).into_future());
        model
    }

    /// The variables that point a server at this model.
    pub fn variables(&self) -> [(&'static str, String); 7] {
        [
            ("TRAMA_MODEL", "openai/scripted".into()),
            ("OPENAI_BASE_URL", format!("{}/v1", self.0.url)),
            ("ANTHROPIC_BASE_URL", self.0.url.clone()),
            ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", self.0.url.clone()),
            ("AWS_REGION", "eu-west-1".into()),
            ("AWS_ACCESS_KEY_ID", "test".into()),
            ("AWS_SECRET_ACCESS_KEY", "test".into()),
        ]
    }

    /// Gives these answers in turn, and then says "Done."
    pub fn answer_with(&self, answers: impl IntoIterator<Item = Answer>) {
        let answers = Mutex::new(Vec::from_iter(answers).into_iter());
        self.script(move |_| answers.lock().next().unwrap_or_else(|| Answer::say("Done.")));
    }

    /// In each run it makes these calls, and then says what they gave.
    pub fn obey(&self, calls: &[(&'static str, Value)]) {
        let calls = Vec::from_iter(calls.iter().map(|(name, input)| (*name, input.to_string())));
        self.script(move |prompt| match prompt.said_by("tool") {
            results if results.is_empty() => Answer::call(&calls),
            results => Answer::say(results.join("\n").replace('@', "")),
        });
    }

    pub fn go_on(&self) {
        self.0.may_go_on.send_replace(true);
    }

    pub fn last_prompt(&self) -> Prompt {
        self.0.prompts.borrow().last().unwrap().clone()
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

async fn complete(
    State(Model(shared)): State<Model>,
    uri: Uri,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let prompt = Prompt(request, uri.path().into(), headers);
    let answer = shared.script.lock()(&prompt);
    shared.prompts.send_modify(|prompts| prompts.push(prompt));
    shared.is_paused.subscribe().wait_for(|is_paused| !is_paused).await.unwrap();
    if !answer.delay.is_zero() {
        tokio::time::sleep(answer.delay).await;
    }
    let (media_type, events) = match answer.content {
        Content::Said(said) => wire::encode(uri.path(), &said),
        Content::Bytes(media_type, chunks) => (media_type, chunks),
    };
    let body = match answer.mishap {
        None => events.concat().into(),
        Some((at, mishap)) => trickle(events, at, mishap, shared.may_go_on.subscribe()),
    };
    let response = Response::builder().status(answer.status).header("content-type", media_type);
    answer
        .headers
        .into_iter()
        .fold(response, |response, (name, value)| response.header(name, value))
        .body(body)
        .unwrap()
}

fn trickle(mut events: Vec<Vec<u8>>, at: usize, mishap: Mishap, may_go_on: watch::Receiver<bool>) -> Body {
    if let Mishap::End = mishap {
        events.truncate(at);
    }
    Body::from_stream(stream::iter(events).enumerate().then(move |(n, event)| {
        let mut may_go_on = may_go_on.clone();
        async move {
            // So that what came before has been flushed.
            tokio::time::sleep(Duration::from_millis(1)).await;
            match mishap {
                Mishap::Cut if n == at => return Err(io::Error::other("cut")),
                Mishap::Stall if n == at => drop(may_go_on.wait_for(|may| *may).await),
                _ => {}
            }
            Ok(event)
        }
    }))
}
