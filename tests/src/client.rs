//! An HTTP client that acts as one member.

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use trama_shared::ids::WorkspaceId;

use crate::{Events, PASSWORD, column, contract, encoded, eventually, text};

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub url: String,
    pub token: Option<String>,
    pub(crate) headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
    pub bytes: Vec<u8>,
}

impl Reply {
    /// The body of a success, out of its envelope if it has one.
    #[track_caller]
    pub fn ok(mut self) -> Value {
        assert!(self.status < 300, "expected a success, got {}: {}", self.status, self.body);
        self.body.get_mut("data").map(Value::take).unwrap_or(self.body)
    }

    /// The message of a failure with this status and code.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> String {
        assert_eq!((self.status, self.body["error"]["code"].as_str()), (status, Some(code)), "{}", self.body);
        text(&self.body["error"]["message"])
    }

    /// A figure from the `Server-Timing` header: `calls`, `rounds`, `rru` or `wru`.
    pub fn cost(&self, name: &str) -> f64 {
        crate::stack::only_in_process("Server-Timing");
        figure(self.headers["server-timing"].to_str().unwrap(), name)
    }
}

/// One of a meter's figures.
pub fn figure(timing: &str, name: &str) -> f64 {
    let figure = timing.split(['"', ' ']).find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
    figure.unwrap().parse().unwrap()
}

/// One that is made beforehand, for any client to send.
#[derive(Clone, Default)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Client {
    pub fn anonymous(url: &str) -> Self {
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .tls_certs_only([])
            .build()
            .unwrap();
        Self { http, url: url.into(), token: None, headers: Vec::new() }
    }

    pub fn with_token(&self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    pub fn with_header(&self, name: &'static str, value: impl Into<String>) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.into()));
        client
    }

    pub fn with_key(&self, key: impl Into<String>) -> Self {
        self.with_header("idempotency-key", key)
    }

    /// The same member, calling another server.
    pub fn at(&self, url: &str) -> Self {
        Self { url: url.into(), ..self.clone() }
    }

    pub(crate) async fn open(
        &self,
        method: &str,
        path: &str,
        body: impl Into<reqwest::Body>,
    ) -> reqwest::Result<reqwest::Response> {
        let mut request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url)).body(body);
        for (name, value) in
            self.token.iter().map(|token| ("authorization", format!("Bearer {token}"))).chain(self.headers.clone())
        {
            request = request.header(name, value);
        }
        request.send().await
    }

    pub async fn stream(&self, question: Value) -> Events {
        Events::new(self.open("POST", "/api/v1/chat/stream", question.to_string()).await.unwrap())
    }

    /// A path that does not begin with a slash is under `/api/v1/`. It fails if the server does not answer.
    pub async fn try_send(&self, method: &str, path: &str, body: impl Into<reqwest::Body>) -> reqwest::Result<Reply> {
        let path = if path.starts_with('/') { path.into() } else { format!("/api/v1/{path}") };
        let response = self.open(method, &path, body).await?;
        let (status, headers, bytes) =
            (response.status().as_u16(), response.headers().clone(), response.bytes().await?);
        let reply = Reply {
            status,
            headers,
            body: serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()),
            bytes: bytes.into(),
        };
        // Another host is an app's.
        if self.headers.iter().all(|(name, _)| *name != "host") {
            contract::check(method, &path, &reply);
        }
        Ok(reply)
    }

    pub async fn send(&self, method: &str, path: &str, body: impl Into<reqwest::Body>) -> Reply {
        self.try_send(method, path, body).await.unwrap()
    }

    pub async fn request(&self, request: &Request) -> Reply {
        let client = Self { headers: [&self.headers[..], &request.headers].concat(), ..self.clone() };
        client.send(&request.method, &request.path, request.body.clone()).await
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "").await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, body.to_string()).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.send("PUT", path, body.to_string()).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        self.send("PATCH", path, body.to_string()).await
    }

    /// Every page of a list, whose path has a query, and whose items are in `field`.
    pub async fn pages(&self, path: &str, field: &str) -> Value {
        let (mut all, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page = self.get(&format!("{path}&cursor={}", cursor.replace('#', "%23"))).await.body;
            all.append(page[field].as_array_mut().unwrap());
            if page["hasMore"] == false {
                return all.into();
            }
            cursor = text(&page["cursor"]);
        }
    }

    /// The bodies of all the messages that a query finds.
    pub async fn search(&self, query: &str) -> Vec<String> {
        column(&self.pages(&format!("search?limit=100&q={}", encoded(query)), "messages").await, "body")
    }

    pub async fn edit(&self, message: &str, body: &str) {
        self.patch(&format!("messages/{message}"), json!({"body": body})).await.ok();
    }

    pub async fn delete(&self, message: &str) {
        self.act("delete_message", json!({"messageId": message})).await.ok();
    }

    pub async fn open_dm(&self, members: &[&str]) -> String {
        text(&self.act("open_dm", json!({"memberIds": members})).await.ok()["channelId"])
    }

    /// Uploads a file, and gives its id.
    pub async fn upload(&self, room: &str, name: &str, content: &[u8]) -> String {
        let path = format!("channels/{room}/files?name={}", encoded(name));
        text(&self.send("POST", &path, content.to_vec()).await.ok()["id"])
    }

    /// Makes something by an action, and gives its `id`.
    pub async fn make(&self, action: &str, input: Value) -> String {
        text(&self.act(action, input).await.ok()["id"])
    }

    pub async fn workspace(&self) -> WorkspaceId {
        text(&self.get("me").await.ok()["workspaceId"]).parse().unwrap()
    }

    pub async fn act(&self, action: &str, input: Value) -> Reply {
        self.post(&format!("actions/{action}"), input).await
    }

    pub async fn log_in(&self, email: &str) -> Client {
        self.signed_in(self.post("auth/login", json!({"email": email, "password": PASSWORD})).await)
    }

    pub fn signed_in(&self, reply: Reply) -> Client {
        self.with_token(text(&reply.ok()["accessToken"]))
    }

    /// The same member, with a new personal token.
    pub async fn connect(&self, scope: &str) -> Client {
        let made =
            self.act("create_connection", json!({"name": "test", "scopes": [format!("workspace:{scope}")]})).await;
        self.with_token(text(&made.ok()["token"]))
    }

    /// Invites and registers a person, and gives their client.
    pub async fn invite(&self, name: &str, role: &str) -> Client {
        let token = self
            .act("create_invitation", json!({"role": role, "confirm": "change workspace ownership"}))
            .await
            .ok()["token"]
            .take();
        let form = json!({"email": format!("{name}@example.com"), "username": name, "password": PASSWORD, "inviteToken": token});
        self.signed_in(self.post("auth/register", form).await)
    }

    /// Calls an MCP tool as the existing agent daemon does, with no handshake. Gives the tool's JSON.
    pub async fn tool(&self, name: &str, arguments: Value) -> Value {
        self.rpc("tools/call", json!({"name": name, "arguments": arguments})).await.ok()["result"]["structuredContent"]
            .take()
    }

    pub async fn rpc(&self, method: &str, params: Value) -> Reply {
        self.post("/api/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).await
    }

    /// Adds an external agent, and gives its id and a client with its token.
    pub async fn connect_agent(&self, name: &str, room: Option<&str>) -> (String, Client) {
        let id = text(&self.act("create_agent", json!({"name": name, "kind": "external"})).await.ok()["agentId"]);
        let made = self.act("create_agent_token", json!({"agentId": id, "channelId": room})).await.ok();
        (id, self.with_token(text(&made["token"])))
    }

    /// A client that sends a new API key and no bearer token.
    pub async fn api_key(&self, input: Value) -> Client {
        let key = text(&self.post("auth/api-key", input).await.ok()["apiKey"]);
        Client { token: None, ..self.with_header("x-api-key", key) }
    }

    pub async fn id(&self) -> String {
        text(&self.get("me").await.ok()["userId"])
    }

    pub async fn add_agent(&self, name: &str) -> String {
        self.hire(name, json!({})).await
    }

    pub async fn add_room(&self, name: &str, visibility: &str) -> String {
        text(&self.act("create_channel", json!({"name": name, "visibility": visibility})).await.ok()["channelId"])
    }

    pub async fn seat(&self, room: &str, member: &str) {
        self.act("add_channel_member", json!({"channelId": room, "memberId": member})).await.ok();
    }

    pub async fn general(&self) -> String {
        let rooms = self.get("channels").await.ok();
        text(&rooms["channels"].as_array().unwrap().iter().find(|room| room["name"] == "general").unwrap()["id"])
    }

    /// Posts, and gives the message's id.
    pub async fn say(&self, room: &str, body: &str) -> String {
        text(&self.post(&format!("channels/{room}/messages"), json!({"body": body})).await.ok()["id"])
    }

    pub async fn reply(&self, room: &str, parent: &str, body: &str) -> String {
        text(
            &self.post(&format!("channels/{room}/messages"), json!({"body": body, "parent_id": parent})).await.ok()["id"],
        )
    }

    async fn replies_where(&self, message: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let thread = self.get(&format!("threads/{message}?limit=200")).await.ok();
        thread["replies"].as_array().unwrap().iter().filter(|reply| is_wanted(&reply["kind"])).cloned().collect()
    }

    /// Without the cards of runs.
    pub async fn replies(&self, message: &str) -> Value {
        self.replies_where(message, |kind| !["progress", "approval", "plan"].iter().any(|card| kind == card)).await
    }

    pub async fn cards(&self, message: &str, kind: &str) -> Value {
        self.replies_where(message, |other| other == kind).await
    }

    /// The first card of this kind in a message's thread, once there is one.
    pub async fn card(&self, message: &str, kind: &str) -> Value {
        eventually("a card in the thread", async || self.cards(message, kind).await.get(0).cloned()).await
    }

    /// Decides an approval from what its card says.
    pub async fn decide_card(&self, card: &Value, decision: &str, always: bool) -> Reply {
        let asked = &card["approval"];
        let path = format!("runtime/runs/{}/human-tasks/{}/decision", text(&card["run_id"]), text(&asked["taskId"]));
        let body = json!({"decision": decision, "expectedRevision": asked["revision"], "expectedSubjectHash": asked["subjectHash"], "alwaysAllow": always});
        self.with_key(format!("{decision} {}", asked["taskId"])).post(&path, body).await
    }

    /// Adds a hosted agent with these settings, and gives its id.
    pub async fn hire(&self, name: &str, mut settings: Value) -> String {
        (settings["name"], settings["kind"]) = (name.into(), "hosted".into());
        text(&self.act("create_agent", settings).await.ok()["agentId"])
    }

    /// The first reply in a message's thread, once there is one.
    pub async fn answer_to(&self, message: &str) -> Value {
        eventually("an answer in the thread", async || self.replies(message).await.get(0).cloned()).await
    }

    /// The bodies of the first page of the inbox.
    pub async fn inbox(&self) -> Vec<String> {
        column(&self.get("me/mentions?limit=200").await.ok()["mentions"], "body")
    }

    pub async fn start_run(&self, session: &str, key: &str, request: Value) -> Reply {
        self.with_key(key).post(&format!("runtime/sessions/{session}/commands/start-run"), request).await
    }

    /// The run that a command started, once it has ended.
    pub async fn ended(&self, command: &Value) -> Value {
        let path = format!("runtime/runs/{}?wait_ms=25000", text(&command["targetRunId"]));
        eventually("a run to end", async || {
            Some(self.get(&path).await.ok()).filter(|run| run.get("completedAt").is_some())
        })
        .await
    }

    /// The same, once it has ended or waits for someone.
    pub async fn at_rest(&self, run: &Value) -> Value {
        let path = format!("runtime/runs/{}?wait_ms=25000", text(run));
        eventually("a run to rest", async || {
            Some(self.get(&path).await.ok()).filter(|run| run["status"] != "queued" && run["status"] != "running")
        })
        .await
    }

    /// A run's pending human tasks, once it waits for them.
    pub async fn pending_tasks(&self, run: &Value) -> Vec<Value> {
        assert_eq!(self.at_rest(run).await["status"], "waiting_human");
        let all = self.get("runtime/human-tasks").await.ok();
        all.as_array().unwrap().iter().filter(|task| task["runId"] == *run).cloned().collect()
    }

    pub async fn decide(&self, task: &Value, decision: &str) -> Reply {
        let path = format!("runtime/runs/{}/human-tasks/{}/decision", text(&task["runId"]), text(&task["taskId"]));
        let body = json!({"decision": decision, "expectedRevision": task["revision"], "expectedSubjectHash": task["subjectHash"]});
        self.with_key(format!("{decision} {}", task["taskId"])).post(&path, body).await
    }

    pub async fn execute(&self, tool: &str, params: Value) -> Reply {
        self.post("tools/execute", json!({"name": tool, "params": params})).await
    }

    pub async fn set_policy(&self, tool: &str, approval: &str) {
        self.act("set_tool_policy", json!({"toolId": tool, "approval": approval})).await.ok();
    }

    /// A view of a run, such as `fsm`.
    pub async fn view(&self, run: &Value, view: &str) -> Value {
        self.get(&format!("runtime/runs/{}/{view}", text(run))).await.ok()
    }

    pub async fn events(&self, run: &Value) -> Value {
        self.get(&format!("runtime/runs/{}/events", text(run))).await.ok()
    }
}
