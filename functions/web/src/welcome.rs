//! The welcome's questions, and the list of what is left to set up.

use std::{collections::HashMap, sync::Arc};

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{Result, time::Time};

use crate::{
    model::{Room, Template},
    page::Page,
    parts::{act, check, hinted, icon, section},
    view::View,
};

const AGENT_TOOLS: [(&str, &str); 4] =
    [("claude-code", "Claude Code"), ("codex", "Codex"), ("cursor", "Cursor"), ("opencode", "OpenCode")];
const CONNECTIONS: [(&str, &str); 3] = [("github", "GitHub"), ("mcp", "MCP servers"), ("webhooks", "Webhooks")];

/// A goal's name, the operation that it takes, its title, and what it is for.
const GOALS: [[&str; 4]; 6] = [
    ["first_contribution", "post_message", "Say something", "Mention @scout in a room, and it answers in the thread."],
    ["invite", "create_invitation", "Invite a teammate", "Send them a link that works once."],
    ["skills", "create_agent", "Start from a template", "A reviewer, a researcher or a manager, ready to work."],
    ["agent", "create_agent", "Add an agent", "Have Trama run it, or bring your own."],
    ["connections", "create_connection", "Connect your tools", "A token lets Claude Code or a script act as you."],
    ["repo", "link_repo", "Link a repository", "Keep its pull requests beside the conversation."],
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Onboarding {
    answers: Value,
    pub finished_at: Option<Time>,
    doc_id: Option<String>,
    progress: HashMap<String, bool>,
}

impl Onboarding {
    fn has_met(&self, goal: &str) -> bool {
        self.progress.get(goal) == Some(&true)
    }

    /// Most teams need no more than the first four.
    pub fn is_set_up(&self, view: &View) -> bool {
        GOALS[..4].iter().all(|[goal, operation, ..]| self.has_met(goal) || !view.may(operation))
    }

    fn has_chosen(&self, question: &str, choice: &str) -> bool {
        self.answers[question].as_array().is_some_and(|chosen| chosen.iter().any(|one| one == choice))
    }
}

pub fn checklist(view: &View, onboarding: &Onboarding, rooms: &[Room]) -> Markup {
    let room = rooms
        .iter()
        .find(|room| room.name == "general")
        .or(rooms.first())
        .map_or(String::new(), |room| format!("/c/{}", room.id));
    let template = onboarding.answers["skillInterests"][0].as_str().unwrap_or("reviewer");
    let path = |goal| match goal {
        "invite" => "/settings/members".into(),
        "skills" => format!(
            "{room}?members=create&agentTemplate={}",
            String::from_iter(form_urlencoded::byte_serialize(template.as_bytes()))
        ),
        "agent" => "/settings/agents".into(),
        "connections" => "/settings/connections".into(),
        "repo" => format!("{room}?panel=about"),
        _ => room.clone(),
    };
    let goals = html! {
        .tiles {
            @for [goal, _, title, purpose] in GOALS.iter().filter(|[_, operation, ..]| view.may(operation)) {
                @let (is_met, is_focus) = (onboarding.has_met(goal), view.param("setupGoal") == Some(goal));
                a.tile.met[is_met].focus[is_focus] autofocus[is_focus] href=(view.url(path(*goal))) {
                    strong {
                        (icon(if is_met { "task" } else { "circle" })) (title) @if is_met { span.unseen { " (done)" } }
                    }
                    span.quiet { (purpose) }
                }
            }
        }
        @if let Some(doc) = &onboarding.doc_id {
            p { "Your project's brief is in " a href=(view.url(format_args!("/docs/{doc}"))) { "Our first idea" } "." }
        }
    };
    section("Get set up", "", goals)
}

pub async fn page(view: Arc<View>) -> Result<Page> {
    let (onboarding, templates): (Onboarding, Vec<Template>) = futures::try_join!(
        view.read("get_onboarding", json!({})),
        view.items("list_agent_templates", "templates", json!({}))
    )?;
    let choice = |question: &str, value: &str, label: &str, hint: &str| {
        check(&format!("answers.{question}"), Some(value), onboarding.has_chosen(question, value), label, hint)
    };
    let intent = html! {
        textarea name="answers.intent" rows="4" maxlength="10000" data-blank="null" {
            (onboarding.answers["intent"].as_str().unwrap_or_default())
        }
    };
    let questions = html! {
        (hinted(
            "What are you working on?",
            "It becomes a doc, “Our first idea”, that your team and its agents can read.",
            intent,
        ))
        fieldset {
            legend { "Which agents would help first?" }
            .options { @for one in &templates { (choice("skillInterests", &one.slug, &one.name, &one.description)) } }
        }
        fieldset {
            legend { "Which coding agents do you use?" }
            .options { @for (value, label) in AGENT_TOOLS { (choice("agentTools", value, label, "")) } }
        }
        fieldset {
            legend { "What would you connect?" }
            .options { @for (value, label) in CONNECTIONS { (choice("connectionInterests", value, label, "")) } }
        }
    };
    let finish = act("save_onboarding", json!({})).and(act("finish_onboarding", json!({}))).then(view.url("?setup=1"));
    let body = html! {
        .greeting {
            h2 { "Welcome to " (view.who.workspace.name) }
            p.quiet { "Every question is optional. Your answers connect nothing and cost nothing." }
        }
        (finish.form("Continue", questions))
    };
    Ok(Page::plain("Welcome", html! {}, body))
}
