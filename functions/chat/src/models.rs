//! The configured models and their providers, and a workspace's choice among them.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_runtime::model;
use trama_shared::{
    Commit, Context, Ctx, Error, Result,
    input::{Line, Nothing},
    models::{ModelName, Provider},
    operation::{Change, Method, Operation, Route},
    principal::Caller,
    records::workspace::Workspace,
    store::Write,
};

pub fn operations() -> Vec<Operation> {
    let route = |method, rest| Route::runtime(method, &format!("/api/v1/models{rest}"));
    vec![
        Operation::read("list_models", "The models that the operator has configured.", list)
            .route(route(Method::Get, "")),
        Operation::read("get_model", "One model, by its name or an alias.", get).route(route(Method::Get, "/{id}")),
        Operation::read(
            "get_model_health",
            "Whether each provider answers now.",
            |ctx: Ctx, who: Caller, _: Nothing| async move { health(&ctx, &who.workspace).await },
        )
        .reaching_a_provider()
        .route(route(Method::Get, "/health")),
        Operation::read("list_providers", "The providers that have a model, and whether each answers.", providers)
            .reaching_a_provider()
            .route(route(Method::Get, "/providers/list")),
        Operation::read(
            "get_default_model",
            "The workspace's default model.",
            |ctx: Ctx, who: Caller, _: Nothing| async move { Ok(Defaults::of(&ctx, &who.workspace)) },
        )
        .route(route(Method::Get, "/defaults/current")),
        Operation::write("switch_model", "Choose the workspace's default model.", switch)
            .route(route(Method::Post, "/switch"))
            .for_admins()
            .audit("model", &["defaultProvider", "defaultModel"]),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Model")]
struct ModelView {
    id: String,
    name: String,
    provider: Provider,
    display_name: String,
    description: String,
    aliases: Vec<String>,
    /// In tokens. Where it is not known, how much history a chat is given.
    context_window: usize,
    context_window_is_known: bool,
    supported_features: SupportedFeatures,
}

/// Through Trama, which sends no pictures.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SupportedFeatures {
    streaming: bool,
    tool_calling: bool,
    vision: bool,
}

fn view(ctx: &Context, workspace: &Workspace, model: &ModelName) -> ModelView {
    let (models, facts) = (&ctx.settings.models, ctx.settings.models.facts(model));
    ModelView {
        id: model.name.clone(),
        name: model.name.clone(),
        provider: model.provider,
        display_name: model.to_string(),
        description: format!("{}, through the provider {}", model.name, model.provider.id()),
        aliases: models.aliases(workspace, model).into_iter().map(Into::into).collect(),
        context_window: facts.context_window.unwrap_or_else(|| model::room_for_history(&facts)),
        context_window_is_known: facts.context_window.is_some(),
        supported_features: SupportedFeatures { streaming: true, tool_calling: facts.calls_tools, vision: false },
    }
}

#[derive(Deserialize, JsonSchema)]
struct OfProvider {
    provider: Option<Line<50>>,
}

async fn list(ctx: Ctx, who: Caller, input: OfProvider) -> Result<Vec<ModelView>> {
    let is_wanted =
        |model: &&ModelName| input.provider.as_deref().is_none_or(|id| Provider::named(id) == Some(model.provider));
    Ok(ctx.settings.models.all().filter(is_wanted).map(|model| view(&ctx, &who.workspace, model)).collect())
}

#[derive(Deserialize, JsonSchema)]
struct AModel {
    /// A slash in it is written `%2F`.
    id: Line<200>,
}

async fn get(ctx: Ctx, who: Caller, input: AModel) -> Result<ModelView> {
    Ok(view(&ctx, &who.workspace, &ctx.settings.models.choose(&who.workspace, None, Some(&input.id))?))
}

/// Null where no model is configured.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Defaults {
    default_provider: Option<Provider>,
    default_model: Option<String>,
}

impl Defaults {
    fn of(ctx: &Context, workspace: &Workspace) -> Self {
        let default = ctx.settings.models.default_for(workspace).map(|model| (model.provider, model.name.clone()));
        let (default_provider, default_model) = default.unzip();
        Self { default_provider, default_model }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ProviderHealth {
    pub id: Provider,
    healthy: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct ModelHealth {
    /// Whether the default model's provider is.
    pub healthy: bool,
    /// Those that have a model.
    pub providers: Vec<ProviderHealth>,
    #[serde(flatten)]
    defaults: Defaults,
}

pub async fn health(ctx: &Ctx, workspace: &Workspace) -> Result<ModelHealth> {
    let in_use = BTreeSet::from_iter(ctx.settings.models.all().map(|model| model.provider));
    let probe = |id| async move { Ok::<_, Error>(ProviderHealth { id, healthy: model::probe(ctx, id).await? }) };
    let (providers, defaults) = (try_join_all(in_use.into_iter().map(probe)).await?, Defaults::of(ctx, workspace));
    let healthy = providers.iter().any(|provider| provider.healthy && Some(provider.id) == defaults.default_provider);
    Ok(ModelHealth { healthy, providers, defaults })
}

#[derive(Serialize, JsonSchema)]
struct ProviderView {
    id: Provider,
    available: bool,
    healthy: bool,
    default: bool,
}

async fn providers(ctx: Ctx, who: Caller, _: Nothing) -> Result<Vec<ProviderView>> {
    let ModelHealth { providers, defaults, .. } = health(&ctx, &who.workspace).await?;
    let view = |ProviderHealth { id, healthy }| ProviderView {
        id,
        available: true,
        healthy,
        default: Some(id) == defaults.default_provider,
    };
    Ok(providers.into_iter().map(view).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Switch {
    /// Alone, it means that provider's first model.
    provider: Option<Line<50>>,
    model: Option<Line<200>>,
}

async fn switch(ctx: Ctx, who: Caller, Switch { provider, model }: Switch) -> Result<Change<Defaults>> {
    if provider.is_none() && model.is_none() {
        return Err(Error::invalid_field("model", "is required, unless there is a provider"));
    }
    let (row, chosen) = (
        who.workspace_row(&ctx).await?,
        ctx.settings.models.choose(&who.workspace, provider.as_deref(), model.as_deref())?,
    );
    let workspace = Workspace { default_model: Some(chosen), ..row.data.clone() };
    Ok(Change { output: Defaults::of(&ctx, &workspace), commit: Commit::of([Write::replace(&row, &workspace)]) })
}
