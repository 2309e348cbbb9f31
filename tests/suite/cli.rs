#![cfg(unix)]

use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};
use trama_tests::{App, OWNER_EMAIL, PASSWORD, column, eventually, text};

/// Someone's machine, on which they have signed in.
struct Machine(TempDir);

impl Machine {
    async fn signed_in(app: &App) -> Self {
        let machine = Self(TempDir::new().unwrap());
        let login = ["login", &app.url, "--email", OWNER_EMAIL, "--workspace", "acme"];
        assert!(machine.feed(&login, &format!("{PASSWORD}\r\n")).await.unwrap().contains("as @owner"));
        machine
    }

    fn spawn(&self, arguments: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trama"));
        command
            .args(arguments)
            .current_dir(&self.0)
            .env_clear()
            .env("HOME", self.0.path())
            .env("PATH", "/usr/bin:/bin");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
    }

    async fn feed(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let mut child = self.spawn(arguments);
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = child.wait_with_output().await.unwrap();
        let said = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
        if output.status.success() { Ok(said(output.stdout)) } else { Err(said(output.stderr)) }
    }

    async fn run(&self, arguments: &[&str]) -> String {
        self.feed(arguments, "").await.unwrap()
    }

    async fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[arguments, &["--json"]].concat()).await.parse().unwrap()
    }

    fn follow(&self, arguments: &[&str]) -> (Child, Lines<BufReader<ChildStdout>>) {
        let mut child = self.spawn(arguments);
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        (child, lines)
    }

    async fn start_agent(&self, options: &[&str], script: &str) -> (Child, Lines<BufReader<ChildStdout>>) {
        let (child, mut lines) =
            self.follow(&[&["agent", "run", "--name", "Rex"], options, &["--", "sh", "-c", script]].concat());
        assert_eq!(lines.next_line().await.unwrap().unwrap(), "@rex is listening in Acme.");
        (child, lines)
    }

    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }
}

#[tokio::test]
async fn a_person_signs_in_posts_reads_and_signs_out() {
    let app = App::start().await;
    let (machine, ana) = (Machine::signed_in(&app).await, app.owner.invite("ana", "member").await);
    let id = machine.run(&["post", "#General", "Hello", "\x1b[2Jall"]).await;
    machine.feed(&["post", &id], "\u{feff}Two\r\nlines\r\n").await.unwrap();
    machine.run(&["post", "@Ana", "psst"]).await;
    assert_eq!(ana.inbox().await, ["psst"]);
    assert_eq!(column(&machine.json(&["read", &id]).await, "body"), ["Hello \x1b[2Jall", "Two\nlines"]);
    let table = machine.run(&["read", "general"]).await;
    assert!(table.contains(&id) && table.contains("Hello") && !table.contains('\x1b'), "{table}");
    assert!(machine.feed(&["post", "nowhere", "x"], "").await.unwrap_err().contains("no room named nowhere"));
    assert!(machine.feed(&["read", "--url", "http://127.0.0.1:9"], "").await.unwrap_err().contains("trama login"));

    let task = machine.json(&["call", "create-task", "title=2027", "status=in_progress"]).await;
    assert_eq!(machine.json(&["call", "get_task", &format!("task_id={}", text(&task["ref"]))]).await["title"], "2027");
    assert!(
        machine.feed(&["call", "create_invitation", "role=member"], "").await.unwrap_err().contains("--scope admin")
    );
    assert!(machine.run(&["completions", "bash"]).await.contains("create_task"));
    machine.run(&["logout"]).await;
    assert_eq!(app.owner.get("actions/list_connections").await.ok()["connections"], json!([]));
}

#[tokio::test]
async fn mentions_are_listed_and_followed() {
    let app = App::start().await;
    let (machine, ana) = (Machine::signed_in(&app).await, app.owner.invite("ana", "member").await);
    ana.say(&app.room, "@owner one").await;
    let (_child, mut lines) = machine.follow(&["mentions", "--follow", "--json", "--since", "2020-01-01"]);
    assert!(lines.next_line().await.unwrap().unwrap().contains("@owner one"));
    ana.say(&app.room, "@owner two").await;
    assert!(lines.next_line().await.unwrap().unwrap().contains("@owner two"));
    assert_eq!(column(&machine.json(&["mentions"]).await, "body"), ["@owner one", "@owner two"]);
}

#[tokio::test]
async fn a_waiting_call_is_listed_and_approved() {
    let app = App::start().await;
    let machine = Machine::signed_in(&app).await;
    app.owner.set_policy("create_task", "required").await;
    let run = machine.json(&["call", "execute_tool", "name=create_task", r#"params={"title": "Ship"}"#]).await["runId"]
        .take();
    assert!(machine.run(&["approve"]).await.contains(r#"{"title":"Ship"}"#));
    assert_eq!(machine.json(&["runs", "--status", "waiting_human"]).await[0]["id"], run);
    machine.run(&["approve", &text(&run)]).await;
    assert_eq!(app.owner.at_rest(&run).await["status"], "completed");
    assert!(machine.run(&["runs", "show", &text(&run)]).await.contains("human.review.approved"));
}

#[tokio::test]
async fn an_agent_killed_between_a_mention_and_its_answer_answers_once_after_a_restart() {
    let app = App::start().await;
    let machine = Machine::signed_in(&app).await;
    let (mut agent, _lines) = machine
        .start_agent(
            &[],
            "cat > first; echo began >> tries; until [ -e restarted ]; do sleep 0.05; done; echo survived >> tries",
        )
        .await;
    let question = app.owner.say(&app.room, "@rex $(touch pwned) `touch pwned`").await;
    eventually("the command to begin", async || machine.file("tries").contains("began").then_some(())).await;
    assert!(
        machine
            .feed(&["agent", "run", "--name", "rex", "--", "cat"], "")
            .await
            .unwrap_err()
            .contains("already running")
    );
    agent.kill().await.unwrap();
    let while_down = app.owner.say(&app.room, "@rex and this").await;

    let (mut agent, _lines) = machine.start_agent(&[], "touch restarted; sleep 0.2; tail -n 1").await;
    assert_eq!(app.owner.answer_to(&while_down).await["body"], "@rex and this");
    agent.kill().await.unwrap();
    // As if it had died after each answer, and before its cursor moved.
    let folder =
        std::fs::read_dir(machine.0.path().join(".config/trama/agents")).unwrap().next().unwrap().unwrap().path();
    std::fs::remove_file(folder.join("cursor.json")).unwrap();
    let (_agent, _lines) = machine.start_agent(&[], "echo again >> tries; echo Again").await;
    assert_eq!(app.owner.answer_to(&app.owner.say(&app.room, "@rex last").await).await["body"], "Again");
    assert_eq!(column(&app.owner.replies(&question).await, "body"), ["@rex $(touch pwned) `touch pwned`"]);
    assert_eq!((machine.file("tries"), machine.0.path().join("pwned").exists()), ("began\nagain\n".into(), false));
}

#[tokio::test]
async fn only_its_owner_and_those_listed_can_summon_it() {
    let app = App::start().await;
    let (machine, ana, ben) = (
        Machine::signed_in(&app).await,
        app.owner.invite("ana", "member").await,
        app.owner.invite("ben", "admin").await,
    );
    let _agent = machine.start_agent(&["--allow", "@Ana"], "echo ran >> tries; echo Yes").await;
    app.owner.say(&app.room, "@channel hello").await;
    assert!(text(&ben.answer_to(&ben.say(&app.room, "@rex go").await).await["body"]).contains("answer only them"));
    assert_eq!(ana.answer_to(&ana.say(&app.room, "@rex go").await).await["body"], "Yes");
    assert_eq!(machine.file("tries"), "ran\n");
}

#[tokio::test]
async fn a_commands_events_reach_the_ledger_and_its_failures_the_thread() {
    let app = App::start().await;
    let machine = Machine::signed_in(&app).await;
    let script = r#"case $(tail -n 1) in
        *fail*) echo a secret >&2; exit 3;;
        *hang*) sleep 600;;
        *) sleep 600 & echo '{"type":"item.completed","item":{"type":"agent_message","text":"Hi"}}';;
    esac"#;
    let _agent = machine.start_agent(&["--runtime", "codex", "--timeout", "2"], script).await;
    let ask = async |body| app.owner.answer_to(&app.owner.say(&app.room, body).await).await;
    assert_eq!(ask("@rex fail").await["body"], "I could not answer. The command ended with exit status: 3.");
    assert!(text(&ask("@rex hang").await["body"]).contains("within 2 seconds"));
    let answer = ask("@rex hi").await;
    let events = machine.json(&["runs", "show", &text(&answer["run_id"])]).await;
    assert_eq!(
        json!([answer["body"], events[2]["type"], events[2]["payload"]]),
        json!(["Hi", "model.call.completed", {"content": "Hi"}])
    );
}

#[tokio::test]
async fn a_header_or_a_body_that_a_route_takes_is_sent_as_one() {
    let app = App::start().await;
    let (machine, token) = (Machine(TempDir::new().unwrap()), app.owner.connect("admin").await.token.unwrap());
    let fields = ["--url", &app.url, "--token", &token, "id=p", "version=1", "name=n", "role=system", "template=t"];
    machine.run(&[&["call", "create_agent_prompt"], &fields[..]].concat()).await;
    let replaced = machine.json(&[&["call", "replace_agent_prompt", "ifMatch=1"], &fields[..]].concat()).await;
    assert_eq!(replaced["revision"], 2);
    std::fs::write(machine.0.path().join("flow"), trama_tests::hash_stages(1).to_string()).unwrap();
    machine.run(&[&["call", "load_workflow", "--upload", "flow"], &fields[..4]].concat()).await;
    app.owner.get("workflows/hash1").await.ok();
}
