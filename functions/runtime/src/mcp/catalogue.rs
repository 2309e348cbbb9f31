//! What a workspace knows of its MCP servers. It is one item, so that it is read in one round with a run's credential.

use std::{collections::BTreeMap, time::Duration};

use futures::future::try_join_all;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::json;
use trama_shared::{
    Context, Error, Result,
    ids::WorkspaceId,
    records::funds::{Funds, Payer},
    secrets::Sealed,
    settings::{McpAddress, McpServer},
    store::{Key, Row, Write, retry},
    time::Time,
};

use super::{
    Foreign,
    capability::{Capability, CapabilityKind, Standing, Survey},
    connection::Target,
};

/// A listing of servers asks them again once what it knows is this old.
const FRESH_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalogue(pub BTreeMap<String, Server>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Server {
    /// Unless it is the operator's.
    pub added: Option<Added>,
    /// Until an admin says otherwise, it is as the operator has configured.
    pub is_wanted: Option<bool>,
    pub surveyed_at: Option<Time>,
    /// Why the last survey failed.
    pub problem: Option<String>,
    pub capabilities: Vec<Capability>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Added {
    pub name: String,
    /// Its endpoint and its token. The one can be as secret as the other.
    address: Sealed,
}

impl Added {
    pub fn new(
        ctx: &Context,
        workspace: WorkspaceId,
        name: String,
        endpoint: &str,
        token: Option<&str>,
    ) -> Result<Self> {
        Ok(Self { name, address: ctx.signer.seal(&workspace, &json!([endpoint, token]).to_string())? })
    }

    fn address(&self, ctx: &Context, workspace: WorkspaceId) -> Option<McpAddress> {
        let (endpoint, token) =
            serde_json::from_str(ctx.signer.open(&workspace, &self.address)?.expose_secret()).ok()?;
        Some(McpAddress::Remote { endpoint, token })
    }
}

impl Server {
    /// Takes in what the server has of these kinds. What nobody has approved leaves no trace when it goes.
    pub fn absorb(&mut self, survey: Survey, kinds: &[CapabilityKind], now: Time) {
        let offer = |(kind, descriptor)| Capability::offered(kind, descriptor, &survey.provenance, now);
        let offered = Vec::from_iter(survey.offers.into_iter().map(offer));
        self.capabilities.retain_mut(|known| {
            let is_gone = kinds.contains(&known.kind) && !offered.iter().any(|offer| offer.is(known));
            if is_gone && !matches!(known.standing, Standing::New | Standing::Quarantined { .. }) {
                known.standing = Standing::Removed;
                known.note("capability_removed");
            }
            !(is_gone && matches!(known.standing, Standing::New))
        });
        for offer in offered {
            match self.capabilities.iter_mut().find(|known| known.is(&offer)) {
                Some(known) => known.change_to(offer),
                None => self.capabilities.push(offer),
            }
        }
    }

    pub fn record(&mut self, outcome: Result<Survey, String>, now: Time) {
        self.surveyed_at = Some(now);
        self.problem = outcome.map(|survey| self.absorb(survey, &CapabilityKind::ALL, now)).err();
    }
}

/// Where outsiders are hosted, the operator's servers are for only those that it names.
pub fn configured(ctx: &Context, workspace: WorkspaceId) -> impl Iterator<Item = &McpServer> {
    let is_for = move |server: &&McpServer| {
        server.workspaces.as_ref().map_or(!ctx.settings.hosts_outsiders(), |all| all.contains(&workspace))
    };
    ctx.settings.tools.mcp_servers.iter().filter(is_for)
}

/// A catalogue as it was read, and as it is being changed.
pub struct Draft {
    workspace: WorkspaceId,
    found: Option<Row<Catalogue>>,
    pub catalogue: Catalogue,
}

impl Draft {
    pub async fn load(ctx: &Context, workspace: WorkspaceId) -> Result<Self> {
        let (found, funds) =
            futures::try_join!(ctx.store.get(Catalogue::key(workspace)), ctx.store.get(Funds::key(workspace)))?;
        let mut catalogue = found.as_deref().cloned().unwrap_or_default();
        // A gift lets an outsider into a closed deployment too. That is so from the start, so no server is ever noted.
        let is_an_outsiders = funds.is_some_and(|funds| matches!(funds.payer, Some(Payer::Outsider(_))));
        for server in configured(ctx, workspace).filter(|server| server.workspaces.is_some() || !is_an_outsiders) {
            catalogue.0.entry(server.id.clone()).or_default();
        }
        Ok(Self { workspace, found, catalogue })
    }

    pub fn server(&mut self, ctx: &Context, id: &str) -> Result<(Target, &mut Server)> {
        let id = &id.to_lowercase();
        let server = self.catalogue.0.get_mut(id);
        let found = server.and_then(|server| Some((Catalogue::target(ctx, self.workspace, id, server)?, server)));
        found.ok_or_else(|| Error::not_found("MCP server"))
    }

    pub fn writes(&self) -> Vec<Write> {
        vec![Write::save(Catalogue::key(self.workspace), self.found.as_ref(), &self.catalogue)]
    }
}

impl Catalogue {
    pub fn key(workspace: WorkspaceId) -> Key<Catalogue> {
        Key::alone(format!("mcp#{workspace}"))
    }

    /// Nothing for a server that the operator no longer has.
    fn target(ctx: &Context, workspace: WorkspaceId, id: &str, server: &Server) -> Option<Target> {
        let (name, address, is_wanted) = match (&server.added, configured(ctx, workspace).find(|own| own.id == id)) {
            (Some(added), _) => (added.name.clone(), added.address(ctx, workspace), true),
            (None, Some(own)) => (own.name.clone(), Some(own.address.clone()), own.auto_connect),
            (None, None) => return None,
        };
        let (is_operators, is_wanted) = (server.added.is_none(), server.is_wanted.unwrap_or(is_wanted));
        Some(Target { workspace, id: id.into(), name, address, is_operators, is_wanted })
    }

    pub fn into_servers(self, ctx: &Context, workspace: WorkspaceId) -> impl Iterator<Item = (Target, Server)> {
        self.0.into_iter().filter_map(move |(id, server)| Some((Self::target(ctx, workspace, &id, &server)?, server)))
    }

    pub fn into_foreign(self, ctx: &Context, workspace: WorkspaceId) -> impl Iterator<Item = Foreign> {
        self.into_servers(ctx, workspace).flat_map(move |(target, server)| {
            server.capabilities.into_iter().map(move |capability| Foreign::new(target.clone(), capability, ctx.now()))
        })
    }

    /// The servers, after asking those that are connected and have not been asked lately, and the one that is `named`.
    pub async fn fresh(ctx: &Context, workspace: WorkspaceId, named: Option<&str>) -> Result<Vec<(Target, Server)>> {
        let attempt = || async {
            let (mut draft, now) = (Draft::load(ctx, workspace).await?, ctx.now());
            let is_due = |(target, server): &(Target, Server)| {
                target.is_wanted
                    && named.map_or(server.surveyed_at.is_none_or(|at| at + FRESH_FOR <= now), |id| {
                        id.eq_ignore_ascii_case(&target.id)
                    })
            };
            let due = Vec::from_iter(draft.catalogue.clone().into_servers(ctx, workspace).filter(is_due));
            for ((target, _), outcome) in
                due.iter().zip(try_join_all(due.iter().map(|(target, _)| target.survey(ctx))).await?)
            {
                draft.server(ctx, &target.id)?.1.record(outcome, now);
            }
            if !due.is_empty() {
                ctx.store.commit(draft.writes()).await?;
            }
            Ok(draft.catalogue.into_servers(ctx, workspace).collect())
        };
        retry(attempt).await
    }
}
