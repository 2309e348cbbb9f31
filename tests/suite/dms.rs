use futures::future::join_all;
use serde_json::json;
use trama_shared::{
    ids::{self, MemberId},
    job::LEASE,
    records::workspace::{Member, MemberKind, Role},
    store::Write,
};
use trama_tests::{App, Setup, column, text, traps::Moment};

#[tokio::test]
async fn the_same_members_always_get_the_same_dm_and_nobody_else_gets_in() {
    let app = App::start().await;
    let (ana, bob) = (app.owner.invite("ana", "member").await, app.owner.invite("bob", "guest").await);
    let (anas, bobs, owners) = (ana.id().await, bob.id().await, app.owner.id().await);
    let (bob_alone, both) = ([&*bobs], [&*bobs, &*anas, &*bobs]);
    let opened = join_all([ana.open_dm(&bob_alone), ana.open_dm(&both), ana.open_dm(&bob_alone)]).await;
    assert!(opened.iter().all(|dm| *dm == opened[0]));
    let (dm, group) = (&opened[0], app.owner.open_dm(&[&anas, &bobs]).await);
    assert_eq!(group, ana.open_dm(&[&bobs, &owners]).await);

    let listed = bob.get("channels").await.ok()["channels"].take();
    assert_eq!(
        (column(&listed, "name"), column(&listed, "kind")),
        (vec!["ana".into(), "ana, owner".into()], vec!["dm".into(); 2])
    );
    assert_eq!(ana.pages("channels?limit=1", "channels").await.as_array().unwrap().len(), 3);
    ana.say(dm, "between us, @owner").await;
    app.owner.get(&format!("channels/{dm}/messages")).await.refused(404, "not_found");
    assert!(app.owner.search("between").await.is_empty() && app.owner.inbox().await.is_empty());
    assert_eq!(ana.search("in:@bob").await, ["between us, @owner"]);
    ana.act("add_channel_member", json!({"channelId": dm, "memberId": owners})).await.refused(409, "conflict");
    ana.act("update_channel", json!({"channelId": dm, "visibility": "public"})).await.refused(409, "conflict");
    ana.act("open_dm", json!({"memberIds": []})).await.refused(400, "invalid_request");
}

#[tokio::test]
async fn every_message_of_a_dm_reaches_the_others_once() {
    let app = App::start().await;
    let (ana, (rex_id, rex)) = (app.owner.invite("ana", "member").await, app.owner.connect_agent("Rex", None).await);
    let dm = app.owner.open_dm(&[&ana.id().await, &rex_id]).await;
    let first = app.owner.say(&dm, "plain").await;
    app.owner.reply(&dm, &first, "@ana and @channel").await;
    app.owner.edit(&first, "plain, edited").await;
    app.idle().await;
    assert_eq!(column(&ana.get("me/mentions").await.ok()["mentions"], "reason"), ["dm", "mention"]);
    assert_eq!(column(&rex.tool("list_mentions", json!({})).await["mentions"], "reason"), ["dm", "dm"]);
    assert!(app.owner.inbox().await.is_empty());
}

#[tokio::test]
async fn a_persons_dm_summons_its_hosted_agents_who_do_not_summon_each_other() {
    let app = App::start().await;
    let dm = app.owner.open_dm(&[&app.owner.add_agent("One").await, &app.owner.add_agent("Two").await]).await;
    let question = app.owner.say(&dm, "hello").await;
    app.idle().await;
    assert_eq!(column(&app.owner.replies(&question).await, "body"), ["You said: hello"; 2]);
    assert_eq!(app.owner.inbox().await.len(), 2);
}

#[tokio::test]
async fn a_token_bound_to_a_room_reaches_nothing_of_the_whole_workspace() {
    let app = App::start().await;
    let (_, rex) = app.owner.connect_agent("Rex", Some(&app.room)).await;
    app.owner.say(&app.owner.add_room("other", "public").await, "elsewhere").await;
    let doc = app.owner.make("set_workspace_memory", json!({"body": "elsewhere"})).await;
    let calls = [
        ("open_dm", json!({"memberIds": [app.owner.id().await]})),
        ("list_docs", json!({"q": "elsewhere"})),
        ("get_doc", json!({"docId": doc})),
        ("create_doc", json!({"title": "x"})),
        ("list_doc_proposals", json!({})),
    ];
    for (tool, input) in calls {
        assert_eq!(rex.tool(tool, input).await["error"]["code"], "permission_required", "{tool}");
    }
    assert_eq!(rex.tool("get_workspace_memory", json!({})).await["memory"], json!(null));
    assert_eq!(rex.tool("search_messages", json!({"q": "elsewhere"})).await["messages"], json!([]));
}

#[tokio::test]
async fn a_broadcast_to_5000_adds_nothing_to_its_post_and_resumes_after_a_crash() {
    let app = App::with(&[Setup::ON_SQLITE]).await;
    let (path, workspace) = (format!("channels/{}/messages", app.room), app.owner.workspace().await);
    app.owner.say(&app.room, "first").await;
    let among_few = app.owner.post(&path, json!({"body": "@channel few"})).await.cost("calls");
    app.idle().await;
    let member = |n| {
        let member =
            Member::new(MemberId(ids::random()), MemberKind::Person, "P".into(), format!("p{n}"), Role::Member);
        Write::create(Member::key(workspace, member.id), &member)
    };
    app.ctx.store.commit_each((0..5000).map(member).collect()).await.unwrap();

    let (doomed, mut deliveries) = (app.add_server(0), 0);
    let held = doomed.traps.hold(Moment::After, move |call| {
        deliveries += usize::from(call.writes("inbox#"));
        deliveries == 2345
    });
    app.owner.at(&doomed.url).say(&app.room, "a first call to this server").await;
    let post = app.owner.at(&doomed.url).post(&path, json!({"body": "@channel many"})).await;
    assert_eq!(post.cost("calls"), among_few);
    let _held = held.await.unwrap();
    doomed.crash();
    app.clock.advance(LEASE * 2);
    app.server.sweep().await;
    app.idle().await;

    let (message, items) = (text(&post.ok()["id"]), app.dump().await);
    let entries = Vec::from_iter(items.iter().filter(|item| item.starts_with("inbox#") && item.contains(&message)));
    assert_eq!(entries.len(), 5000);
    assert!(entries.iter().all(|entry| entry.contains(" 000000000001 ")));
}
