//! The gallery: what a hosted agent can begin as.

use schemars::JsonSchema;
use serde::Serialize;
use trama_shared::{
    Error, Result, input::Nothing, operation::Operation, principal::Caller, records::workspace::AgentProfile,
};

#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "AgentTemplate")]
pub struct Template {
    pub slug: &'static str,
    pub name: &'static str,
    pub description: &'static str,
    pub instructions: &'static str,
    pub tools: &'static [&'static str],
}

pub const TEMPLATES: [Template; 5] = [
    Template {
        slug: "reviewer",
        name: "Reviewer",
        description: "Reads a plan, a doc or a change, and says what is wrong with it.",
        instructions: "Review what you are shown. Begin with the most serious problem, say where it is and how to mend it, and keep \
            matters of taste apart from faults. Say plainly what you could not see. If it is sound, say so in one line.",
        tools: &["get_thread", "get_links", "list_docs", "get_doc", "get_task", "propose_doc_edit"],
    },
    Template {
        slug: "researcher",
        name: "Researcher",
        description: "Looks through the room, the docs and the web, and answers with its sources.",
        instructions: "Look things up before you answer: first in the team's messages and docs, then on the web. Give the answer first \
            and its sources after. Keep what you found apart from what you infer. Put nothing private in a web search.",
        tools: &["search_messages", "get_thread", "list_docs", "get_doc", "search"],
    },
    Template {
        slug: "triager",
        name: "Triager",
        description: "Turns reports into tasks, without filing one twice.",
        instructions: "For each problem that is reported, look for a task that already covers it, and add to that one. Otherwise file \
            one with a specific title, the steps, and what was expected. Reply with the task's number. Ask if something essential is missing.",
        tools: &["get_thread", "list_tasks", "get_task", "create_task", "update_task", "list_channel_members"],
    },
    Template {
        slug: "scribe",
        name: "Scribe",
        description: "Sums up a discussion, and keeps its decisions in a doc.",
        instructions: "Sum up the discussion as decisions, open questions, and who does what next. Add nothing that was not said. When \
            asked to keep it, write a new doc, or propose a change to the one that already covers it.",
        tools: &["read_channel", "get_thread", "list_docs", "get_doc", "create_doc", "propose_doc_edit"],
    },
    Template {
        slug: "manager",
        name: "Manager",
        description: "Splits a job among the room's other agents, and joins their results.",
        instructions: "If a job has parts that do not depend on each other, hand them to the room's other agents with `delegate`, and give \
            each all that it needs to know. Then answer from their results, and say which parts failed. Do a small job yourself.",
        tools: &["delegate", "get_thread", "list_tasks"],
    },
];

#[derive(Serialize, JsonSchema)]
struct Gallery {
    templates: &'static [Template],
}

pub fn operation() -> Operation {
    let list = |_, _: Caller, _: Nothing| async { Ok(Gallery { templates: &TEMPLATES }) };
    Operation::read("list_agent_templates", "What a hosted agent can begin as.", list).action().not_for_guests()
}

pub fn profile(slug: &str) -> Result<AgentProfile> {
    let unknown = || {
        Error::invalid_field(
            "template",
            format!("must be one of: {}", TEMPLATES.map(|template| template.slug).join(", ")),
        )
    };
    let template = TEMPLATES.iter().find(|template| template.slug.eq_ignore_ascii_case(slug)).ok_or_else(unknown)?;
    let tools = Some(template.tools.iter().map(|tool| tool.to_string()).collect());
    Ok(AgentProfile { instructions: Some(template.instructions.into()), tools, ..AgentProfile::default() })
}
