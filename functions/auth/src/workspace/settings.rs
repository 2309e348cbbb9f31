//! Making a workspace, listing one's own, and changing its settings.

use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MemberId, WorkspaceId},
    input::{Line, Nothing, Patch, Text},
    operation::{Change, Operation},
    principal::{AccountHolder, Caller},
    records::{
        credentials::Scope,
        founder::Founder,
        funds::{Allowance, Funds, Payer},
        workspace::{Affiliation, Features, Role, Workspace},
    },
    store::Write,
};

use crate::{
    account::{Account, founder},
    credentials::connections,
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write("create_workspace", "Make a workspace that the caller owns.", create)
            .action()
            .admin_scope()
            .provided("Registration is open, or the caller is an admin or the first owner.")
            .trace("workspace", &["workspaceId"])
            .shown_once(&["token"])
            .preload(|proof, _| Founder::evidence(proof.member).into()),
        Operation::read(
            "list_workspaces",
            "The caller's workspaces, first joined first. A JWT names one in x-workspace-id.",
            list,
        )
        .action()
        .interactive(),
        Operation::read("get_workspace", "The workspace's settings and feature switches.", get).action(),
        Operation::write("update_workspace", "Change the workspace's name, description or feature switches.", update)
            .action()
            .for_admins()
            .audit("workspace", &["workspaceId", "features"]),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WorkspaceView {
    workspace_id: WorkspaceId,
    name: String,
    description: Option<String>,
    features: Features,
    owner_ids: Vec<MemberId>,
    /// The caller's.
    role: Role,
}

fn view(Workspace { id, name, description, features, owners, .. }: Workspace, role: Role) -> WorkspaceView {
    WorkspaceView {
        workspace_id: id,
        name,
        description,
        features,
        owner_ids: if role == Role::Guest { Vec::new() } else { owners },
        role,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    name: Line<80>,
}

#[derive(Serialize, JsonSchema)]
struct Created {
    #[serde(flatten)]
    workspace: WorkspaceView,
    /// A token reaches one workspace, so a caller who used one gets another, for this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

async fn create(ctx: Ctx, who: AccountHolder, input: Create) -> Result<Change<Created>> {
    let owner = Account::of(&ctx, &who).await?.as_member(Role::Owner);
    let workspace = Workspace::new(input.name.into(), owner.id);
    let as_founder = founder::on_new_workspace(&ctx.store, owner.id, workspace.id).await?;
    // An owner can invite anyone, so this would otherwise let any guest open a closed deployment.
    if !ctx.settings.open_registration && as_founder.is_none() && who.require_membership()?.1.role < Role::Admin {
        return Err(Error::forbidden("While registration is by invitation, only an admin can make a workspace"));
    }
    super::check_room_for_another(&ctx.store, &owner).await?;
    let payer = match who.is_founder || as_founder.is_some() {
        true => Some(Payer::Operator),
        false => Allowance::load(&ctx, who.proof.workspace).await?.payer_of_another(&ctx, owner.id),
    };
    let writes = super::found(&workspace, &owner, ctx.now()).into_iter().chain(as_founder.unwrap_or_default());
    let writes = writes.chain(payer.map(|payer| Funds::begin(workspace.id, payer)));
    let (mut commit, mut token) = (Commit::of(writes), None);
    if !who.is_signed_in() {
        let (minted, write) =
            connections::personal(workspace.id, &owner, "Set-up".into(), Scope::Admin).mint(&ctx, Some(&who)).await?;
        commit.write(write);
        token = Some(minted.expose_secret().into());
    }
    Ok(Change { output: Created { workspace: view(workspace, Role::Owner), token }, commit })
}

#[derive(Serialize, JsonSchema)]
struct Workspaces {
    workspaces: Vec<WorkspaceView>,
}

async fn list(ctx: Ctx, who: AccountHolder, _: Nothing) -> Result<Workspaces> {
    let joined = Affiliation::all(&ctx.store, who.proof.member).await?;
    Ok(Workspaces { workspaces: joined.into_iter().map(|(workspace, member)| view(workspace, member.role)).collect() })
}

async fn get(_: Ctx, who: Caller, _: Nothing) -> Result<WorkspaceView> {
    Ok(view(who.workspace.clone(), who.member.role))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Update {
    name: Option<Line<80>>,
    #[serde(default)]
    description: Patch<Text<500>>,
    features: Option<Switches>,
}

/// Those left out stay as they are.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Switches {
    zero_to_one: Option<bool>,
    warm_workspaces: Option<bool>,
}

async fn update(ctx: Ctx, who: Caller, input: Update) -> Result<Change<WorkspaceView>> {
    let (row, switches) = (who.workspace_row(&ctx).await?, input.features.unwrap_or_default());
    let mut workspace = row.data.clone();
    workspace.name = input.name.map_or(workspace.name, Into::into);
    input.description.apply(&mut workspace.description);
    workspace.features = Features {
        zero_to_one: switches.zero_to_one.unwrap_or(workspace.features.zero_to_one),
        warm_workspaces: switches.warm_workspaces.unwrap_or(workspace.features.warm_workspaces),
    };
    Ok(Change { commit: Commit::of([Write::replace(&row, &workspace)]), output: view(workspace, who.member.role) })
}
