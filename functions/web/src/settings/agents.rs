//! Agents: the list, the form that adds one, and one agent's settings.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{Result, records::workspace::MemberKind};

use super::{connections, spending};
use crate::{
    model::{Budget, Template},
    parts::{Act, act, avatar, badge, check, dialog_if, field, hinted, opener, section, select, table},
    view::View,
};

pub const DIALOG: &str = "new-agent";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Agent {
    agent_id: String,
    name: String,
    handle: String,
    kind: String,
    archived: bool,
    instructions: Option<String>,
    model: Option<String>,
    harness: Option<String>,
    tools: Option<Vec<String>>,
    skills: Vec<String>,
    budget: Budget,
}

/// `?members=create` opens it, with the `agentTemplate` if that is known.
pub async fn creation(view: &View, follow_up: Option<Act>) -> Result<Markup> {
    let templates: Vec<Template> = view.items("list_agent_templates", "templates", json!({})).await?;
    let chosen = templates.iter().find(|template| {
        view.param("agentTemplate").is_some_and(|slug| slug.trim().eq_ignore_ascii_case(&template.slug))
    });
    let options = templates
        .iter()
        .map(|template| (template.slug.as_str(), format!("{}: {}", template.name, template.description)));
    let kinds = [
        ("hosted", "Trama runs it"),
        ("external", "My own program, which polls"),
        ("remote", "My own server, which is called"),
    ];
    let fields = html! {
        (field("Name", html! { input name="name" required value=[chosen.map(|template| &template.name)]; }))
        (field("Where it runs", select("kind", None, "hosted", kinds)))
        fieldset data-when="kind=hosted" {
            (field(
                "Template",
                select(
                    "template",
                    None,
                    chosen.map_or("", |template| &template.slug),
                    [("", "None".into())].into_iter().chain(options),
                ),
            ))
        }
        fieldset data-when="kind=remote" { (field("Its URL", html! { input name="url" type="url" required; })) }
    };
    let create = act("create_agent", json!({})).revealing("dispatchSecret");
    let create = match follow_up {
        Some(next) => create.and(next).then(view.with(&[("panel", Some("members"))])),
        None => create.then(view.url("/settings/agents?agent={agentId}")),
    };
    Ok(dialog_if(view.param("members") == Some("create"), DIALOG, "New agent", create.form("Create agent", fields)))
}

pub async fn draw(view: &View) -> Result<Markup> {
    if let Some(id) = view.param("agent") {
        return one(view, view.read("get_agent", json!({"agentId": id})).await?).await;
    }
    let (members, creation) = futures::try_join!(view.members(), creation(view, None))?;
    let owner = |id| members.iter().find(|member| Some(member.id) == id).map_or("Nobody", |member| &member.name);
    let rows = html! { @for agent in members.iter().filter(|member| member.kind == MemberKind::Agent) { tr {
        td { .person { (avatar(agent.id, &agent.name, true)) span { (agent.name) small { (agent.mention) } } } }
        td { (badge(if agent.archived { "archived" } else if agent.hosted { "hosted" } else if agent.remote { "remote" } else { "external" })) }
        td { (owner(agent.owner_id)) }
        td.end { @if view.manages(agent.owner_id) {
            a.button href=(view.with(&[("agent", Some(&agent.id.to_string()))]))
                aria-label={ "Settings of " (agent.name) } {
                "Settings"
            }
        } }
    } } };
    let list = html! {
        p { (opener(DIALOG, "New agent")) } (table(&["Agent", "Kind", "Owner", ""], "There are no agents.", rows))
    };
    Ok(html! {
        (section("Agents", "An agent is a member: mention it, message it, or assign it a task.", list)) (creation)
    })
}

async fn equipment(view: &View, agent: &Agent) -> Result<Markup> {
    let (tools, skills): (Vec<Value>, Vec<Value>) =
        futures::try_join!(view.read("list_tools", json!({})), view.items("list_skills", "data", json!({})))?;
    let ids = |all: &[Value], held: &[String]| {
        std::collections::BTreeSet::from_iter(
            all.iter().filter_map(|one| Some(one["id"].as_str()?.to_owned())).chain(held.iter().cloned()),
        )
    };
    let held = agent.tools.clone().unwrap_or_default();
    let (mut tools, skills) = (ids(&tools, &held), ids(&skills, &agent.skills));
    tools.insert("delegate".into());
    tools.remove("coding_agent");
    Ok(html! {
        (field("Instructions", html! {
            textarea name="instructions" rows="6" data-blank="null" {
                (agent.instructions.as_deref().unwrap_or_default())
            }
        }))
        @if view.who.acts_as_admin() {
            (hinted("Model", "As provider/name. Empty means the workspace's.", html! {
                input name="model" data-blank="null" value=[&agent.model];
            }))
            @if view.who.workspace.features.zero_to_one {
                @let harnesses = [("", "Trama's own"), ("claude", "Claude Code"), ("codex", "Codex")];
                (hinted(
                    "Harness",
                    "Claude Code and Codex take their key from the room's environment, and are outside its budgets.",
                    select("harness", None, agent.harness.as_deref().unwrap_or_default(), harnesses),
                ))
            }
        }
        (field(
            "Tools",
            select(
                "_tools",
                None,
                if agent.tools.is_some() { "chosen" } else { "usual" },
                [("usual", "The usual ones"), ("chosen", "Only these")],
            ),
        ))
        fieldset data-when="_tools=usual" { input name="tools" data-blank="null" hidden; }
        fieldset.options data-when="_tools=chosen" aria-label="Its tools" {
            @for tool in &tools { (check("tools", Some(tool), held.contains(tool), tool, "")) }
        }
        @if !skills.is_empty() {
            fieldset {
                legend { "Skills" }
                .options {
                    @for skill in &skills { (check("skills", Some(skill), agent.skills.contains(skill), skill, "")) }
                }
            }
        }
    })
}

async fn one(view: &View, agent: Agent) -> Result<Markup> {
    let (id, is_hosted) = (json!({"agentId": agent.agent_id}), agent.kind == "hosted");
    let fields = html! {
        (field("Name", html! { input name="name" required value=(agent.name); }))
        @if is_hosted {
            (equipment(view, &agent).await?)
        } @else {
            (hinted("A new URL", "With one it is a remote agent: each summons is sent there, signed with a new secret.", html! {
                input name="url" type="url";
            }))
        }
    };
    let update = act("update_agent", id.clone()).revealing("dispatchSecret");
    Ok(html! {
        (section(&agent.name, &format!("@{} · {}", agent.handle, agent.kind), update.edit_form("Save", fields)))
        @if is_hosted {
            (section("Budget", "", spending::budget(&agent.budget, Some(act("update_agent", id.clone())))))
        } @else if !agent.archived {
            (section("Tokens", "It connects to /api/mcp with one of these.", html! {
                p { (act("create_agent_token", id.clone()).revealing("token").primary("New token")) }
                (connections::list(view, Some(&agent.agent_id)).await?)
            }))
        }
        .buttons {
            @if agent.archived {
                (act("restore_agent", id).button("Restore"))
                (act("cleanup_agent", json!({"agentId": agent.agent_id})).confirmed()
                    .asking("Delete this agent for good?")
                    .then(view.path.clone())
                    .danger("Delete"))
            } @else { (act("archive_agent", id).asking("Take this agent out of every room?").danger("Archive")) }
        }
    })
}
