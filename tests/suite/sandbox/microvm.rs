use serde_json::json;
use trama_tests::{MicroVms, model::Answer};

use super::{Done, TRAMA, prints, shell, workshop};

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_microvm_has_no_role_is_replaced_when_it_is_lost_and_is_always_terminated() {
    let service = MicroVms::start(TRAMA).await;
    let image = "arn:aws:lambda:eu-west-1:123456789012:microvm-image:trama";
    let variables =
        [("TRAMA_SANDBOX_IMAGE", image), ("TRAMA_SANDBOX_EGRESS", "dead-end"), ("AWS_ENDPOINT_URL", &service.url)];
    let app = workshop(&variables).await;
    assert_eq!(app.owner.get("status").await.ok()["sandbox"]["driver"], "microvm");

    let running = service.running.clone();
    app.model.script(move |prompt| {
        let call = |command: &str| Answer::call(&[("shell", shell(command).1.to_string())]);
        match prompt.said_by("tool").len() {
            0 => call("echo $KEY > key; head -c 5M /dev/urandom > big; (setsid sleep 60 &); sleep 2.5"),
            1 => call("cat /proc/[0-9]*/comm | grep -c sleep"),
            2 => {
                running.lock().clear();
                call("cat key")
            }
            _ => Answer::say("Done."),
        }
    });
    let done = Done::of(&app, app.owner.answer_to(&app.owner.say(&app.room, "@scout go").await).await).await;
    assert_eq!([done.output(1), done.output(2)], ["0", "[redacted]"]);
    assert_eq!(prints(&app, "wc -c < big").await, "5242880");

    assert!(service.running.lock().is_empty());
    let orders = service.orders.lock();
    assert_eq!((orders.len(), &orders[0]), (4, &orders[1]), "the first is throttled, and sent again as it was");
    for order in orders.iter() {
        assert_eq!(
            (&order["executionRoleArn"], &order["egressNetworkConnectors"]),
            (&json!(null), &json!(["dead-end"]))
        );
    }
}
