//! Every operation, through every door, as every role, scope and kind of credential.
//!
//! The store refuses all writes meanwhile, so a mutation that is allowed gets as far as its commit and changes nothing.

mod stored;
mod table;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use trama_shared::{
    http::file::Bytes,
    ids,
    operation::{Effect, Form, Operation, Route},
};
use trama_tests::{
    App, Client, McpServer, OWNER_EMAIL, PASSWORD, PNG, Reply, Setup, encoded, eventually, github_signature,
    model::Answer, stripe_signature, text,
};

use crate::hosting;

const ROLES: [&str; 4] = ["guest", "member", "admin", "owner"];
const STRIPE_SECRET: &str = "whsec_of_a_test";
const SCOPES: [&str; 3] = ["read", "write", "admin"];
/// These fields of a row's input are sent as headers.
const HEADERS: [&str; 4] = ["If-Match", "Stripe-Signature", "X-GitHub-Event", "X-Hub-Signature-256"];

struct Row {
    doors: &'static str,
    role: Option<usize>,
    scope: Option<usize>,
    input: &'static str,
}

fn rows() -> Vec<(Arc<Operation>, Row)> {
    let parse = |line: &'static str| {
        let (rule, input) = line.split_at(line.find('{').unwrap());
        let [name, doors, role, scope] = Vec::from_iter(rule.split_whitespace())[..] else {
            panic!("a bad row: {line}")
        };
        (
            name,
            Row {
                doors,
                role: ROLES.iter().position(|known| *known == role),
                scope: SCOPES.iter().position(|known| *known == scope),
                input,
            },
        )
    };
    let mut table = BTreeMap::from_iter(table::EXPECTED.trim().lines().map(parse));
    let pair = |operation: Arc<Operation>| {
        let row =
            table.remove(operation.name).unwrap_or_else(|| panic!("{} has no row in the access table", operation.name));
        (operation, row)
    };
    let rows = Vec::from_iter(trama_mcp::catalogue().into_iter().map(pair));
    assert_eq!(Vec::from_iter(table.into_keys()), Vec::<&str>::new(), "these rows name no operation");
    rows
}

type Things = BTreeMap<&'static str, String>;

struct Actor {
    door: char,
    role: usize,
    scope: usize,
    is_of_an_admin: bool,
    client: Client,
    things: Things,
}

impl Row {
    fn admits(&self, actor: &Actor) -> bool {
        let is_admins_agent = actor.door == 'A' && actor.is_of_an_admin;
        (is_admins_agent && self.doors.contains('D'))
            || self.doors.contains(actor.door) && Some(actor.role) >= self.role && Some(actor.scope) >= self.scope
    }

    fn input(&self, things: &Things) -> Value {
        serde_json::from_str(&things.iter().fold(self.input.to_owned(), |input, (name, value)| {
            input.replace(&format!("\"${name}\""), &json!(value).to_string())
        }))
        .unwrap()
    }
}

/// What everyone in the workspace can point to.
async fn common_things(app: &App) -> Things {
    let (owner, colleague) = (&app.owner, app.owner.invite("colleague", "member").await);
    app.server.traps.refuse(|call| call.writes("inbox#"));
    let message = owner.say(&app.room, "@colleague").await;
    let job =
        eventually("a parked job", async || owner.get("actions/list_parked_jobs").await.ok()["jobs"].get(0).cloned())
            .await;
    app.server.traps.clear();
    let elsewhere = owner.with_header(
        "x-workspace-id",
        text(&owner.act("create_workspace", json!({"name": "Other"})).await.ok()["workspaceId"]),
    );
    let invite = async |client: &Client| {
        client.act("create_invitation", json!({"role": "owner", "confirm": "change workspace ownership"})).await.ok()
    };
    app.anonymous.post("auth/forgot-password", json!({"email": OWNER_EMAIL})).await.ok();
    let file = owner.upload(&app.room, "a.png", PNG).await;
    let link =
        owner.post(&format!("channels/{}/messages", app.room), json!({"file_ids": [file]})).await.ok()["url"].take();
    let doc = owner.make("create_doc", json!({"title": "Doc"})).await;
    let proposal = owner.act("propose_doc_edit", json!({"docId": doc, "body": "new"})).await.ok()["proposalId"].take();
    // One workflow, one skill and one prompt, all of one name. The workflow waits for approval.
    let shelved = ids::random().to_string();
    let stage = json!({"id": "a", "type": "tool-call", "tools": ["list_channels"]});
    let (workflow, skill) =
        (json!({"name": shelved, "stages": [stage]}), format!("---\nid: {shelved}\nname: n\ndescription: d\n---\n"));
    owner.post("workflows", workflow.clone()).await.ok();
    owner.set_policy("list_channels", "required").await;
    owner
        .post(
            "runtime/agent-prompts",
            json!({"id": shelved, "version": "1", "name": "n", "role": "system", "template": "t"}),
        )
        .await
        .ok();
    let skill_hash =
        text(&owner.post("skills/install", json!({"source": "inline", "content": skill})).await.ok()["contentHash"]);
    let (endpoint, server, idle_server) = (McpServer::start(&[]).await.url, "crm".to_owned(), "idle".to_owned());
    for id in [&server, &idle_server] {
        owner
            .act("add_mcp_server", json!({"serverId": id, "endpoint": endpoint, "token": McpServer::TOKEN}))
            .await
            .ok();
    }
    owner.post("mcp/servers/idle/disconnect", json!({})).await.ok();
    let capability_hash = text(&owner.get("mcp/capabilities").await.ok()[1]["capabilityHash"]);
    owner.act("update_workspace", json!({"features": {"zeroToOne": true}})).await.ok();
    owner.act("set_channel_env", json!({"channelId": app.room, "name": "KEY", "value": "a value"})).await.ok();
    let hook =
        json!({"channelId": app.room, "name": "n", "trigger": {"kind": "webhook"}, "agentId": "scout", "prompt": "p"});
    let hook = owner.act("save_automation", hook).await.ok();
    let secret = text(&owner.act("connect_github", json!({})).await.ok()["webhookSecret"]);
    let event = json!({"action": "opened", "repository": {"full_name": "a/b"}, "pull_request": {}}).to_string();
    let artifact = crate::artifacts::save(app, &app.room, "App", "hi").await;
    owner.act("publish_native_artifact", json!({"artifactId": artifact, "address": "app"})).await.ok();
    app.idle().await;
    Things::from([
        ("artifact", artifact),
        ("workspace", owner.workspace().await.to_string()),
        ("automation", text(&hook["id"])),
        ("webhook_token", text(&hook["webhook_url"]).rsplit('/').next().unwrap().into()),
        ("github_signature", github_signature(&secret, &event)),
        ("stripe_signature", stripe_signature(STRIPE_SECRET, app.server.ctx.now().seconds(), &event)),
        ("github_event", Bytes(event.into()).into()),
        ("endpoint", endpoint),
        ("server", server),
        ("idle_server", idle_server),
        ("server_token", McpServer::TOKEN.into()),
        ("capability_hash", capability_hash),
        ("report", owner.make("post_report", json!({"channelId": app.room, "title": "t", "summary": "s"})).await),
        ("repo_link", owner.make("link_repo", json!({"channelId": app.room, "repoFullName": "a/b"})).await),
        ("shelved", shelved),
        ("workflow_file", Bytes(workflow.to_string().into()).into()),
        ("skill_file", skill),
        ("skill_hash", skill_hash),
        ("file", file),
        ("link", text(&link)),
        ("picture", Bytes(PNG.into()).into()),
        ("doc", doc),
        ("proposal", text(&proposal)),
        ("folder", owner.make("create_doc_folder", json!({"title": "Folder"})).await),
        ("task", owner.make("create_task", json!({"title": "Task"})).await),
        ("room", app.room.clone()),
        ("message", message),
        ("colleague", colleague.id().await),
        ("parked_job", text(&job["jobId"])),
        ("invitation", text(&invite(owner).await["invitationId"])),
        ("foreign_invitation", text(&invite(&elsewhere).await["token"])),
        ("password", PASSWORD.into()),
        ("setup_token", Setup::TOKEN.into()),
        (
            "refresh_token",
            text(
                &app.anonymous.post("auth/login", json!({"email": OWNER_EMAIL, "password": PASSWORD})).await.ok()["refreshToken"],
            ),
        ),
        ("reset_token", app.outbox().tokens(OWNER_EMAIL, "reset").remove(0)),
        ("verify_token", app.outbox().tokens("colleague@example.com", "verify").remove(0)),
    ])
}

/// One person's credentials of each kind. They make everything as a member, and get their role afterwards.
async fn actors(app: &App, role: usize, mut things: Things) -> Vec<Actor> {
    let name = format!("the{}", ROLES[role]);
    let person = app.owner.invite(&name, "member").await;
    let ((agent_id, agent), archived) =
        (person.connect_agent(&format!("{name} agent"), None).await, person.add_agent(&format!("{name} old")).await);
    person.act("archive_agent", json!({"agentId": archived})).await.ok();
    let (id, own_room) = (person.id().await, person.add_room(&name, "private").await);
    let by_agent = async |tool, input, field| text(&agent.tool(tool, input).await[field]);
    let agents_message = by_agent("post_message", json!({"channelId": app.room, "body": "hi"}), "id").await;
    let agents_doc = by_agent("create_doc", json!({"title": "Its own"}), "id").await;
    person.act("create_emoji", json!({"name": name, "content": things["picture"]})).await.ok();
    person.post("chat", json!({"sessionId": "s", "message": "hi"})).await.ok();
    let waiting =
        person.post(&format!("workflows/{}/execute", things["shelved"]), json!({"context": {}})).await.ok()["runId"]
            .take();
    let task = person.pending_tasks(&waiting).await.remove(0);
    let fsm = json!({"id": "p", "version": "1", "initialState": "a", "states": [{"id": "a"}], "terminalStates": []});
    let (dm, mention) = (person.open_dm(&[&agent_id]).await, format!("@{name}-agent"));
    let agent_run = by_agent("start_agent_run", json!({"messageId": person.say(&dm, &mention).await}), "runId").await;
    app.model.answer_with([Answer::raw(400, json!({}))]);
    let failure = person.answer_to(&person.say(&app.room, "@scout fail").await).await;
    let email = format!("{name}@example.com");
    let (gift, gift_token) = hosting::prepare(&app.owner, json!({"email": email})).await;
    hosting::verify(app, &email).await;
    person.act("open_founder_gift", json!({"token": gift_token})).await.ok();
    things.extend([
        ("gift", text(&gift)),
        ("gift_token", gift_token),
        ("failed_run", text(&failure["run_id"])),
        ("summons", person.say(&dm, &mention).await),
        ("agent_run", agent_run),
        ("waiting_run", text(&waiting)),
        ("invocation", text(&task["taskId"])),
        ("subject", text(&task["subjectHash"])),
        ("fsm_run", text(&person.start_run("fsm", "k", json!({"fsm": fsm})).await.ok()["targetRunId"])),
        ("me", id.clone()),
        ("own_room", own_room),
        ("own_message", person.say(&app.room, "mine").await),
        ("own_emoji", name),
        ("agents_message", agents_message.clone()),
        ("agents_doc", agents_doc),
        ("agent", agent_id),
        ("archived_agent", archived),
        ("connection", text(&person.act("create_connection", json!({"name": "spare", "scopes": ["workspace:read"]})).await.ok()["connectionId"])),
        ("key", text(&person.post("auth/api-key", json!({})).await.ok()["keyId"])),
        ("conversation", text(&person.post("memory/permanent", json!({"sessionId": "kept", "modelId": "m", "modelProvider": "p"})).await.ok()["id"])),
        ("run", text(&person.ended(&person.start_run("earlier", "k", json!({"input": "hi"})).await.ok()).await["id"])),
    ]);
    let mut credentials = vec![
        ('S', role, 2, person.clone()),
        (
            'K',
            role,
            1,
            person
                .api_key(
                    json!({"permissions": ["chat:read", "chat:write", "memory:read", "memory:write", "usage:read"]}),
                )
                .await,
        ),
    ];
    for (scope, name) in SCOPES.into_iter().enumerate() {
        credentials.push(('T', role, scope, person.connect(name).await));
    }
    // An agent is a member whoever owns it, and a guest's has no way in.
    credentials.push((if role == 0 { '-' } else { 'A' }, 1, 1, agent));
    app.owner.seat(&app.room, &id).await;
    app.owner
        .act("set_member_role", json!({"userId": id, "role": ROLES[role], "confirm": "change workspace ownership"}))
        .await
        .ok();
    let is_of_an_admin = role >= 2;
    credentials
        .into_iter()
        .map(|(door, role, scope, client)| {
            let mut things = things.clone();
            things.insert("readable_run", things[if door == 'A' { "agent_run" } else { "run" }].clone());
            things.extend((door == 'A').then(|| ("own_message", agents_message.clone())));
            Actor { door, role, scope, is_of_an_admin, client, things }
        })
        .collect()
}

async fn by_route(client: &Client, route: &Route, input: &Value) -> Reply {
    let (mut path, mut fields) = (route.path.clone(), serde_json::Map::new());
    let header = |client: Client, name: &'static str| match input.get(name) {
        Some(value) => client.with_header(name, text(value)),
        None => client,
    };
    let client = HEADERS.into_iter().fold(client.clone(), header);
    for (name, value) in input.as_object().unwrap().iter().map(|(field, value)| (route.spell(field), value)) {
        if route.has_in_path(&name) {
            path = path.replace(&format!("{{{name}}}"), &text(value));
        } else if !HEADERS.iter().any(|header| route.spell(header) == name) {
            fields.insert(name, value.clone());
        }
    }
    let method = route.method.name().to_uppercase();
    if route.takes_json() {
        return client.send(&method, &path, Value::from(fields).to_string()).await;
    }
    let content = fields.remove("content").map(|content| Bytes::try_from(text(&content)).unwrap().0);
    client
        .send(
            &method,
            &format!(
                "{path}?{}",
                String::from_iter(fields.iter().map(|(name, value)| format!("{name}={}&", encoded(&text(value)))))
            ),
            content.unwrap_or_default(),
        )
        .await
}

/// As an HTTP status, so that both doors can be judged alike.
async fn by_mcp(client: &Client, operation: &Operation, input: &Value) -> u16 {
    let reply = client.rpc("tools/call", json!({"name": operation.name, "arguments": input})).await;
    match (reply.status, reply.body["result"]["structuredContent"]["error"]["code"].as_str()) {
        (200, None) if reply.body["result"]["isError"] == false => 200,
        (200, None | Some("permission_required")) => 403,
        (200, Some("internal")) => 503,
        (200, Some("conflict")) => 409,
        (200, Some(_)) => 400,
        (status, _) => status,
    }
}

async fn deployment() -> (App, Things) {
    let app =
        App::with(&[Setup::WITH_MAIL, ("TRAMA_PRIVATE_HOSTS", "127.0.0.1"), ("STRIPE_WEBHOOK_SECRET", STRIPE_SECRET)])
            .await;
    let things = common_things(&app).await;
    (app, things)
}

async fn freeze_writes(app: &App) {
    app.idle().await;
    app.server.traps.refuse(|call| call.is_write && !call.writes("\"use#"));
}

#[tokio::test]
async fn every_operation_admits_exactly_those_that_the_table_names() {
    let (app, things) = deployment().await;
    let mut everyone = vec![Actor {
        door: 'P',
        role: 0,
        scope: 0,
        is_of_an_admin: false,
        client: app.anonymous.clone(),
        things: things.clone(),
    }];
    for role in 0..ROLES.len() {
        everyone.extend(actors(&app, role, things.clone()).await);
    }
    // The anonymous caller needs things to aim at too.
    everyone[0].things = everyone[1].things.clone();
    // A listing would otherwise ask the MCP servers again, and write, if the test took a minute.
    app.clock.freeze();
    app.owner.get("mcp/servers").await.ok();
    app.owner.get(&format!("channels/{}/links", app.room)).await.ok();
    freeze_writes(&app).await;

    let mut wrong = Vec::new();
    for (operation, row) in rows() {
        let passed = match (operation.name, operation.effect) {
            ("set_up" | "create_checkout", _) => 409,
            ("receive_stripe_event" | "send_verification", _) => 200,
            (_, Effect::Read) => 200,
            _ => 503,
        };
        for actor in everyone.iter().filter(|actor| row.doors != "P" || actor.door == 'P') {
            let input = row.input(&actor.things);
            let mut tries = vec![(
                "MCP".to_owned(),
                by_mcp(&actor.client, &operation, &input).await,
                operation.is_on_mcp() && actor.door != 'K',
            )];
            // A stream has its status before its outcome, and shares its operation with a plain route.
            for route in operation.all_routes().filter(|route| route.form != Form::Events) {
                tries.push((
                    route.path.clone(),
                    by_route(&actor.client, &route, &input).await.status,
                    actor.door != 'A',
                ));
            }
            for (door, status, is_open) in tries {
                if if is_open && row.admits(actor) { status != passed } else { ![401, 403].contains(&status) } {
                    wrong.push(format!(
                        "{} by {door} as {} {} {}: {status}",
                        operation.name, actor.door, ROLES[actor.role], SCOPES[actor.scope]
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn to_another_workspace_everything_answers_as_if_it_did_not_exist() {
    let (app, things) = deployment().await;
    let things = actors(&app, 3, things).await.remove(0).things;
    let ours = text(&app.owner.get("me").await.ok()["workspaceId"]);
    let form = json!({"email": "eve@example.com", "username": "eve", "password": PASSWORD, "inviteToken": things["foreign_invitation"]});
    let stranger = app.anonymous.signed_in(app.anonymous.post("auth/register", form).await);
    let strangers = [stranger.connect("admin").await, stranger];
    freeze_writes(&app).await;

    let nothing = |(name, value): (&&'static str, &String)| {
        (
            *name,
            if *name == "key" {
                "oa_0000000000000000".into()
            } else if let Some(Ok(_)) = value.get(..36).map(str::parse::<ids::Uuid>) {
                format!("{}{}", ids::random(), &value[36..])
            } else {
                value.clone()
            },
        )
    };
    let (missing_things, mut compared) = (Things::from_iter(things.iter().map(nothing)), 0);
    for (operation, row) in rows().into_iter().filter(|(_, row)| row.doors.contains('T')) {
        let (theirs, missing) = (row.input(&things), row.input(&missing_things));
        for (route, stranger) in
            operation.all_routes().flat_map(|route| strangers.iter().map(move |stranger| (route.clone(), stranger)))
        {
            if theirs != missing {
                let (hidden, absent) =
                    (by_route(stranger, &route, &theirs).await, by_route(stranger, &route, &missing).await);
                assert_eq!((hidden.status, hidden.body), (404, absent.body), "{}", operation.name);
                compared += 1;
            }
            // An account's own operations belong to no workspace.
            if !["get_account", "update_account"].contains(&operation.name) {
                assert_eq!(
                    by_route(&stranger.with_header("x-workspace-id", &ours), &route, &theirs).await.status,
                    404,
                    "{}",
                    operation.name
                );
            }
        }
    }
    assert!(compared > 40, "only {compared} were compared");
}

#[test]
fn no_model_is_offered_an_operation_of_the_control_plane() {
    let tools = trama_mcp::catalogue()
        .into_iter()
        .filter(|operation| operation.is_agent_tool || operation.policy.admits_agents);
    let mutations =
        Vec::from_iter(tools.filter(|operation| operation.effect != Effect::Read).map(|operation| operation.name));
    let everyday = "open_dm mark_read edit_message delete_message upload_file pin_message unpin_message post_message \
        add_reaction remove_reaction post_report link_pr link_repo remove_link set_status delete_task reorder_task \
        create_task update_task delete_doc propose_doc_edit create_doc_folder rename_doc_folder move_doc_folder \
        delete_doc_folder move_doc create_doc update_doc start_agent_run report_run_events finish_agent_run";
    assert_eq!(mutations, Vec::from_iter(everyday.split_whitespace()));
}
