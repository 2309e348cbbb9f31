use serde_json::json;
use trama_tests::{App, column, encoded, eventually, text, traps::Moment};

use crate::crashes::crash_at;

/// Each query finds exactly these of the messages, both before they are filed in the index and after.
async fn check(messages: &[&str], cases: &[(&str, &[usize])]) {
    let app = App::start().await;
    for message in messages {
        app.owner.say(&app.room, message).await;
    }
    for _ in 0..2 {
        for (query, expected) in cases {
            let mut found = app.owner.search(query).await;
            found.sort_by_key(|body| messages.iter().position(|message| message == body));
            assert_eq!(found, Vec::from_iter(expected.iter().map(|n| messages[*n])), "{query}");
        }
        app.server.file_notes(app.owner.workspace().await).await;
    }
}

#[tokio::test]
async fn row_13_chinese_japanese_and_korean_are_found_by_any_part() {
    let found: &[usize] = &[0];
    check(
        &["明日デプロイします café 배포를", "テフロイの本日"],
        &[
            ("デプロイ", found),
            ("日", &[0, 1]),
            ("배포", found),
            ("cafe デプロイ", found),
            ("cafe\u{3000}明日", found),
            ("ﾃﾞﾌﾟﾛｲ", found),
            ("\u{1107}\u{1162}\u{1111}\u{1169}", found),
            ("日明", &[]),
        ],
    )
    .await;
}

#[tokio::test]
async fn words_are_folded_and_stemmed_and_phrases_and_identifiers_are_exact() {
    check(
        &[
            "We deployed the Straße service",
            "Deploying fails: `ERR_CONN_RESET` at api.example.com",
            "reset the conn, then err on the safe side",
            "the service we deploy to İzmir and Łódź",
        ],
        &[
            ("DEPLOYS", &[0, 1, 3]),
            ("service deploy", &[0, 3]),
            ("deploy nothing", &[]),
            ("\"we deployed\"", &[0]),
            ("“we deploy”", &[3]),
            ("\"deployed we", &[]),
            ("\"deploy\"", &[3]),
            ("strasse", &[0]),
            ("izmir lodz", &[3]),
            ("ｓｅｒｖｉｃｅ", &[0, 3]),
            ("err_conn_reset", &[1]),
            ("reset", &[1, 2]),
            ("example.com", &[1]),
            ("reset from: nobody", &[]),
            ("dep", &[]),
        ],
    )
    .await;
}

#[tokio::test]
async fn filters_name_a_room_or_an_author_and_a_wrong_one_is_named_in_turn() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let (room, hidden) = (ana.add_room("Big Plans", "private").await, app.owner.add_room("hidden", "private").await);
    ana.say(&room, "ship one").await;
    ana.say(&app.room, "ship two").await;
    app.owner.say(&app.room, "ship three").await;
    app.owner.say(&hidden, "ship four").await;
    assert_eq!(ana.search("ship IN:\"big plans\"").await, ["ship one"]);
    assert_eq!(ana.search("in: #General from:@Owner").await, ["ship three"]);
    assert_eq!(ana.search(&format!("from:me in:{} ship", app.room)).await, ["ship two"]);
    let refusal = async |query| ana.get(&format!("search?q={}", encoded(query))).await.refused(400, "invalid_request");
    assert_eq!(refusal("in:hidden").await, refusal("in:absent").await.replace("absent", "hidden"));
    for query in ["from:nobody", "?!", " ", "in:general in:general"] {
        assert!(refusal(query).await.starts_with("q:"));
    }
}

#[tokio::test]
async fn a_snippet_is_one_line_from_around_the_match() {
    let app = App::start().await;
    app.owner.say(&app.room, &format!("{}\nthe needle\n{}", "añejo ".repeat(300), "después ".repeat(300))).await;
    let snippet = text(&app.owner.get("search?q=needles").await.ok()["messages"][0]["snippet"]);
    assert!(
        snippet.starts_with("…añejo ") && snippet.contains(" the needle después") && snippet.ends_with(" después…")
    );
    assert!(snippet.len() < 260, "{snippet}");
}

#[tokio::test]
async fn paging_gives_each_match_once_while_the_index_grows_and_says_nothing_of_hidden_ones() {
    let app = App::start().await;
    app.server.pass_nudges(true);
    let (ana, hidden) = (app.owner.invite("ana", "member").await, app.owner.add_room("hidden", "private").await);
    let mut expected = Vec::new();
    for n in 0..400 {
        let id = app
            .owner
            .say(if n % 4 == 0 { &app.room } else { &hidden }, &format!("common {n} {}", ["even", "odd"][n % 2]))
            .await;
        expected.extend((n % 4 == 0).then_some(id));
    }
    let (mut found, mut cursor) = (Vec::new(), String::new());
    for n in 0..10 {
        let page = ana.get(&format!("search?q=common&limit=10&cursor={cursor}")).await.ok();
        assert_eq!((page["messages"].as_array().unwrap().len(), &page["hasMore"]), (10, &json!(n < 9)));
        found.extend(column(&page["messages"], "id"));
        cursor = page["cursor"].as_str().unwrap_or_default().into();
        app.owner.edit(&expected[n * 9], "still common").await;
        app.server.file_notes(ana.workspace().await).await;
    }
    found.reverse();
    assert_eq!(found, expected);
    assert_eq!(ana.get("search?q=odd").await.ok(), ana.get("search?q=absent").await.ok());
    let is_filed = async || app.dump().await.iter().all(|item| !item.starts_with("search-notes#")).then_some(());
    app.idle().await;
    app.server.file_notes(ana.workspace().await).await;
    eventually("the notes to be filed", is_filed).await;
}

#[tokio::test]
async fn a_crash_at_any_write_of_a_filing_loses_nothing_and_leaves_nothing_behind() {
    let app = App::start().await;
    let (workspace, mut posted, quiet) = (app.owner.workspace().await, 0, app.add_server(0));
    app.server.pass_nudges(true);
    for nth in 1.. {
        for _ in 0..3 {
            posted += 1;
            app.owner.at(&quiet.url).say(&app.room, &format!("word {posted}")).await;
        }
        let crashed = crash_at(&app, Moment::After, nth, async |doomed| doomed.file_notes(workspace).await).await;
        assert_eq!(app.owner.search("word").await.len(), posted);
        if !crashed {
            assert!(nth > 8);
            break;
        }
    }
    let items = app.dump().await;
    let catalogue = items.iter().find(|item| item.starts_with("search-catalogue#")).unwrap();
    let segment_of = |item: &String| Some(item.strip_prefix("search-segment#")?.split(['#', ' ']).nth(2)?.to_owned());
    assert!(items.iter().filter_map(segment_of).all(|segment| catalogue.contains(&segment)));
}

#[tokio::test]
async fn a_search_whose_segments_are_merged_away_under_it_begins_again() {
    let app = App::start().await;
    let (reader, workspace) = (app.add_server(0), app.owner.workspace().await);
    let post_and_file = async || {
        app.owner.say(&app.room, "word").await;
        app.server.file_notes(workspace).await;
    };
    post_and_file().await;
    let held = reader.traps.hold(Moment::Before, |call| call.reads("search-segment#"));
    let merge_twice = async {
        let _held = held.await.unwrap();
        post_and_file().await;
        post_and_file().await;
    };
    let searcher = app.owner.at(&reader.url);
    assert_eq!(tokio::join!(searcher.search("word"), merge_twice).0.len(), 3);
}
