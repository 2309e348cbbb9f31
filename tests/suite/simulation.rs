use trama_tests::simulation::{Bug, Simulation};

#[tokio::test]
async fn under_every_fault_at_once_nothing_is_lost_repeated_or_overspent() {
    let tally = Simulation::prepare().await.run(0..200, None).await.unwrap();
    let never = Vec::from_iter(tally.iter().filter(|(what, count)| **count == 0 && **what != "calls on a person"));
    assert!(
        never.is_empty() && tally["runs that answered"] > 200 && tally["runs that met the budget"] > 0,
        "{tally:?}"
    );
}

#[tokio::test]
async fn it_catches_planted_bugs() {
    let simulation = Simulation::prepare().await;
    let bugs = [
        (Bug::Forgets("receipt#"), "twice|has happened"),
        (Bug::Forgets("notified#"), "a mention|answers"),
        (Bug::Overwrites("messages#"), "a post is lost"),
        (Bug::Overwrites("spend#"), "budget is wrong|reserved"),
    ];
    for (bug, signs) in bugs {
        let breach = simulation.run(0..200, Some(bug)).await.expect_err(signs);
        assert!(signs.split('|').any(|sign| breach.contains(sign)), "{bug:?}: {breach}");
    }
}
