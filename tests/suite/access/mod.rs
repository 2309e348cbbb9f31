//! Every operation, through every door, as every role, scope and kind of credential.
//!
//! The store refuses all writes meanwhile, so a mutation that is allowed gets as far as its commit and changes nothing.

mod stored;

use serde_json::{Value, json};
use trama_shared::{
    ids,
    operation::{Effect, Form, Operation, Route},
};
use trama_tests::{
    App, Client, PASSWORD, Reply,
    scene::{self, ROLES, Row, SCOPES, Things, deployment, rows},
    text,
};

struct Actor {
    door: char,
    role: usize,
    scope: usize,
    is_of_an_admin: bool,
    client: Client,
    things: Things,
}

fn admits(row: &Row, actor: &Actor) -> bool {
    let is_admins_agent = actor.door == 'A' && actor.is_of_an_admin;
    (is_admins_agent && row.doors.contains('D'))
        || row.doors.contains(actor.door) && Some(actor.role) >= row.role && Some(actor.scope) >= row.scope
}

/// One person's credentials of each kind. They make everything as a member, and get their role afterwards.
async fn actors(app: &App, role: usize, things: Things) -> Vec<Actor> {
    let (person, agent, things) = scene::of_a_person(app, format!("the{}", ROLES[role]), things).await;
    let (id, agents_message) = (&things["me"], &things["agents_message"]);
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
    app.owner.seat(&app.room, id).await;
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
    client.request(&scene::by_route(route, input)).await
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

async fn freeze_writes(app: &App) {
    app.idle().await;
    app.server.traps.refuse(|call| call.is_write && !call.writes("\"use#"));
}

#[tokio::test]
async fn every_operation_admits_exactly_those_that_the_table_names() {
    let (app, things) = deployment(&[]).await;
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
                if if is_open && admits(&row, actor) { status != passed } else { ![401, 403].contains(&status) } {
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
    let (app, things) = deployment(&[]).await;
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
    let tools =
        trama_mcp::catalogue().iter().filter(|operation| operation.is_agent_tool || operation.policy.admits_agents);
    let mutations =
        Vec::from_iter(tools.filter(|operation| operation.effect != Effect::Read).map(|operation| operation.name));
    let everyday = "open_dm mark_read edit_message delete_message upload_file pin_message unpin_message post_message \
        add_reaction remove_reaction post_report link_pr link_repo remove_link set_status delete_task reorder_task \
        create_task update_task delete_doc propose_doc_edit create_doc_folder rename_doc_folder move_doc_folder \
        delete_doc_folder move_doc create_doc update_doc start_agent_run report_run_events finish_agent_run";
    assert_eq!(mutations, Vec::from_iter(everyday.split_whitespace()));
}
