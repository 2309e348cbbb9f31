//! `list_capabilities`: the machine contract, read off the operations' declarations.

use std::{
    collections::HashMap,
    sync::{LazyLock, OnceLock},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{
    Map, Value,
    value::{RawValue, to_raw_value},
};
use trama_shared::{
    Ctx, Error, Result,
    input::Line,
    limits::RateClass,
    operation::{Confirmation, Deprecation, Effect, Operation, Risk, audit::Audit},
    principal::Caller,
    records::{
        credentials::{Permission, Scope},
        founder::Founder,
        workspace::Role,
    },
};

use crate::page_tools::PageTool;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read(
            "list_capabilities",
            "A command's schemas, who may call it, and how. Always give `command`: without it, the answer is every command, in some 300 KB.",
            list,
        )
        .action()
        .mcp_tool_for_agents_too()
        .preload(|proof, _| Founder::evidence(proof.member).into()),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Surface {
    Personal,
    NamedAgent,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    surface: Surface,
    commands: Vec<Command>,
    /// The commands that only a person's own sign-in can call.
    interactive_only: Vec<&'static str>,
    webmcp_standard: WebMcpStandard,
    webmcp_agent_consumer: WebMcpConsumers,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WebMcpStandard {
    url: &'static str,
    entry_point: &'static str,
    /// Whether any page registers tools by it.
    implemented: bool,
}

/// Which agents can call a page's WebMCP tools.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WebMcpConsumers {
    local_daemon: bool,
    hosted_agents: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Transport {
    /// At `/api/v1/actions/<name>`.
    Rest,
    /// At a resource route of its own.
    Route,
    Mcp,
    /// As a tool that a run can be given.
    Run,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Idempotency {
    /// A read.
    Safe,
    /// A repeat under the same retry key gets the first receipt.
    Receipt,
    /// A repeat under the same retry key gets the first run.
    SameRun,
    /// Its answer is secret, so no receipt is kept.
    None,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Disposition {
    /// A room's page offers it, as `webmcp` says.
    PageAdapter,
    /// No page offers it; call it remotely.
    Remote,
    InteractiveOnly,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Command {
    name: &'static str,
    description: &'static str,
    /// Whether this caller's credential, role and scope allow it.
    allowed: bool,
    /// What else must hold.
    condition: Option<&'static str>,
    #[schemars(with = "Map<String, Value>")]
    input_schema: &'static RawValue,
    #[schemars(with = "Value")]
    output_schema: &'static RawValue,
    roles: Vec<Role>,
    scopes: Vec<Scope>,
    api_key_permission: Option<Permission>,
    risk: Risk,
    confirmation: Option<Confirmation>,
    audit_target: Option<&'static str>,
    audit: Option<Audit>,
    transports: Vec<Transport>,
    routes: Vec<String>,
    rate_class: RateClass,
    rate_limit_per_minute: u32,
    idempotency: Idempotency,
    /// The output's fields that a replay leaves out.
    shown_once: &'static [&'static str],
    interactive_only: bool,
    webmcp_disposition: Disposition,
    webmcp: Option<PageTool>,
    deprecation: Option<Deprecation>,
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    /// Only the command of this name.
    command: Option<Line<100>>,
}

async fn list(_: Ctx, who: Caller, filter: Filter) -> Result<Manifest> {
    let mut catalogue = crate::catalogue().to_vec();
    catalogue.retain(|operation| match who.is_agent() {
        true => operation.policy.admits_agents,
        false => operation.policy.admits_people && !operation.is_public(),
    });
    catalogue
        .retain(|operation| filter.command.as_deref().is_none_or(|name| name.eq_ignore_ascii_case(operation.name)));
    if catalogue.is_empty() {
        return Err(Error::not_found("Command"));
    }
    Ok(Manifest {
        surface: if who.is_agent() { Surface::NamedAgent } else { Surface::Personal },
        commands: catalogue.iter().map(|operation| describe(operation, &who)).collect(),
        interactive_only: catalogue
            .iter()
            .filter(|operation| operation.policy.is_interactive)
            .map(|operation| operation.name)
            .collect(),
        webmcp_standard: WebMcpStandard {
            url: "https://webmachinelearning.github.io/webmcp/",
            entry_point: "document.modelContext",
            implemented: true,
        },
        webmcp_agent_consumer: WebMcpConsumers { local_daemon: true, hosted_agents: false },
    })
}

/// Of its input and its output. They are kept, since making them is most of the work of a manifest.
fn schemas(operation: &Operation) -> &'static [Box<RawValue>; 2] {
    type Made = HashMap<&'static str, OnceLock<[Box<RawValue>; 2]>>;
    static MADE: LazyLock<Made> =
        LazyLock::new(|| crate::catalogue().iter().map(|operation| (operation.name, OnceLock::new())).collect());
    MADE[operation.name].get_or_init(|| {
        let both: [Value; 2] =
            [operation.standalone_input_schema().into(), operation.standalone_output_schema().into()];
        both.map(|schema| to_raw_value(&schema).expect("JSON can be written as JSON"))
    })
}

fn describe(operation: &Operation, who: &Caller) -> Command {
    let [input_schema, output_schema] = schemas(operation);
    let (policy, is_person) = (&operation.policy, !who.is_agent());
    let webmcp = PageTool::of(operation).filter(|_| is_person);
    let transports = [
        (Transport::Rest, operation.is_action && is_person),
        (Transport::Route, !operation.routes.is_empty() && is_person),
        (Transport::Mcp, operation.is_on_mcp()),
        (Transport::Run, operation.is_agent_tool && is_person),
    ];
    Command {
        name: operation.name,
        description: operation.description,
        allowed: operation.authorize(who).is_ok(),
        condition: policy.condition,
        input_schema,
        output_schema,
        roles: [Role::Owner, Role::Admin, Role::Member, Role::Guest]
            .into_iter()
            .filter(|role| *role >= policy.role)
            .collect(),
        scopes: vec![policy.scope],
        api_key_permission: policy.permission,
        risk: policy.risk,
        confirmation: policy.confirmation,
        audit_target: operation.audit.map(|audit| audit.target),
        audit: operation.audit,
        transports: transports
            .into_iter()
            .filter_map(|(transport, is_offered)| is_offered.then_some(transport))
            .collect(),
        routes: operation
            .all_routes()
            .filter(|_| is_person)
            .map(|route| format!("{} {}", route.method.name().to_uppercase(), route.path))
            .collect(),
        rate_class: operation.rate_class(),
        rate_limit_per_minute: operation.rate_class().per_minute(),
        idempotency: match operation.effect {
            Effect::Read => Idempotency::Safe,
            Effect::Run => Idempotency::SameRun,
            Effect::Write if operation.keeps_receipts => Idempotency::Receipt,
            Effect::Write => Idempotency::None,
        },
        shown_once: operation.secrets,
        interactive_only: policy.is_interactive,
        webmcp_disposition: match &webmcp {
            Some(_) => Disposition::PageAdapter,
            None if policy.is_interactive => Disposition::InteractiveOnly,
            None => Disposition::Remote,
        },
        webmcp,
        deprecation: operation.deprecation,
    }
}
