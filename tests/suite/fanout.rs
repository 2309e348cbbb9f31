use serde_json::{Value, json};
use trama_tests::{App, column, model::Answer, text, traps::Moment};

use crate::crashes::crash_at;

/// `lead` hands a part each to `rex`, who files a task, and to `scout`.
async fn team() -> App {
    let app = App::start().await;
    app.owner.hire("lead", json!({"template": "manager"})).await;
    app.owner.hire("rex", json!({"tools": ["create_task", "delegate"]})).await;
    app.model.script(|prompt| match prompt.said_by("tool") {
        results if !results.is_empty() && prompt.is_of("lead") => Answer::say(results.concat().replace('@', "")),
        results if !results.is_empty() => Answer::say("Filed."),
        _ if prompt.is_of("lead") => {
            let assignments = json!([{"agent": "@Rex", "task": prompt.question().replace('@', "")}, {"agent": "scout", "task": "Look"}]);
            Answer::call(&[("delegate", json!({"plan": "Two parts", "assignments": assignments}).to_string())])
        }
        _ if prompt.is_of("rex") => Answer::call(&[("create_task", json!({"title": prompt.question()}).to_string())]),
        _ => Answer::say("Looked."),
    });
    app
}

fn statuses(plan: &Value) -> Vec<String> {
    [vec![text(&plan["runGraph"]["manager"]["status"])], column(&plan["runGraph"]["specialists"], "status")].concat()
}

#[tokio::test]
async fn specialists_results_join_in_one_answer_and_the_graph_has_no_content() {
    let app = team().await;
    let message = app.owner.say(&app.room, "@lead zebra").await;
    app.idle().await;

    let replies = app.owner.replies(&message).await;
    assert_eq!(column(&replies, "author"), ["lead"]);
    assert!(text(&replies[0]["body"]).contains("Filed.") && text(&replies[0]["body"]).contains("Looked."));
    let plan = app.owner.card(&message, "plan").await;
    assert_eq!(statuses(&plan), ["completed"; 3]);
    assert!(!plan["runGraph"].to_string().contains("zebra"));
    let offered = app.model.prompts().into_iter().find(|prompt| prompt.is_of("rex")).unwrap().0["tools"].to_string();
    assert!(!offered.contains("delegate"));

    app.owner.seat(&app.room, &app.owner.invite("gus", "guest").await.id().await).await;
    assert!(app.owner.card(&message, "plan").await.get("runGraph").is_none());
}

#[tokio::test]
async fn cancelling_the_manager_cancels_its_specialists() {
    let app = team().await;
    app.owner.set_policy("create_task", "required").await;
    let message = app.owner.say(&app.room, "@lead go").await;
    let approval = app.owner.card(&message, "approval").await;
    app.idle().await;
    let plan = app.owner.card(&message, "plan").await;
    assert_eq!(statuses(&plan), ["running", "waiting_human", "completed"]);
    app.owner.post(&format!("runtime/runs/{}/cancel", text(&plan["run_id"])), json!({})).await.ok();
    app.idle().await;

    assert_eq!(statuses(&app.owner.card(&message, "plan").await), ["cancelled", "cancelled", "completed"]);
    assert_eq!(app.owner.decide_card(&approval, "approved", false).await.status, 409);
    assert_eq!(app.owner.get("tasks").await.ok()["tasks"], json!([]));
}

#[tokio::test]
async fn a_specialist_that_is_refused_is_reported_to_its_manager() {
    let app = team().await;
    app.owner.set_policy("create_task", "required").await;
    let message = app.owner.say(&app.room, "@lead go").await;
    app.owner.decide_card(&app.owner.card(&message, "approval").await, "rejected", false).await.ok();
    let answer = text(&app.owner.answer_to(&message).await["body"]);
    assert!(answer.contains("error") && answer.contains("Looked."), "{answer}");
}

#[tokio::test]
async fn a_crash_at_any_write_of_a_fan_out_files_one_task_and_gives_one_answer() {
    let app = team().await;
    for nth in 1.. {
        let (title, path) = (format!("job{nth}x"), format!("channels/{}/messages", app.room));
        let (client, body) = (app.owner.with_key(&title), json!({"body": format!("@lead {title}")}));
        let moment = [Moment::Before, Moment::After][nth % 2];
        let crashed =
            crash_at(&app, moment, nth, async |doomed| drop(client.at(&doomed.url).post(&path, body.clone()).await))
                .await;
        let message = text(&client.post(&path, body).await.ok()["id"]);
        app.idle().await;

        assert_eq!(column(&app.owner.replies(&message).await, "author"), ["lead"]);
        assert_eq!(column(&app.owner.get(&format!("tasks?q={title}")).await.ok()["tasks"], "id").len(), 1);
        assert_eq!(app.owner.get("actions/get_workspace_budget").await.ok()["reservedCredits"], 0.0);
        if !crashed {
            assert!(nth > 20, "only {nth} writes were tried");
            break;
        }
    }
}

#[tokio::test]
async fn a_managers_retry_keeps_what_its_specialists_had_finished() {
    let app = team().await;
    app.owner.set_policy("create_task", "required").await;
    let message = app.owner.say(&app.room, "@lead go").await;
    app.idle().await;
    let manager = text(&app.owner.card(&message, "plan").await["run_id"]);
    app.owner.post(&format!("runtime/runs/{manager}/cancel"), json!({})).await.ok();
    app.idle().await;
    app.owner.set_policy("create_task", "none").await;
    app.owner.post(&format!("runs/{manager}/retry"), json!({})).await.ok();
    app.idle().await;

    let answer = text(&app.owner.replies(&message).await[1]["body"]);
    assert!(answer.contains("Filed.") && answer.contains("Looked."), "{answer}");
    let calls_of = |agent| app.model.prompts().iter().filter(|prompt| prompt.is_of(agent)).count();
    assert_eq!(["lead", "rex", "scout"].map(calls_of), [2, 2, 1]);
}
