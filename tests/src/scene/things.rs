//! One of each thing that an operation can point to.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trama_channels::artifacts::Build;
use trama_shared::{
    http::file::Bytes,
    ids::{self, JobId, RunId},
    job,
    job::Job,
    search::FileNotes,
    store::{Key, Write},
};

use super::STRIPE_SECRET;
use crate::{
    App, Browser, Client, McpServer, OWNER_EMAIL, PASSWORD, PNG, Setup, github_signature, model::Answer,
    stripe_signature, text,
};

/// By the names that the table's inputs use.
pub type Things = BTreeMap<&'static str, String>;

/// What everyone in the workspace can point to.
pub async fn common(app: &App) -> Things {
    let (owner, colleague) = (&app.owner, app.owner.invite("colleague", "member").await);
    let message = owner.say(&app.room, "@colleague").await;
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
    let stage = json!({"id": "a", "type": "tool-call", "tools": ["get_workspace_memory"]});
    let (workflow, skill) =
        (json!({"name": shelved, "stages": [stage]}), format!("---\nid: {shelved}\nname: n\ndescription: d\n---\n"));
    owner.post("workflows", workflow.clone()).await.ok();
    owner.set_policy("get_workspace_memory", "required").await;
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
    let capabilities = owner.get("mcp/capabilities").await.ok();
    for (offer, id) in capabilities.as_array().unwrap().iter().zip(["a://b", "p"]) {
        let approval = json!({"serverId": server, "capabilityId": id, "capabilityHash": offer["capabilityHash"]});
        owner.act("approve_mcp_capability", approval).await.ok();
    }
    let capability_hash = text(&capabilities[1]["capabilityHash"]);
    owner.act("update_workspace", json!({"features": {"zeroToOne": true}})).await.ok();
    owner.act("set_channel_env", json!({"channelId": app.room, "name": "KEY", "value": "a value"})).await.ok();
    let hook =
        json!({"channelId": app.room, "name": "n", "trigger": {"kind": "webhook"}, "agentId": "scout", "prompt": "p"});
    let hook = owner.act("save_automation", hook).await.ok();
    let secret = text(&owner.act("connect_github", json!({})).await.ok()["webhookSecret"]);
    let event = json!({"action": "opened", "repository": {"full_name": "a/b"}, "pull_request": {}}).to_string();
    let artifact = save_app(app, &app.room, "App", "hi").await;
    owner.act("publish_native_artifact", json!({"artifactId": artifact, "address": "app"})).await.ok();
    let letter = json!({"email": "ana@example.com", "subject": "s", "body": "b"});
    let founder = Browser::of(app, OWNER_EMAIL).await;
    let draft = founder.post("/do/review_outreach_email", letter).await.ok()["delivery"]["deliveryAttemptId"].take();
    let (accepted_gift, token) = prepare_gift(owner, json!({"email": "bob@example.com"})).await;
    let form = json!({"email": "bob@example.com", "username": "bob", "password": PASSWORD, "giftToken": token});
    let bob = app.anonymous.signed_in(app.anonymous.post("auth/register", form).await);
    verify_email(app, "bob@example.com").await;
    bob.act("accept_founder_gift", json!({"inviteId": accepted_gift})).await.ok();
    app.idle().await;
    Things::from([
        ("artifact", artifact),
        ("draft", text(&draft)),
        ("accepted_gift", text(&accepted_gift)),
        ("workspace", owner.workspace().await.to_string()),
        ("automation", text(&hook["id"])),
        ("webhook_token", text(&hook["webhook_url"]).rsplit('/').next().unwrap().into()),
        ("github_signature", github_signature(&secret, &event)),
        ("stripe_signature", stripe_signature(STRIPE_SECRET, app.ctx.now().seconds(), &event)),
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
        ("parked_job", park_a_job(app).await),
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

/// A new member, their agent, and the common things together with their own.
pub async fn of_a_person(app: &App, name: String, mut things: Things) -> (Client, Client, Things) {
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
    let fsm = json!({"id": "p", "version": "1", "initialState": "a", "states": [{"id": "a"}, {"id": "b"}], "transitions": [{"from": "a", "to": "b"}], "terminalStates": []});
    let (dm, mention) = (person.open_dm(&[&agent_id]).await, format!("@{name}-agent"));
    let agent_run = by_agent("start_agent_run", json!({"messageId": person.say(&dm, &mention).await}), "runId").await;
    app.model.answer_with([Answer::raw(400, json!({}))]);
    let failure = person.answer_to(&person.say(&app.room, "@scout fail").await).await;
    let email = format!("{name}@example.com");
    let (gift, gift_token) = prepare_gift(&app.owner, json!({"email": email})).await;
    verify_email(app, &email).await;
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
        ("me", id),
        ("own_room", own_room),
        ("own_message", person.say(&app.room, "mine").await),
        ("own_emoji", name),
        ("agents_message", agents_message),
        ("agents_doc", agents_doc),
        ("agent", agent_id),
        ("archived_agent", archived),
        ("connection", text(&person.act("create_connection", json!({"name": "spare", "scopes": ["workspace:read"]})).await.ok()["connectionId"])),
        ("key", text(&person.post("auth/api-key", json!({})).await.ok()["keyId"])),
        ("conversation", text(&person.post("memory/permanent", json!({"sessionId": "kept", "modelId": "m", "modelProvider": "p"})).await.ok()["id"])),
        ("run", text(&person.ended(&person.start_run("earlier", "k", json!({"input": "hi"})).await.ok()).await["id"])),
    ]);
    (person, agent, things)
}

/// A real one would take 25 minutes of failures.
async fn park_a_job(app: &App) -> String {
    let (workspace, id, now) = (app.owner.workspace().await, JobId(ids::random()), app.ctx.now());
    let state = job::State::Parked { since: now };
    let record = json!({"id": id, "workspace": workspace, "kind": FileNotes::KIND, "lane": "jobs", "payload": FileNotes::default(), "attempts": job::MAX_ATTEMPTS, "state": state});
    let write = Write::create(Key::alone(job::Record::key(workspace, id).address.partition), &record);
    app.ctx.store.commit(vec![write.due(format!("parked#{workspace}"), now)]).await.unwrap();
    id.to_string()
}

/// Adds a version whose page says `words`, and gives the app's id.
pub async fn save_app(app: &App, room: &str, title: &str, words: &str) -> String {
    let files =
        [("dist/index.html", words), ("dist/é b.js", "1"), ("dist/docs/index.html", "docs"), ("source.ts", "private")];
    let build = Build {
        workspace: app.owner.workspace().await,
        room: room.parse().unwrap(),
        agent: app.owner.id().await.parse().unwrap(),
        run: RunId(ids::random()),
        title: title.into(),
        summary: None,
        site: "dist/".into(),
        files: files.into_iter().map(|(path, content)| (path.into(), content.into())).collect(),
    };
    build.save(&app.ctx).await.unwrap().id.to_string()
}

/// Gives its id, and its link's token.
pub async fn prepare_gift(founder: &Client, mut terms: Value) -> (Value, String) {
    terms["requestId"] = json!(ids::random());
    let id = founder.act("create_founder_invite", terms).await.ok()["inviteId"].take();
    let preview = founder.get(&format!("actions/preview_founder_invite?inviteId={}", text(&id))).await.ok();
    (id, text(&preview["url"]).split_once("#gift=").unwrap().1.into())
}

pub async fn verify_email(app: &App, email: &str) {
    app.idle().await;
    app.anonymous.post("auth/verify-email", json!({"token": app.outbox().tokens(email, "verify")[0]})).await.ok();
}
