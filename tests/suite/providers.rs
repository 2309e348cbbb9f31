//! What each provider is sent, and what Trama makes of all that one may send back.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use trama_tests::{
    App, column,
    model::{
        Answer, Mishap,
        wire::{self, EVENT_STREAM, choice, data},
    },
    text,
};

const PROVIDERS: [&str; 3] = ["openai", "anthropic", "bedrock"];

async fn with_all_providers() -> App {
    let models = r#"[{"model": "anthropic/claude"}, {"model": "bedrock/eu.anthropic.claude-v1:0"}]"#;
    App::with(&[
        ("TRAMA_MODELS", models),
        ("OPENAI_API_KEY", "one-key"),
        ("ANTHROPIC_API_KEY", "two-key"),
        ("TRAMA_MODEL_TIMEOUT", "2"),
    ])
    .await
}

fn question(provider: &str) -> Value {
    json!({"sessionId": provider, "provider": provider, "message": "hi"})
}

fn hash_of(text: &str) -> (&'static str, String) {
    ("utility_hash", json!({"operation": "sha256_text", "text": text}).to_string())
}

#[tokio::test]
async fn each_provider_streams_calls_tools_and_reports_cached_tokens() {
    let app = with_all_providers().await;
    for provider in PROVIDERS {
        let last = Answer::says_and_calls(&["ñ", "🦀"], &[]).with_cached_tokens(4);
        app.model.answer_with([Answer::call(&[hash_of("a"), hash_of("b")]), last]);
        let (pieces, done) = app.owner.stream(question(provider)).await.rest().await;
        assert_eq!(
            (pieces, &done["provider"], &done["finishReason"]),
            (vec!["ñ".into(), "🦀".into()], &json!(provider), &json!("stop"))
        );
        assert_eq!(column(&done["toolCalls"], "name"), ["utility.hash"; 2]);
        let counts = ["inputTokens", "outputTokens", "cacheHitTokens", "cacheMissTokens"]
            .map(|count| done["usage"][count].clone());
        assert_eq!(counts, [14, 6, 4, 10], "{provider}");

        let mut prompt = app.model.last_prompt();
        for tools in ["/tools", "/toolConfig/tools"] {
            prompt.0.pointer_mut(tools).and_then(Value::as_array_mut).into_iter().for_each(|tools| {
                tools.retain(|tool| tool.to_string().contains("utility_hash"));
            });
        }
        insta::assert_snapshot!(provider, format!("{}\n{:#}", prompt.1, prompt.0));
        let (header, start) = match provider {
            "openai" => ("authorization", "Bearer one-key"),
            "anthropic" => ("x-api-key", "two-key"),
            _ => ("authorization", "AWS4-HMAC-SHA256 Credential=test/"),
        };
        assert!(prompt.2[header].to_str().unwrap().starts_with(start));
    }
}

#[tokio::test]
async fn a_cache_is_each_providers_own_and_keyed_by_user_session_and_model() {
    let app = with_all_providers().await;
    let ana = app.owner.invite("ana", "member").await;
    let sent = async |client: &trama_tests::Client, provider: &str, session: &str, cache: Value| {
        app.model.answer_with([]);
        client
            .post("chat", json!({"sessionId": session, "provider": provider, "message": "hi", "cache": cache}))
            .await
            .ok();
        app.model.last_prompt().0
    };
    let key = async |client, session| sent(client, "openai", session, json!(true)).await["prompt_cache_key"].take();
    let keys =
        [key(&app.owner, "a").await, key(&app.owner, "a").await, key(&app.owner, "b").await, key(&ana, "a").await];
    assert!(keys[0].is_string() && keys[0] == keys[1] && keys[0] != keys[2] && keys[0] != keys[3]);
    assert!(sent(&ana, "openai", "a", json!(false)).await.get("prompt_cache_key").is_none());

    let for_an_hour = json!({"kvCache": true, "writeKvCache": {"mode": "write_if_missing", "ttlMs": 3_600_000}});
    let anthropic = sent(&ana, "anthropic", "c", for_an_hour).await;
    assert_eq!(anthropic["messages"][0]["content"][0]["cache_control"], json!({"type": "ephemeral", "ttl": "1h"}));
    assert_ne!(anthropic["system"], sent(&app.owner, "anthropic", "c", json!(true)).await["system"]);
    assert_eq!(
        sent(&ana, "bedrock", "d", json!(true)).await["messages"][0]["content"][1],
        json!({"cachePoint": {"type": "default"}})
    );
}

#[tokio::test]
async fn a_stream_may_come_a_byte_at_a_time_and_with_crlf() {
    let app = with_all_providers().await;
    for (provider, path) in PROVIDERS.into_iter().zip(["/v1/chat/completions", "/v1/messages", ""]) {
        let (media_type, events) =
            wire::encode(path, &wire::Said { pieces: vec!["ñ🦀".into()], calls: Vec::new(), cached_tokens: 0 });
        let crlf = |byte| if byte == b'\n' && media_type == EVENT_STREAM { vec![b'\r', byte] } else { vec![byte] };
        let bytes = events.concat().into_iter().flat_map(crlf).map(|byte| vec![byte]).collect();
        app.model.answer_with([Answer::bytes(media_type, bytes).with_mishap(0, Mishap::Nothing)]);
        assert_eq!(app.owner.stream(question(provider)).await.rest().await.0.concat(), "ñ🦀");
    }
}

#[tokio::test]
async fn calls_that_share_an_index_are_two_and_broken_arguments_are_an_error() {
    let app = App::start().await;
    let call = |id, name, arguments| {
        choice(
            json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": arguments}}]}),
            None,
        )
    };
    let events = vec![
        call("a", "list_channels", "{}"),
        call("b", "list_channels", "{\"limit\":"),
        choice(json!({}), Some("tool_calls")),
        data("[DONE]"),
    ];
    app.model.answer_with([Answer::bytes(EVENT_STREAM, events)]);
    let answer = app.owner.post("chat", json!({"message": "hi"})).await.ok();
    assert_eq!(
        answer["toolCalls"],
        json!([{"id": "a", "name": "list_channels", "input": {}}, {"id": "b", "name": "list_channels", "input": null}])
    );
    let results = app.model.last_prompt().said_by("tool");
    assert!(
        results.iter().any(|result| result.contains("general"))
            && results.iter().any(|result| result.contains("not a JSON object"))
    );
    assert_eq!(answer["usage"]["estimated"], true);
}

#[tokio::test]
async fn a_server_that_cannot_stream_is_understood() {
    let app = App::start().await;
    app.model.answer_with([Answer::raw(
        200,
        json!({"choices": [{"message": {"content": "Whole."}, "finish_reason": "length"}]}),
    )]);
    let (pieces, done) = app.owner.stream(json!({"message": "hi"})).await.rest().await;
    assert_eq!((pieces.concat(), text(&done["finishReason"])), ("Whole.".into(), "length".into()));
}

#[tokio::test]
async fn a_retry_waits_for_as_long_as_it_is_told_to() {
    let app = App::start().await;
    let (busy, began) = (
        |wait| Answer::raw(429, json!({"error": {"message": "Slow down"}})).with_header("retry-after", wait),
        Instant::now(),
    );
    app.model.answer_with([busy("1"), Answer::raw(500, json!({})), Answer::say("Now.")]);
    assert_eq!(app.owner.post("chat", json!({"message": "hi"})).await.ok()["content"], "Now.");
    assert!(began.elapsed() >= Duration::from_secs(1));

    app.model.answer_with([busy("Fri, 01 Jan 2100 00:00:00 GMT")]);
    assert!(app.owner.post("chat", json!({"message": "hi"})).await.refused(502, "LLM_ERROR").contains("Slow down"));
}

#[tokio::test]
async fn whatever_goes_wrong_at_a_provider_is_a_clear_error_and_the_session_goes_on() {
    let app = with_all_providers().await;
    let long = || Answer::says_and_calls(&["a"; 9], &[]);
    let refusal = |status| {
        Answer::raw(status, json!({"error": {"message": "Bad one-key two-key"}})).with_header("retry-after", "0")
    };
    let mishaps: [(&dyn Fn() -> Answer, &str); 5] = [
        (&|| refusal(429), "429"),
        (&|| refusal(500), "500"),
        (&|| long().with_mishap(5, Mishap::Stall), "said nothing for 2 seconds"),
        (&|| long().with_mishap(5, Mishap::Cut), "was cut"),
        (&|| long().with_mishap(5, Mishap::End), "before it was complete"),
    ];
    for provider in PROVIDERS {
        for (answer, cause) in mishaps {
            app.model.answer_with([answer(), answer(), answer()]);
            let (pieces, last) = app.owner.stream(question(provider)).await.rest().await;
            let said = text(&last["error"]);
            assert!(
                last["code"] == "LLM_ERROR" && said.contains(cause) && !said.contains("-key"),
                "{provider}: {last}"
            );
            assert!(pieces.len() <= 5, "what was shown is not shown again");
        }
        app.model.answer_with([]);
        app.owner.post("chat", question(provider)).await.ok();
        assert_eq!(column(&app.owner.get(&format!("chat/{provider}")).await.ok(), "content"), ["hi", "Done."]);
    }
}

#[tokio::test]
async fn an_error_in_the_midst_of_a_stream_is_tried_again() {
    let app = with_all_providers().await;
    let overloaded = data(json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}));
    let throttled = wire::frame("exception", "throttlingException", &json!({"message": "Too many"}));
    for (provider, media_type, event) in
        [("anthropic", EVENT_STREAM, overloaded), ("bedrock", "application/vnd.amazon.eventstream", throttled)]
    {
        app.model.answer_with([Answer::bytes(media_type, vec![event])]);
        assert_eq!(app.owner.post("chat", question(provider)).await.ok()["content"], "Done.");
    }
}

#[tokio::test]
async fn a_call_in_a_withdrawn_reply_is_not_made_and_its_size_is_charged() {
    let app = App::start().await;
    let arguments = json!({"title": "Withdrawn", "body": "x".repeat(6000)}).to_string();
    let call = json!({"tool_calls": [{"id": "a", "function": {"name": "create_task", "arguments": arguments}}]});
    let events = vec![choice(json!({"content": "No."}), None), choice(call, Some("content_filter")), data("[DONE]")];
    app.model.answer_with([Answer::bytes(EVENT_STREAM, events)]);
    let answer = app.owner.post("chat", json!({"message": "hi"})).await.ok();
    assert!(answer["finishReason"] == "content_filter" && answer["usage"]["outputTokens"].as_u64() > Some(1000));
    assert_eq!(app.owner.get("tasks").await.ok()["tasks"], json!([]));
}

#[tokio::test]
async fn a_refusal_that_names_its_remedy_is_followed_and_a_final_one_is_not_repeated() {
    let app = with_all_providers().await;
    let refusal = |message| Answer::raw(400, json!({"error": {"message": message}}));
    app.model.answer_with([refusal("Function tools with reasoning_effort are not supported")]);
    app.owner.post("chat", question("openai")).await.ok();
    let again = app.model.last_prompt().0;
    assert!(again["reasoning_effort"] == "none" && again["tools"].is_array());

    let block = |index, block| data(json!({"type": "content_block_start", "index": index, "content_block": block}));
    let events = vec![
        block(0, json!({"type": "thinking", "thinking": "Hm", "signature": "signed"})),
        block(1, json!({"type": "tool_use", "id": "a", "name": "list_channels", "input": {}})),
        data(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}})),
    ];
    app.model.answer_with([Answer::bytes(EVENT_STREAM, events), refusal("Invalid signature in thinking block")]);
    app.owner.post("chat", question("anthropic")).await.ok();
    let signed =
        app.model.prompts().into_iter().rev().map(|prompt| prompt.0["messages"].to_string().contains("signed"));
    assert_eq!(Vec::from_iter(signed.take(2)), [false, true]);

    app.model.answer_with([Answer::raw(500, json!({})).with_header("x-should-retry", "false")]);
    app.owner.post("chat", question("openai")).await.refused(502, "LLM_ERROR");
}

#[tokio::test]
async fn nova_gets_plain_names_and_schemas_and_openai_one_system_message() {
    let app = App::with(&[("TRAMA_MODELS", r#"[{"model": "bedrock/us.amazon.nova-pro-v1:0"}]"#)]).await;
    app.model.answer_with([]);
    app.owner.post("chat", question("bedrock")).await.ok();
    for tool in app.model.last_prompt().0["toolConfig"]["tools"].as_array().unwrap() {
        let (name, schema) = (text(&tool["toolSpec"]["name"]), &tool["toolSpec"]["inputSchema"]["json"]);
        assert!(name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{name}");
        assert!(schema["type"] == "object" && schema.get("additionalProperties").is_none(), "{schema}");
    }
    let messages = json!([{"role": "system", "content": "Two"}, {"role": "user", "content": "hi"}]);
    let request = json!({"react": {"systemPrompt": "One", "messages": messages}});
    app.owner.ended(&app.owner.start_run("s", "k", request).await.ok()).await;
    assert_eq!(app.model.last_prompt().said_by("system"), ["One\n\nTwo"]);
}
