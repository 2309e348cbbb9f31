//! What must hold once the faults have stopped and the jobs are done.

use anyhow::ensure;
use serde_json::{Value, json};
use trama_shared::job;

use super::{CREDITS_FOR_A_CALL, Trial};
use crate::{column, text};

pub const ANSWER: &str = "Filed.";

fn sorted(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    items
}

/// It does what people are there for: retrying parked jobs, and letting a run go on that has been interrupted too often.
pub async fn is_at_rest(trial: &Trial<'_>) -> anyhow::Result<bool> {
    let (parked, tasks) =
        (trial.as_owner("list_parked_jobs", json!({})).await?, trial.as_owner("list_human_tasks", json!({})).await?);
    let (parked, tasks) = (column(&parked["jobs"], "jobId"), tasks["data"].as_array().unwrap());
    for job in &parked {
        trial.as_owner("retry_job", json!({"jobId": job})).await?;
    }
    for task in tasks {
        ensure!(task["reason"] == "non_progress", "a person is asked about {task}");
        let decision = json!({
            "runId": task["runId"], "taskId": task["taskId"], "decision": "approved", "requestId": task["taskId"],
            "expectedRevision": task["revision"], "expectedSubjectHash": task["subjectHash"],
        });
        trial.as_owner("decide_human_task", decision).await?;
    }
    *trial.world.tally.lock().entry("calls on a person").or_default() += (parked.len() + tasks.len()) as u64;
    Ok(parked.is_empty() && tasks.is_empty() && job::unfinished(&trial.instance().store).await? == 0)
}

pub async fn all(trial: &Trial<'_>, posts: &[Value], budget: f64) -> anyhow::Result<()> {
    let acknowledged = sorted(posts.iter().map(|post| text(&post["id"])).collect());
    let room = trial.as_owner("read_channel", json!({"channelId": trial.simulation.app.room})).await?;
    ensure!(sorted(column(&room["messages"], "id")) == acknowledged, "a post is lost, or is there twice");
    let bodies = sorted(column(&room["messages"], "body"));
    ensure!(
        bodies == Vec::from_iter((0..posts.len()).map(|n| format!("@rex @ana job{n}"))),
        "a post is lost: {bodies:?}"
    );

    let inbox = trial.call(&trial.simulation.ana, "list_mentions", json!({}), None).await?;
    ensure!(sorted(column(&inbox["mentions"], "body")) == bodies, "a mention has not arrived once");

    let (filed, mut calls) = (column(&trial.as_owner("list_tasks", json!({})).await?["tasks"], "title"), 0.0);
    for (n, post) in posts.iter().enumerate() {
        let thread = trial.as_owner("get_thread", json!({"parentId": post["id"]})).await?;
        let answers =
            Vec::from_iter(thread["replies"].as_array().unwrap().iter().filter(|reply| reply["kind"] == "message"));
        let [answer] = answers[..] else { anyhow::bail!("a run has given {} answers", answers.len()) };
        let run = trial.as_owner("get_run", json!({"runId": answer["run_id"]})).await?;
        let ending = match (run["status"].as_str(), text(&answer["body"])) {
            (Some("completed"), body) if body == ANSWER => "runs that answered",
            (Some("failed"), body) if body.contains("budget") => "runs that met the budget",
            (Some("failed"), body) if body.contains("interrupted") => "runs that were interrupted too often",
            (status, body) => anyhow::bail!("a run is {status:?}, and has said: {body}"),
        };
        *trial.world.tally.lock().entry(ending).or_default() += 1;
        let (times, has_answered) =
            (filed.iter().filter(|title| **title == format!("job{n}")).count(), run["status"] == "completed");
        ensure!(times == 1 || (times == 0 && !has_answered), "an effect has happened {times} times");
        calls += (times + usize::from(has_answered)) as f64;
    }

    let books = trial.as_owner("get_workspace_budget", json!({})).await?;
    let spent = books["spentCredits"].as_f64().unwrap();
    ensure!(books["reservedCredits"] == 0.0, "money is still reserved: {books}");
    ensure!((calls * CREDITS_FOR_A_CALL..=budget).contains(&spent), "the budget is wrong: {calls} calls, and {books}");
    Ok(())
}
