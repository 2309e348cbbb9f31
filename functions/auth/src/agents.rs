//! Agents as members of a workspace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::MemberId,
    input::{Line, Text},
    operation::{Change, Operation},
    principal::Caller,
    records::workspace::{AgentProfile, Handle},
};

use crate::workspaces;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write("create_agent", "Add an agent that answers when it is mentioned.", create)
            .action()
            .for_admins()
            .audit(&["agentId", "kind"]),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum AgentKind {
    Hosted,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    /// Its handle is this in lower case, with hyphens between the words.
    name: Line<{ Handle::MAX_LENGTH }>,
    kind: AgentKind,
    instructions: Option<Text<20_000>>,
    /// `provider/name`. Without it, the agent uses the deployment's default model.
    model: Option<Line<200>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Created {
    agent_id: MemberId,
    handle: String,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<Created>> {
    let Create { name, kind: AgentKind::Hosted, instructions, model } = input;
    let handle = handle_for(&name)
        .ok_or_else(|| Error::invalid_field("name", "needs a word in an alphabet such as Latin, to be mentioned by"))?;
    let model =
        model.map(|model| model.parse()).transpose().map_err(|problem| Error::invalid_field("model", problem))?;
    if !workspaces::is_free(&ctx.store, who.workspace.id, &handle).await? {
        return Err(Error::conflict(format!("The handle @{handle} is already taken")));
    }
    let profile = AgentProfile { owner: who.member.id, instructions: instructions.map(Into::into), model };
    let (agent_id, writes) = workspaces::add_hosted_agent(who.workspace.id, name.into(), handle.clone(), &profile);
    Ok(Change { output: Created { agent_id, handle }, commit: Commit::of(writes) })
}

fn handle_for(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(|c| !Handle::is_letter(c)).filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| words.join("-"))
}
