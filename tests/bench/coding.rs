//! Coding runs, from the mention to the answer. They need bubblewrap, git, and the system's Python with `venv`.

use serde_json::json;
use trama_tests::{GitHub, text};

use crate::{load::Bench, rows::Team};

pub const REPOSITORY: &str =
    "echo 'def add(a, b): return a - b' > add.py; echo 'from add import *; assert add(2, 3) == 5' > test.py";

pub async fn run(bench: &Bench<'_>, team: &Team) {
    let (owner, token) = (team.owner.at(&bench.server.url), Vec::from_iter(team.owner.token.clone()));
    if owner.get("status").await.ok()["sandbox"]["available"] != true {
        return println!("coding runs are not timed, since there is no sandbox");
    }
    let (empty, linked) = (owner.add_room("empty", "public").await, owner.add_room("linked", "public").await);
    owner.act("connect_github", json!({"token": GitHub::TOKEN})).await.ok();
    owner.act("link_repo", json!({"channelId": linked, "repoFullName": GitHub::REPO})).await.ok();
    let shell = |command: &str| ("shell", json!({"command": command}));
    let mend = vec![
        shell("[ -d .venv ] || python3 -m venv .venv; .venv/bin/python -B test.py"),
        ("edit_file", json!({"path": "add.py", "oldText": "-", "newText": "+"})),
        shell(".venv/bin/python -B test.py && echo passed"),
    ];
    let rows = [
        ("one command", &empty, false, vec![shell("echo passed")]),
        ("ten commands that write", &empty, false, vec![shell("date +%N > now; echo passed"); 10]),
        ("mend a test, cold", &linked, false, mend.clone()),
        ("mend a test, warm", &linked, true, mend),
    ];
    for (name, room, is_warm, calls) in rows {
        owner.act("update_workspace", json!({"features": {"zeroToOne": true, "warmWorkspaces": is_warm}})).await.ok();
        bench.model.obey(&calls);
        let ask = async |_: &mut _, _| {
            assert!(text(&owner.answer_to(&owner.say(room, "@scout go").await).await["body"]).contains("passed"));
            None
        };
        bench.row(&format!("coding run: {name}"), &token, ask).await;
    }
}
