//! For a job that posts a message, which a repeat of the job must not post again.

use std::time::Duration;

use serde::Serialize;
use trama_shared::{
    Commit, Ctx, Result,
    ids::{self, WorkspaceId},
    store::{Key, Write},
};

/// Far longer than a job takes to be deleted once it is done.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Once(Key<()>);

impl Once {
    /// Nothing, if what is so named has been done.
    pub async fn first(ctx: &Ctx, workspace: WorkspaceId, name: &impl Serialize) -> Result<Option<Self>> {
        let key = Key::alone(format!("once#{workspace}#{}", ids::derived(name)));
        Ok(ctx.store.get(key.clone()).await?.is_none().then_some(Self(key)))
    }

    pub async fn apply(self, ctx: &Ctx, mut commit: Commit) -> Result<()> {
        commit.write(Write::create(self.0, &()).expiring(ctx.now() + KEPT_FOR));
        commit.apply(ctx).await
    }
}
