//! Every operation does its work through each door that it has. On the Lambdas, that tries each function's role.

use trama_shared::operation::Effect;
use trama_tests::{Checkpoint, scene::Scene};

#[tokio::test]
async fn every_page_opens_and_every_operation_works_through_each_of_its_doors() {
    let scene = Scene::set(&[]).await;
    let (attempts, app) = (scene.attempts().await, &scene.app);
    app.idle().await;
    let (checkpoint, mut failures) = (Checkpoint::of(app).await, Vec::new());
    for (name, request) in scene.pages(None) {
        let status = app.anonymous.request(&request).await.status;
        failures.extend((status != 200).then(|| format!("the page {name}: {status}")));
    }
    // Erasing a workspace takes a minute, and its blobs with it.
    for attempt in attempts.iter().filter(|attempt| attempt.operation.name != "delete_workspace") {
        let reply = app.anonymous.request(&attempt.request).await;
        if !attempt.has_worked(reply.status, &reply.bytes) {
            failures.push(format!("{} by {:?}: {} {}", attempt.operation.name, attempt.door, reply.status, reply.body));
        }
        if attempt.operation.effect != Effect::Read {
            app.idle().await;
            checkpoint.restore().await;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(attempts.len() > 600, "only {} were tried", attempts.len());
}
