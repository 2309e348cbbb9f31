use std::time::{Duration, Instant};

use serde_json::json;
use trama_shared::job::LEASE;
use trama_tests::{
    App, Delivery, Instance, PATIENCE, column, eventually,
    faults::Fault,
    model::Answer,
    text,
    traps::{Held, Moment},
};

/// Runs `request` on a server of its own, and crashes that at its `nth` write.
/// Says `false` if the work was done in fewer writes.
pub async fn crash_at(app: &App, moment: Moment, nth: usize, request: impl AsyncFnOnce(&Instance)) -> bool {
    let (doomed, mut writes) = (app.add_server(0), 0);
    let held = doomed.traps.hold(moment, move |call| {
        writes += usize::from(call.is_write);
        writes == nth
    });
    let finished = async {
        request(&doomed).await;
        app.idle().await
    };
    let held: Option<Held> = tokio::select! { held = held => held.ok(), () = finished => None };
    doomed.crash();
    recover(app).await;
    held.is_some()
}

/// What AWS does about a dead worker: the claim runs out, and the sweep comes by.
pub async fn recover(app: &App) {
    app.clock.advance(LEASE * 2);
    app.server.sweep().await;
    app.idle().await;
}

#[tokio::test]
async fn a_crash_at_any_write_between_post_and_answer_ends_in_one_answer() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    app.model.script(|prompt| Answer::say(format!("@ana {}", prompt.question().replace('@', ""))));
    for moment in [Moment::Before, Moment::After] {
        for nth in 1.. {
            let body = json!({"body": format!("@scout @ana {moment:?} {nth}")});
            let (client, path) = (app.owner.with_key(body.to_string()), format!("channels/{}/messages", app.room));
            let crashed = crash_at(&app, moment, nth, async |doomed| {
                drop(client.at(&doomed.url).post(&path, body.clone()).await)
            })
            .await;
            // The client heard nothing, so it asks again.
            let message = text(&client.post(&path, body).await.ok()["id"]);
            app.idle().await;

            assert_eq!(column(&ana.replies(&message).await, "body"), [format!("@ana scout ana {moment:?} {nth}")]);
            assert_eq!(ana.inbox().await.iter().filter(|body| body.ends_with(&format!("{moment:?} {nth}"))).count(), 2);
            if !crashed {
                assert!(nth > 10, "only {nth} writes were tried");
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_crash_at_any_write_of_a_run_repeats_no_tool_and_no_recorded_model_call() {
    let app = App::start().await;
    app.model.script(|prompt| match prompt.said_by("tool").len() {
        0 => Answer::call(
            &["a", "b"].map(|n| ("create_task", json!({"title": format!("{} {n}", prompt.question())}).to_string())),
        ),
        _ => Answer::say("Filed."),
    });
    for moment in [Moment::Before, Moment::After] {
        for nth in 1.. {
            let name = format!("{moment:?}{nth}x");
            let request = json!({"react": {"messages": [{"role": "user", "content": name}], "agentSpec": {"toolRefs": ["create_task"]}}});
            let crashed = crash_at(&app, moment, nth, async |doomed| {
                drop(app.owner.at(&doomed.url).start_run("s", &name, request.clone()).await)
            })
            .await;
            let run = app.owner.ended(&app.owner.start_run("s", &name, request).await.ok()).await;

            assert_eq!(run["output"]["content"], "Filed.");
            assert_eq!(
                column(&app.owner.get(&format!("tasks?q={name}")).await.ok()["tasks"], "title"),
                [format!("{name} b"), format!("{name} a")]
            );
            let types = column(&app.owner.events(&run["id"]).await, "type");
            let count = |name: &str| types.iter().filter(|event| *event == name).count();
            assert_eq!(
                [count("model.call.completed"), count("tool.call.completed"), count("run.completed")],
                [2, 2, 1]
            );
            assert!(
                app.model.prompts().iter().filter(|prompt| prompt.question() == name).count()
                    <= count("model.call.started")
            );
            if !crashed {
                assert!(nth > 8, "only {nth} writes were tried");
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_stale_worker_that_wakes_changes_nothing() {
    let app = App::start().await;
    let stale = app.add_server(0);
    let held = stale.traps.hold(Moment::Before, |call| call.writes("replies#") && call.writes("You said"));
    let message = app.owner.at(&stale.url).say(&app.room, "@scout hi").await;
    let held = held.await.unwrap();
    app.model.script(|_| Answer::say("From the second worker."));
    recover(&app).await;

    let gave_up = stale.traps.hold(Moment::After, |call| call.writes("last_error"));
    drop(held);
    drop(gave_up.await.unwrap());
    assert_eq!(column(&app.owner.replies(&message).await, "body"), ["From the second worker."]);
}

#[tokio::test]
async fn lost_messages_and_a_lagging_index_only_delay_the_answer() {
    let app = App::on_dynamodb().await;
    app.server.deliver(Delivery::Never);
    let message = app.owner.say(&app.room, "@scout hi").await;
    assert_eq!(app.server.sweep().await, 0);

    let sweeper = app.add_server(0);
    sweeper.faults.inject(7, &[Fault::IndexLag], 1.0);
    app.clock.advance(LEASE * 2);
    assert_eq!(sweeper.sweep().await, 0);
    assert_eq!(sweeper.sweep().await, 1);
    app.idle().await;
    assert_eq!(sweeper.sweep().await, 0);
    assert_eq!(column(&app.owner.replies(&message).await, "body"), ["You said: scout hi"]);
}

#[tokio::test]
async fn a_run_that_keeps_killing_its_workers_asks_a_person() {
    let app = App::start().await;
    app.server.deliver(Delivery::Never);
    app.model.pause(true);
    let command = app.owner.start_run("s", "k", json!({"input": "poison"})).await.ok();
    for calls in 1..=5 {
        let doomed = app.add_server(0);
        app.clock.advance(LEASE * 2);
        doomed.sweep().await;
        app.model.has_been_asked(calls).await;
    }
    app.server.deliver(Delivery::Once);
    app.model.pause(false);
    let next = app.owner.start_run("s", "next", json!({"input": "fine"})).await.ok();
    recover(&app).await;
    let task = app.owner.pending_tasks(&command["targetRunId"]).await.remove(0);
    assert_eq!(task["reason"], "non_progress");
    app.owner.decide(&task, "rejected").await.ok();
    assert_eq!(app.owner.ended(&next).await["status"], "completed");
}

#[tokio::test]
async fn near_its_deadline_a_worker_hands_the_run_on() {
    let app = App::start().await;
    app.server.deliver(Delivery::Never);
    app.model.script(|prompt| match prompt.said_by("tool").len() {
        0 => Answer::call(&[("list_channels", "{}".into())]),
        _ => Answer::say("Listed."),
    });
    let request = json!({"react": {"messages": [{"role": "user", "content": "go"}], "agentSpec": {"toolRefs": ["list_channels"]}}});
    let command = app.owner.start_run("s", "k", request).await.ok();
    let mut workers = 0;
    eventually("the run to end", async || {
        workers += 1;
        let deadline = Instant::now() + Duration::from_secs(10);
        app.server.worker.take(&app.server.ctx, app.server.queued()[0], Some(deadline)).await.unwrap();
        (app.unfinished_jobs().await == 0).then_some(())
    })
    .await;
    assert_eq!((workers, app.model.prompts().len()), (3, 2));
    assert_eq!(app.owner.ended(&command).await["output"]["content"], "Listed.");
}

#[tokio::test]
async fn a_run_that_gets_further_each_time_outlasts_any_number_of_crashes() {
    let app = App::start().await;
    app.server.deliver(Delivery::Never);
    app.model.script(|prompt| {
        if prompt.said_by("tool").len() < 14 {
            Answer::call(&[("list_channels", "{}".into())])
        } else {
            Answer::say("Done.")
        }
    });
    let request = json!({"react": {"messages": [{"role": "user", "content": "go"}], "agentSpec": {"toolRefs": ["list_channels"]}}});
    let command = app.owner.start_run("s", "k", request).await.ok();
    for _ in 0..10 {
        let (doomed, mut steps) = (app.add_server(0), 0);
        let held = doomed.traps.hold(Moment::After, move |call| {
            steps += usize::from(call.writes("run#"));
            steps == 3
        });
        app.clock.advance(LEASE * 2);
        doomed.sweep().await;
        let _held = tokio::time::timeout(PATIENCE, held).await.unwrap();
        doomed.crash();
    }
    app.server.deliver(Delivery::Once);
    recover(&app).await;
    assert_eq!(app.owner.ended(&command).await["output"]["content"], "Done.");
}

/// The run files a task and appends to a file, which needs approval and is not safe to repeat.
#[tokio::test]
async fn a_crash_anywhere_in_a_run_with_an_approval_repeats_no_effect_and_asks_about_an_uncertain_one() {
    let folder = tempfile::TempDir::new().unwrap();
    let app = App::with(&[("TRAMA_FILES_DIR", folder.path().to_str().unwrap())]).await;
    let files = folder.path().join(app.owner.workspace().await.to_string());
    app.model.script(|prompt| match (prompt.said_by("tool").len(), prompt.question()) {
        (0, name) => Answer::call(&[
            ("create_task", json!({"title": name}).to_string()),
            ("filesystem", json!({"operation": "append", "path": name, "content": "x"}).to_string()),
        ]),
        _ => Answer::say("Both done."),
    });
    let mut uncertain = Vec::new();
    for moment in [Moment::Before, Moment::After] {
        for nth in 1.. {
            let name = format!("{moment:?}{nth}x");
            let request = crate::runs::ask(&name, &["create_task", "filesystem"]);
            let crashed = crash_at(&app, moment, nth, async |doomed| {
                let owner = app.owner.at(&doomed.url);
                let run = owner.start_run(&name, "k", request.clone()).await.ok()["targetRunId"].take();
                owner.decide(&owner.pending_tasks(&run).await[0], "approved").await.ok();
            })
            .await;
            let run = app.owner.start_run(&name, "k", request).await.ok()["targetRunId"].take();
            while app.owner.at_rest(&run).await["status"] == "waiting_human" {
                let task = app.owner.pending_tasks(&run).await.remove(0);
                if task["kind"] == "execution" {
                    // The person looks, and undoes what they find, before they have it made again.
                    uncertain.push(std::fs::remove_file(files.join(&name)).is_ok());
                }
                app.owner.decide(&task, "approved").await.ok();
            }
            assert_eq!(app.owner.at_rest(&run).await["output"]["content"], "Both done.", "{name}");
            assert_eq!(std::fs::read_to_string(files.join(&name)).unwrap(), "x", "{name}");
            assert_eq!(column(&app.owner.get(&format!("tasks?q={name}")).await.ok()["tasks"], "title"), [name]);
            app.idle().await;
            if !crashed {
                assert!(nth > 12, "only {nth} writes were tried");
                break;
            }
        }
    }
    assert!(
        uncertain.contains(&true) && uncertain.contains(&false),
        "crashes came just before the effect, and just after"
    );
}

#[tokio::test]
async fn two_workers_racing_and_a_stale_one_waking_make_a_write_once() {
    let folder = tempfile::TempDir::new().unwrap();
    let app = App::with(&[("TRAMA_FILES_DIR", folder.path().to_str().unwrap())]).await;
    app.owner.set_policy("filesystem", "none").await;
    app.server.deliver(Delivery::Twice);
    let (stale, append) = (app.add_server(0), json!({"operation": "append", "path": "log", "content": "x"}));
    let held = stale.traps.hold(Moment::Before, |call| call.writes("call_started"));
    let client = app.owner.at(&stale.url);
    let overtake = async {
        let held = held.await.unwrap();
        recover(&app).await;
        let gave_up = stale.traps.hold(Moment::After, |call| call.writes("last_error"));
        drop(held);
        drop(gave_up.await.unwrap());
    };
    tokio::join!(client.execute("filesystem", append), overtake).0.ok();
    assert_eq!(app.owner.execute("filesystem", json!({"operation": "read", "path": "log"})).await.ok()["content"], "x");
}
