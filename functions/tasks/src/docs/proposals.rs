//! Proposed changes to a doc, which a person accepts or rejects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, DocId, MemberId, ProposalId, WorkspaceId},
    input::{ListCursor, ListLimit, Text},
    operation::{Change, Operation},
    principal::{Caller, Principal},
    store::{Key, More, Partition, Row, Store, Write},
    time::Time,
};

use super::{Body, Doc, DocKind, write};

pub fn operations() -> Vec<Operation> {
    let decision = |operation: Operation| operation.action().audit("doc", &["proposalId", "doc_id"]);
    vec![
        Operation::write(
            "propose_doc_edit",
            "Propose a new text for a doc, for a person to accept or reject.",
            propose,
        )
        .additive()
        .for_all_clients()
        .agent_tool()
        .trace("doc", &["proposalId", "docId"]),
        Operation::read("list_doc_proposals", "One doc's proposals, or all that await a decision; newest first.", list)
            .for_all_clients()
            .seldom_used(),
        Operation::read("get_doc_proposal", "A proposal with its text.", get).for_all_clients().seldom_used(),
        decision(Operation::write("accept_doc_proposal", "Make a proposal's text the doc's next revision.", accept)),
        decision(Operation::write("reject_doc_proposal", "Turn a proposal down.", reject)),
    ]
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ProposalStatus {
    Pending,
    Accepted,
    Rejected,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Proposal {
    #[serde(rename = "proposalId")]
    id: ProposalId,
    doc_id: DocId,
    summary: Option<String>,
    status: ProposalStatus,
    /// The doc's `updated_at` that it was written against.
    base_updated_at: Time,
    created_by: MemberId,
    created_at: Time,
    decided_by: Option<MemberId>,
    decided_at: Option<Time>,
    /// What its decider said.
    note: Option<String>,
}

/// One doc's, or with none all that are pending.
fn listed(workspace: WorkspaceId, doc: Option<DocId>) -> Partition<Proposal> {
    Partition::new(format!("proposal-list#{workspace}#{}", doc.map_or("pending".into(), |doc| doc.to_string())))
}

impl Proposal {
    fn key(workspace: WorkspaceId, id: ProposalId) -> Key<Proposal> {
        Key::alone(format!("proposal#{workspace}#{id}"))
    }

    fn listings(&self, workspace: WorkspaceId) -> Vec<Key<Proposal>> {
        let lists = [Some(self.doc_id)].into_iter().chain((self.status == ProposalStatus::Pending).then_some(None));
        lists.map(|doc| listed(workspace, doc).key(format_args!("{}#{}", self.created_at, self.id))).collect()
    }

    fn text(&self, workspace: WorkspaceId) -> Key<String> {
        Doc::texts(workspace, self.doc_id).key(self.id)
    }

    fn save(self, workspace: WorkspaceId, over: Option<&Row<Proposal>>) -> Change<Proposal> {
        let had = over.map(|old| old.listings(workspace)).unwrap_or_default();
        let mut commit = Commit::of(Write::relist(had, self.listings(workspace), &self));
        commit.write(Write::save(Self::key(workspace, self.id), over, &self));
        Change { output: self, commit }
    }
}

pub async fn erase_all(store: &Store, workspace: WorkspaceId, doc: DocId) -> Result<()> {
    for proposal in store.all(&listed(workspace, Some(doc))).await? {
        let keys = proposal.listings(workspace).into_iter().chain([Proposal::key(workspace, proposal.id)]);
        store.commit(keys.map(Write::discard).collect()).await?;
    }
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Propose {
    doc_id: DocId,
    /// The doc's whole new text.
    body: Body,
    /// What changes, and why.
    summary: Option<Text<1000>>,
    /// The `updated_at` that was read. If the doc has changed since, the answer is a 409 with the doc as it is.
    expected_updated_at: Option<Time>,
}

async fn propose(ctx: Ctx, who: Caller, input: Propose) -> Result<Change<Proposal>> {
    let (workspace, doc) = (who.workspace.id, Doc::find(&ctx, &who, input.doc_id, DocKind::Doc).await?);
    write::check_unchanged(&ctx, &who, &doc, input.expected_updated_at).await?;
    let proposal = Proposal {
        id: ProposalId(ids::random()),
        doc_id: doc.id,
        summary: input.summary.map(Into::into),
        status: ProposalStatus::Pending,
        base_updated_at: doc.updated_at,
        created_by: who.member.id,
        created_at: ctx.now(),
        decided_by: None,
        decided_at: None,
        note: None,
    };
    let text = Write::create(proposal.text(workspace), &input.body.0);
    let mut change = proposal.save(workspace, None);
    // The doc is written as it is, so that it cannot be deleted in between.
    change.commit.write_all([text, Write::replace(&doc, &doc.data)]);
    Ok(change)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct List {
    doc_id: Option<DocId>,
    #[serde(default)]
    limit: ListLimit,
    cursor: Option<ListCursor>,
}

#[derive(Serialize, JsonSchema)]
struct Proposals {
    proposals: Vec<Proposal>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, List { doc_id, limit, cursor }: List) -> Result<Proposals> {
    if let Some(id) = doc_id {
        Doc::find(&ctx, &who, id, DocKind::Doc).await?;
    }
    let range = limit.descending(cursor);
    let (proposals, more) = ctx.store.list(&listed(who.workspace.id, doc_id), range).await?.split();
    Ok(Proposals { proposals, more })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Get {
    proposal_id: ProposalId,
}

#[derive(Serialize, JsonSchema)]
struct WholeProposal {
    #[serde(flatten)]
    proposal: Proposal,
    body: String,
}

/// The proposal, its text and its doc.
async fn find(ctx: &Ctx, who: &Principal, id: ProposalId) -> Result<(Row<Proposal>, String, Row<Doc>)> {
    let (workspace, missing) = (who.workspace.id, || Error::not_found("Proposal"));
    let proposal = ctx.store.get(Proposal::key(workspace, id)).await?.ok_or_else(missing)?;
    let (doc, text) = futures::try_join!(
        Doc::find(ctx, who, proposal.doc_id, DocKind::Doc),
        ctx.store.get(proposal.text(workspace))
    )?;
    Ok((proposal, text.ok_or_else(missing)?.data, doc))
}

async fn get(ctx: Ctx, who: Caller, input: Get) -> Result<WholeProposal> {
    let (proposal, body, _) = find(&ctx, &who, input.proposal_id).await?;
    Ok(WholeProposal { proposal: proposal.data, body })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Decide {
    proposal_id: ProposalId,
    note: Option<Text<1000>>,
    /// To accept a proposal over changes made since it was written: the doc's `updated_at` now.
    expected_updated_at: Option<Time>,
}

impl Decide {
    fn record(
        self,
        ctx: &Ctx,
        who: &Principal,
        old: &Row<Proposal>,
        status: ProposalStatus,
    ) -> Result<Change<Proposal>> {
        if old.status != ProposalStatus::Pending {
            return Err(Error::conflict("This proposal has already been decided").details(&old.data));
        }
        let (decided_by, decided_at, note) = (Some(who.member.id), Some(ctx.now()), self.note.map(Into::into));
        Ok(Proposal { status, decided_by, decided_at, note, ..old.data.clone() }.save(who.workspace.id, Some(old)))
    }
}

async fn accept(ctx: Ctx, who: Caller, input: Decide) -> Result<Change<Proposal>> {
    let (proposal, body, doc) = find(&ctx, &who, input.proposal_id).await?;
    let base = input.expected_updated_at.unwrap_or(proposal.base_updated_at);
    let mut change = input.record(&ctx, &who, &proposal, ProposalStatus::Accepted)?;
    write::check_unchanged(&ctx, &who, &doc, Some(base)).await?;
    change
        .commit
        .merge(write::revise(&ctx, &who, Some(&doc), doc.changed_by(who.member.id, ctx.now()), body).await?.commit);
    Ok(change)
}

async fn reject(ctx: Ctx, who: Caller, input: Decide) -> Result<Change<Proposal>> {
    let (proposal, ..) = find(&ctx, &who, input.proposal_id).await?;
    input.record(&ctx, &who, &proposal, ProposalStatus::Rejected)
}
