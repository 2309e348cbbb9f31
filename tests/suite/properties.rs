//! Seeded property tests of the parts that every feature stands on.

use std::time::Duration;

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use trama_channels::Mentions;
use trama_runtime::model::{ToolCall, Turn, fit, tokens};
use trama_shared::{
    doorbell::frame::Frame,
    ids::{self, MAX_POSITION, Place, RoomId},
    log::{Cursor, Head, Log},
    time::Time,
};
use trama_tests::{Setup, faults::Fault};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..Config::default() }
}

fn cursor() -> impl Strategy<Value = Option<Cursor>> {
    prop::option::of(prop_oneof![
        (0..45u64).prop_map(Cursor::Seq),
        (0..40i64).prop_map(|millis| Cursor::Time(Time::from_millis(millis)))
    ])
}

#[test]
fn a_logs_windows_are_those_of_a_plain_list_whatever_the_writers_clocks() {
    [Setup::ON_SQLITE, Setup::ON_DYNAMODB].into_iter().for_each(check_windows);
}

fn check_windows(table: (&'static str, &str)) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let setup = runtime.block_on(Setup::with(&[table]));
    setup.server.faults.inject(5, &[Fault::Partial], 0.3);
    let store = &setup.ctx.store;
    proptest!(seeded(40), |(clocks in vec(0..8i64, 0..40), distinct: bool, windows in vec((cursor(), cursor(), 1..12usize), 10))| {
        let log = Log::<usize>::new(ids::random().to_string());
        let log = if distinct { log.with_distinct_times() } else { log };
        let mut list: Vec<Head> = Vec::new();
        for (n, clock) in clocks.iter().enumerate() {
            let (entry, write) = log.append_at(runtime.block_on(log.head(store))?, Time::from_millis(clock + n as i64 / 2), n);
            runtime.block_on(store.commit(vec![write]))?;
            prop_assert!(list.last().is_none_or(|last| last.at + Duration::from_millis(distinct.into()) <= entry.at));
            list.push(entry.head());
        }
        for (after, before, limit) in windows {
            let side = |entry: &Head, cursor| match cursor {
                Cursor::Seq(seq) => entry.seq.cmp(&seq),
                Cursor::Time(time) => entry.at.cmp(&time),
            };
            let inside = |entry: &&Head| after.is_none_or(|after| side(entry, after).is_gt()) && before.is_none_or(|before| side(entry, before).is_lt());
            let all = Vec::from_iter(list.iter().filter(inside).map(|entry| entry.seq));
            let expected = if after.is_some() { &all[..limit.min(all.len())] } else { &all[all.len().saturating_sub(limit)..] };
            let page = runtime.block_on(log.window(store, after, before, limit))?;
            prop_assert_eq!(&Vec::from_iter(page.rows.iter().map(|entry| entry.seq)), expected);
            prop_assert_eq!(page.more, all.len() > limit);
        }
    });
}

#[tokio::test]
async fn a_logs_reader_stops_at_an_entry_that_it_cannot_see_yet() {
    let setup = Setup::with(&[]).await;
    let (store, log) = (&setup.ctx.store, Log::<u64>::new("gap".into()));
    for seq in [0, 1, 3] {
        store.commit(vec![log.append_at(Head { seq, at: Time::default() }, Time::default(), seq).1]).await.unwrap();
    }
    let page = log.forward(store, 0, 10).await.unwrap();
    assert_eq!((page.rows.len(), page.more), (2, true));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_fitted_history_keeps_its_question_and_parts_no_call_from_its_result(
        exchanges in vec((0..300usize, vec(0..900usize, 0..3)), 1..8),
        budget in 0..1500usize,
    ) {
        let mut turns = vec![Turn::System("Be brief.".into())];
        for (n, (length, results)) in exchanges.iter().enumerate() {
            let calls = Vec::from_iter((0..results.len()).map(|call| ToolCall { id: format!("{n}.{call}"), ..ToolCall::default() }));
            turns.extend([Turn::User(format!("{n}{}", "é".repeat(*length))), Turn::Assistant { text: String::new(), calls: calls.clone(), thoughts: Vec::new() }]);
            turns.extend(calls.into_iter().zip(results).map(|(call, length)| Turn::ToolResult { call: call.id, text: "é".repeat(*length) }));
        }
        let mut fitted = turns.clone();
        fit(&mut fitted, budget);
        let questions = |turns: &[Turn]| Vec::from_iter(turns.iter().filter(|turn| matches!(turn, Turn::User(_))).cloned());
        let called = fitted.iter().flat_map(|turn| if let Turn::Assistant { calls, .. } = turn { &calls[..] } else { &[] }).map(|call| &call.id);
        let answered = fitted.iter().filter_map(|turn| if let Turn::ToolResult { call, .. } = turn { Some(call) } else { None });
        prop_assert!(called.eq(answered) && fitted[0] == turns[0] && matches!(fitted[1], Turn::User(_)));
        prop_assert!(questions(&turns).ends_with(&questions(&fitted)));
        prop_assert!(tokens(&fitted) <= budget || questions(&fitted).len() == 1);
        prop_assert!(tokens(&turns) > budget || fitted == turns);
    }

    #[test]
    fn a_message_id_leads_back_to_its_place(post in 1..=MAX_POSITION, reply in prop_oneof![Just(0), 1..=MAX_POSITION]) {
        let place = Place { room: RoomId::random(), post, reply };
        prop_assert_eq!(place.id().to_string().parse::<ids::MessageId>().unwrap().place(), place);
        prop_assert_eq!(place.id().0.get_version_num(), 8);
    }

    #[test]
    fn a_time_survives_being_written_and_read(millis in 0..250_000_000_000_000i64) {
        let time = Time::from_millis(millis);
        prop_assert_eq!((time.to_string().parse(), time.to_string().len()), (Ok(time), 24));
    }

    #[test]
    fn mentions_are_found_before_any_text_and_never_inside_a_fence(noise in r"[a-c@＠_*`\\/.<>\[\]() \n\-é请:]{0,60}") {
        let found = Mentions::parse(&format!("@ana\n\n{noise}"));
        prop_assert!(found.handles.contains("ana"));
        prop_assert!(found.handles.iter().all(|handle| !handle.is_empty() && !handle.contains(['@', ' ', '`'])));
        let fenced = Mentions::parse(&format!("~~~\n{noise}\n@ana\n~~~"));
        prop_assert_eq!(fenced, Mentions::default());
    }

    #[test]
    fn a_frame_is_answered_in_the_dialect_that_it_came_in(topic: String, reference in prop::option::of("[0-9]{1,4}"), is_array: bool) {
        let frame = match is_array {
            true => serde_json::json!([null, reference, topic, "heartbeat", {}]),
            false => serde_json::json!({"join_ref": null, "ref": reference, "topic": topic, "event": "heartbeat", "payload": {}}),
        };
        let (decoded, dialect) = Frame::decode(&frame.to_string()).unwrap();
        prop_assert_eq!(serde_json::from_str::<serde_json::Value>(&decoded.encode(dialect))?, frame);
    }
}
