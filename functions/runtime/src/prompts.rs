//! Agent prompts: versioned templates that runs name in `promptRefs`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trama_shared::{
    Commit, Ctx, Error, Kind, Result,
    ids::{MemberId, WorkspaceId},
    input::{Line, Paging, Text, Whole},
    operation::{Change, Form, Method, Operation, Route},
    principal::Caller,
    secrets::sha256_hex,
    store::{Row, to_json},
};

use crate::{
    documents,
    shelf::{Listed, Shelved},
    workflows::{Name, Version},
};

pub fn operations() -> Vec<Operation> {
    let route = |method, rest| {
        let route = Route::runtime(method, &format!("/api/v1/runtime/agent-prompts{rest}"));
        route.code(Kind::NotFound, "AGENT_PROMPT_NOT_FOUND").code(Kind::Invalid, "INVALID_AGENT_PROMPT")
    };
    let changes = [
        Operation::write("create_agent_prompt", "Register a version of a prompt.", create)
            .route(route(Method::Post, "").status(201)),
        Operation::write(
            "replace_agent_prompt",
            "Replace a version of a prompt, if it is at the revision in If-Match.",
            replace,
        )
        .route(route(Method::Put, "/{id}/{version}").with_headers(&["If-Match"])),
        Operation::write("delete_agent_prompt", "Remove one version of a prompt, or all.", delete)
            .route(route(Method::Delete, "/{id}")),
    ];
    let list = Operation::read("list_agent_prompts", "Every version of every prompt that the caller may use.", list)
        .route(route(Method::Get, "").form(Form::Whole));
    changes
        .map(|operation| operation.for_admins().audit("prompt", &["id", "version"]))
        .into_iter()
        .chain([list.not_for_guests()])
        .collect()
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Prompt {
    id: Name,
    version: Version,
    name: Line<200>,
    role: PromptRole,
    template: Text<100_000>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<Text<2000>>,
    #[serde(default)]
    variables: Vec<PromptVariable>,
    #[serde(default)]
    scope: PromptScope,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant_id: Option<Line<200>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner_id: Option<MemberId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trust_level: Option<Line<50>>,
    /// With any, only runs of these agents may use it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    agent_ids: Vec<Line<200>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Map<String, Value>>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum PromptRole {
    System,
    Developer,
}

/// No prompt reaches beyond its workspace, so the first two are alike.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum PromptScope {
    #[default]
    Global,
    Tenant,
    Owner,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct PromptVariable {
    name: Line<100>,
    r#type: VariableType,
    #[serde(default)]
    required: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<Value>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum VariableType {
    String,
    Number,
    Boolean,
    Array,
    Object,
}

impl PromptVariable {
    fn check(&self, value: &Value) -> Result<()> {
        let fits = match self.r#type {
            VariableType::String => value.is_string(),
            VariableType::Number => value.is_number(),
            VariableType::Boolean => value.is_boolean(),
            VariableType::Array => value.is_array(),
            VariableType::Object => value.is_object(),
        };
        if fits {
            Ok(())
        } else {
            Err(Error::invalid(format!(
                "The prompt variable {} must be of the type {}",
                &*self.name,
                to_json(&self.r#type)
            )))
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredPrompt {
    #[serde(flatten)]
    prompt: Prompt,
    revision: u64,
    content_hash: String,
}

impl Shelved for StoredPrompt {
    const KIND: &str = "prompt";
    type Card = StoredPrompt;

    fn place(&self) -> (&str, &str) {
        (&self.prompt.id, &self.prompt.version)
    }

    fn card(&self) -> Self {
        self.clone()
    }
}

impl StoredPrompt {
    fn is_open_to(&self, user: MemberId) -> bool {
        self.prompt.scope != PromptScope::Owner || self.prompt.owner_id == Some(user)
    }

    pub fn is_for(&self, user: MemberId, agent: Option<&str>) -> bool {
        self.is_open_to(user)
            && (self.prompt.agent_ids.is_empty() || self.prompt.agent_ids.iter().any(|id| Some(&**id) == agent))
    }

    pub fn render(&self, given: &Map<String, Value>) -> Result<String> {
        let mut values = given.clone();
        for variable in &self.prompt.variables {
            match given.get(&*variable.name).filter(|value| !value.is_null()).or(variable.default.as_ref()) {
                Some(value) => {
                    variable.check(value).map(|()| values.insert(variable.name.to_string(), value.clone()))?
                }
                None if variable.required => {
                    return Err(Error::invalid(format!(
                        "The prompt {} needs the variable {}",
                        &*self.prompt.id, &*variable.name
                    )));
                }
                None => values.insert(variable.name.to_string(), "".into()),
            };
        }
        documents::fill(&self.prompt.template, &values)
    }
}

fn save(workspace: WorkspaceId, prompt: Prompt, over: Option<&Row<StoredPrompt>>) -> Result<Change<StoredPrompt>> {
    let text = to_json(&prompt);
    documents::check_no_secret("A prompt", &text)?;
    prompt
        .variables
        .iter()
        .try_for_each(|variable| variable.default.iter().try_for_each(|value| variable.check(value)))?;
    if prompt.scope == PromptScope::Owner && prompt.owner_id.is_none() {
        return Err(Error::invalid_field("ownerId", "is required for the scope `owner`"));
    }
    if text.len() > documents::MAX_FILE_BYTES {
        return Err(Error::invalid("The prompt is larger than the limit of 512 KiB"));
    }
    let stored = StoredPrompt {
        prompt,
        revision: over.map_or(1, |over| over.revision + 1),
        content_hash: sha256_hex(text.as_bytes()),
    };
    Ok(Change { commit: Commit::of(stored.save(workspace, over)), output: stored })
}

async fn list(ctx: Ctx, who: Caller, paging: Paging) -> Result<Listed<StoredPrompt>> {
    let mut listed = StoredPrompt::list(&ctx.store, who.workspace.id, paging).await?;
    listed.data.retain(|prompt| who.acts_as_admin() || prompt.is_open_to(who.member.id));
    Ok(listed)
}

async fn create(ctx: Ctx, who: Caller, prompt: Prompt) -> Result<Change<StoredPrompt>> {
    if StoredPrompt::row(&ctx.store, who.workspace.id, &prompt.id, &prompt.version).await?.is_some() {
        return Err(
            Error::conflict("This version of the prompt exists; replace it with PUT").code("AGENT_PROMPT_EXISTS")
        );
    }
    StoredPrompt::check_room(&ctx.store, who.workspace.id, &prompt.id).await?;
    save(who.workspace.id, prompt, None)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Replace {
    /// The revision that is being replaced.
    if_match: Option<Whole>,
    #[serde(flatten)]
    prompt: Prompt,
}

async fn replace(ctx: Ctx, who: Caller, Replace { if_match, prompt }: Replace) -> Result<Change<StoredPrompt>> {
    let row = StoredPrompt::row(&ctx.store, who.workspace.id, &prompt.id, &prompt.version)
        .await?
        .ok_or_else(|| Error::not_found("Prompt"))?;
    match if_match {
        None => Err(Error::invalid("Send the revision that you are replacing in an If-Match header")),
        Some(Whole(revision)) if revision == row.revision => save(who.workspace.id, prompt, Some(&row)),
        Some(Whole(revision)) => {
            let message = format!("If-Match has the revision {revision}, but the prompt is at {}", row.revision);
            Err(Error::conflict(message)
                .code("AGENT_PROMPT_REVISION_CONFLICT")
                .details(&json!({"revision": row.revision})))
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct APrompt {
    id: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<Version>,
}

async fn delete(ctx: Ctx, who: Caller, input: APrompt) -> Result<Change<APrompt>> {
    let writes = StoredPrompt::removal(&ctx.store, who.workspace.id, &input.id, input.version.as_deref()).await?;
    if writes.is_empty() {
        Err(Error::not_found("Prompt"))
    } else {
        Ok(Change { output: input, commit: Commit::of(writes) })
    }
}
