//! Runs that build things. A run's files are in its ledger, as layers that commit with the calls which made them. Its
//! sandbox is only a copy, so any worker can make it again, and a call that was cut off has changed nothing.

mod apps;
mod bench;
mod files;
mod git;
pub mod harness;
mod layers;
mod repository;
mod saving;
mod shell;
pub mod tools;

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use trama_channels::{artifacts::Artifact, links::Linked, project::Layer};
use trama_sandbox::PROJECT;
use trama_shared::{
    Context, Result,
    ids::{RoomId, RunId, WorkspaceId},
    records::workspace::{Features, Harness},
    store::to_json,
};

pub use apps::export_handler;
pub use bench::Bench;
pub use saving::release;

use crate::engine::{Budget, Spec, Task};

/// How a run that may use a sandbox was set up.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    repo: Option<Linked>,
    pub harness: Option<Harness>,
    is_warm: bool,
}

impl Setup {
    /// Takes from the run those tools that it cannot use. It gives nothing if that leaves it none for a sandbox.
    pub async fn of(
        ctx: &Context,
        (workspace, room): (WorkspaceId, RoomId),
        features: Features,
        harness: Option<Harness>,
        spec: &mut Spec,
    ) -> Result<Option<Self>> {
        let wants_one = spec.tools.iter().any(|name| tools::needs_a_sandbox(name));
        let has_one = wants_one
            && features.zero_to_one
            && crate::sandbox::driver(ctx).is_ok()
            && crate::sandbox::serves(ctx, workspace).await?;
        let repo = if has_one { Linked::to(&ctx.store, workspace, room).await? } else { None };
        spec.tools.retain(|name| match name.as_str() {
            tools::OPEN_PULL_REQUEST => repo.is_some(),
            tools::SAVE_APP | tools::OPEN_APP => has_one && ctx.settings.apps.is_some(),
            name => has_one || !tools::needs_a_sandbox(name),
        });
        if has_one {
            spec.budget = Budget::CEILING;
        }
        Ok(has_one.then_some(Self { repo, harness, is_warm: features.warm_workspaces }))
    }

    pub fn in_spec(spec: &Spec) -> Option<&Self> {
        if let Task::Answer(answer) = &spec.task { answer.coding.as_ref() } else { None }
    }

    /// For the system prompt.
    pub async fn briefing(&self, ctx: &Context, workspace: WorkspaceId, room: RoomId) -> Result<String> {
        let network = if ctx.settings.sandbox.network.is_on() { "a limited network" } else { "no network" };
        let mut text = format!("You have a Linux sandbox with {network}. The room's project is in {PROJECT}.");
        if let Some(repo) = &self.repo {
            let _ = write!(text, " It is a clone of {}, on this thread's branch. You cannot push.", repo.name);
        }
        text += if self.is_warm { " Files stay for the room's next run." } else { " Files are gone once you answer." };
        let apps =
            Vec::from_iter(Artifact::in_room(&ctx.store, workspace, room).await?.into_iter().map(|app| app.title));
        if !apps.is_empty() {
            let _ = write!(text, " The titles of the room's apps are {}.", to_json(&apps));
        }
        Ok(text)
    }
}

/// A run's copy of its room's project.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Draft {
    base: Vec<Layer>,
    own: Vec<Layer>,
    /// The run that had last saved the project when this one began.
    follows: Option<RunId>,
    rebuilds: u32,
    /// Whether it is to be saved at the end.
    is_kept: bool,
    /// What a push would change, if it is a clone.
    pub unpushed: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProjectFact {
    Opened(Draft),
    Changed(Layer, Vec<String>),
}

impl Draft {
    pub fn apply(draft: &mut Option<Self>, fact: &ProjectFact) {
        match (fact, draft) {
            (ProjectFact::Opened(opened), draft) => *draft = Some(opened.clone()),
            (ProjectFact::Changed(layer, unpushed), Some(draft)) => {
                draft.own.push(*layer);
                draft.unpushed.clone_from(unpushed);
            }
            (ProjectFact::Changed(..), None) => {}
        }
    }

    fn layers(&self) -> Vec<Layer> {
        [&self.base[..], &self.own].concat()
    }
}
