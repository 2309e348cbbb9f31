//! The request for each operation through each of its doors, as someone who may make it.

use std::sync::Arc;

use serde_json::{Value, json};
use trama_shared::{
    http::file::Bytes,
    operation::{Effect, Form, Operation, Route},
};

use super::{Things, deployment, of_a_person, rows};
use crate::{App, Browser, Client, OWNER_EMAIL, Request, encoded, text};

/// The first has been done already, and the second needs Stripe. Both have tests of their own.
const IMPOSSIBLE: [&str; 2] = ["set_up", "create_checkout"];

pub fn by_route(route: &Route, input: &Value) -> Request {
    let (mut path, mut fields, mut headers) = (route.path.clone(), serde_json::Map::new(), Vec::new());
    for (field, value) in input.as_object().unwrap() {
        let name = route.spell(field);
        if route.has_in_path(&name) {
            path = path.replace(&format!("{{{name}}}"), &text(value));
        } else if let Some(header) = route.header_for(field) {
            headers.push((header, text(value)));
        } else {
            fields.insert(name, value.clone());
        }
    }
    let method = route.method.name().to_uppercase();
    if route.takes_json() {
        return Request { method, path, headers, body: Value::from(fields).to_string().into() };
    }
    let content = fields.remove("content").map(|content| Bytes::try_from(text(&content)).unwrap().0);
    let query = String::from_iter(fields.iter().map(|(name, value)| format!("{name}={}&", encoded(&text(value)))));
    Request { method, path: format!("{path}?{query}"), headers, body: content.unwrap_or_default() }
}

fn post(path: String, body: &Value) -> Request {
    Request { method: "POST".into(), path, body: body.to_string().into(), ..Request::default() }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Door {
    Rest,
    Mcp,
    /// As a form of the web app posts it.
    Page,
}

pub struct Attempt {
    pub operation: Arc<Operation>,
    pub door: Door,
    pub input: Value,
    pub token: Option<String>,
    /// With its credential.
    pub request: Request,
}

impl Attempt {
    pub fn has_worked(&self, status: u16, body: &[u8]) -> bool {
        status < 300
            && (self.door != Door::Mcp || serde_json::from_slice::<Value>(body).unwrap()["result"]["isError"] == false)
    }
}

pub struct Scene {
    pub app: App,
    pub things: Things,
    /// A second owner, who is no founder.
    pub person: Client,
    pub browser: Browser,
    agent: Client,
}

impl Scene {
    pub async fn set(overrides: &[(&'static str, &str)]) -> Self {
        let (app, things) = deployment(overrides).await;
        let (person, agent, mut things) = of_a_person(&app, "pat".into(), things).await;
        things.insert("readable_run", things["run"].clone());
        app.owner.seat(&app.room, &things["me"]).await;
        let promotion = json!({"userId": things["me"], "role": "owner", "confirm": "change workspace ownership"});
        app.owner.act("set_member_role", promotion).await.ok();
        Self { browser: Browser::of(&app, "pat@example.com").await, app, things, person, agent }
    }

    /// The reads come first, since a write may erase a blob.
    pub async fn attempts(&self) -> Vec<Attempt> {
        let (personal, founders) = (self.person.connect("admin").await, Browser::of(&self.app, OWNER_EMAIL).await);
        let (own_csrf, founders_csrf) = (self.browser.csrf_token().await, founders.csrf_token().await);
        let mut attempts = Vec::new();
        for (operation, row) in rows().into_iter().filter(|(operation, _)| !IMPOSSIBLE.contains(&operation.name)) {
            let (input, session) = (row.input(&self.things), Some((&self.browser, &own_csrf)));
            let (client, session) = match row.doors {
                "P" => (&self.app.anonymous, None),
                "F" => (&self.app.owner, Some((&founders, &founders_csrf))),
                "A" => (&self.agent, None),
                "S" => (&self.person, session),
                _ => (&personal, session),
            };
            let routes = operation.all_routes().filter(|route| route.form != Form::Events && row.doors != "A");
            let mut requests = Vec::from_iter(routes.map(|route| (Door::Rest, by_route(&route, &input))));
            if operation.is_on_mcp() {
                let params = json!({"name": operation.name, "arguments": input});
                let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
                requests.push((Door::Mcp, post("/api/mcp".into(), &call)));
            }
            for (_, request) in &mut requests {
                request.headers.extend(client.token.iter().map(|token| ("authorization", format!("Bearer {token}"))));
            }
            requests.extend(session.filter(|_| !operation.reaches_a_provider).map(|(browser, csrf)| {
                let headers = [&browser.client.headers[..], &[("x-csrf-token", csrf.clone())]].concat();
                (Door::Page, Request { headers, ..post(format!("{}/do/{}", browser.base, operation.name), &input) })
            }));
            attempts.extend(requests.into_iter().map(|(door, request)| Attempt {
                operation: operation.clone(),
                door,
                input: input.clone(),
                token: client.token.clone(),
                request,
            }));
        }
        attempts.sort_by_key(|attempt| attempt.operation.effect != Effect::Read);
        attempts
    }
}

const PAGES: &str = "/ /welcome /?people=1 /c/$room /c/$room?t=$message /c/$room?panel=members /c/$room?panel=about \
    /c/$room?panel=pins /apps/$artifact /inbox /search?q=w1 /docs /docs/$doc /docs/$doc?edit=1 /tasks /tasks?as=board \
    /tasks/$task /runs /runs/$run";
const SETTINGS: &str =
    "profile workspace members agents connections models tools mcp automations env budgets usage record jobs";

impl Scene {
    /// With the things that it names in their places.
    pub fn fill(&self, text: &str) -> String {
        self.things.iter().rev().fold(text.into(), |text, (name, id)| text.replace(&format!("${name}"), id))
    }

    /// Each page of the workspace, by its name, or this region of it.
    pub fn pages(&self, region: Option<&str>) -> Vec<(String, Request)> {
        let settings = SETTINGS.split(' ').map(|section| format!("/settings/{section}"));
        let request =
            |path: &str| self.browser.request(self.fill(path).replacen("/?", "?", 1).trim_end_matches('/'), region);
        PAGES.split(' ').map(String::from).chain(settings).map(|path| (path.clone(), request(&path))).collect()
    }
}
