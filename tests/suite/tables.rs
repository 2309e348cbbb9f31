//! SQLite and DynamoDB must be the same table to the code above them.

use proptest::{collection::vec, prelude::*};
use serde_json::json;
use trama_shared::{
    ids,
    store::{Partition, Range, Store, Write},
    time::Time,
};
use trama_tests::{App, Setup, traps::Moment};

use crate::properties::seeded;

/// In the order of their UTF-8 bytes, which is not that of UTF-16 or of a dictionary.
const KEYS: [&str; 6] = ["B", "a", "a#", "é", "＠", "🦀"];

#[derive(Debug, Clone, Copy)]
enum Change {
    Create,
    Overwrite,
    Discard,
    /// These two go by the row as it was first seen, which may be stale by now.
    Replace,
    Delete,
}

/// Commits each group of changes, and gives everything that could be observed meanwhile.
async fn observe(store: &Store, name: &str, commits: &[Vec<(usize, Change)>]) -> Vec<String> {
    let (partition, mut first_seen, mut seen) =
        (Partition::<usize>::new(name.into()), std::collections::HashMap::new(), Vec::new());
    for (n, changes) in commits.iter().enumerate() {
        let changes = std::collections::BTreeMap::from_iter(changes.iter().copied());
        let write = |(key, change): (usize, Change)| match (change, first_seen.get(KEYS[key])) {
            (Change::Replace, Some(row)) => Write::replace(row, &n),
            (Change::Delete, Some(row)) => Write::delete(row),
            (Change::Overwrite, _) => Write::overwrite(partition.key(KEYS[key]), &n)
                .due(name.into(), Time::from_millis((n * 10 + key) as i64)),
            (Change::Discard, _) => Write::discard(partition.key(KEYS[key])),
            _ => Write::create(partition.key(KEYS[key]), &n),
        };
        let outcome = store.commit(changes.into_iter().map(write).collect()).await.map_err(|error| error.kind);
        let range =
            Range { beyond: KEYS.get(n % 9).map(|key| key.to_string()), descending: n % 2 == 1, limit: 1 + n % 4 };
        let page = store.list(&partition, range).await.unwrap();
        let all = store.get_each(KEYS.map(|key| partition.key(key)).into()).await.unwrap();
        let due = store.due(name, Time::from_millis(n as i64 * 8), 3).await.unwrap();
        seen.push(format!(
            "{outcome:?} {:?} {} {all:?} {due:?}",
            Vec::from_iter(page.rows.iter().map(|row| (&row.key.address.sort, row.data))),
            page.more
        ));
        for row in page.rows {
            first_seen.entry(row.key.address.sort.clone()).or_insert(row);
        }
    }
    seen
}

#[test]
fn both_tables_answer_random_commits_and_reads_alike() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let setups = [Setup::ON_SQLITE, Setup::ON_DYNAMODB].map(|table| runtime.block_on(Setup::with(&[table])));
    let change =
        prop::sample::select(vec![Change::Create, Change::Overwrite, Change::Discard, Change::Replace, Change::Delete]);
    proptest!(seeded(30), |(commits in vec(vec((0..KEYS.len(), change), 1..3), 1..25))| {
        let name = ids::random().to_string();
        let [sqlite, dynamodb] = setups.each_ref().map(|setup| runtime.block_on(observe(&setup.ctx.store, &name, &commits)));
        prop_assert_eq!(sqlite, dynamodb);
    });
}

#[tokio::test]
async fn neither_a_response_nor_a_model_call_leaves_before_the_writes_are_durable() {
    let app = App::start().await;
    let syncing = app.server.traps.hold(Moment::Before, |call| call.reads("settle"));
    let chat = app.owner.post("chat", json!({"message": "hi"}));
    let watch = async {
        let _held = syncing.await.unwrap();
        assert!(app.model.prompts().is_empty());
    };
    tokio::join!(chat, watch).0.ok();

    app.server.traps.refuse(|call| call.reads("settle"));
    app.owner
        .post(&format!("channels/{}/messages", app.room), json!({"body": "unsynced"}))
        .await
        .refused(503, "internal");
    app.owner.get(&format!("channels/{}/messages", app.room)).await.refused(503, "internal");
}
