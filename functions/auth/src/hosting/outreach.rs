//! Founders' records of people, and their e-mail to them. These have no route, so only the signed-in pages reach them.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::DeliveryId,
    input::{Flag, Line, Patch, Text},
    operation::{Change, Done, Operation},
    principal::Caller,
    records::workspace::Affiliation,
    store::Write,
    time::{Moment, Time},
};

use super::{
    contacts::{self, Block, Contact},
    deliveries::{Content, Delivery, DeliveryView, Status},
    gifts::{Gift, GiftView},
    invites::MAX_NOTES,
    letter::Letter,
    sending,
};
use crate::account::{Account, Email, directory};

const FOUND: usize = 100;
const HISTORY: usize = 100;

pub fn operations() -> Vec<Operation> {
    let all = [
        Operation::read("find_people", "Accounts and contacts, those with the earliest follow-up first.", find),
        Operation::read("get_person", "What is known of one address, and what it has been sent.", get),
        Operation::write("update_person", "Change an address's notes, follow-up date or do-not-contact mark.", update),
        Operation::write("review_outreach_email", "Save an e-mail as a draft, exactly as it would be sent.", review),
        Operation::write("send_outreach_email", "Send a draft, or try the same e-mail again.", send)
            .reporting(sending::outcome),
        Operation::write("discard_outreach_draft", "Delete a draft that has never been sent.", discard),
    ];
    all.map(|operation| operation.for_founders().interactive()).into()
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Person {
    email: String,
    /// These two are null for an address with no account.
    name: Option<String>,
    joined_at: Option<Time>,
    notes: Option<String>,
    follow_up_at: Option<Time>,
    blocks: BTreeSet<Block>,
}

impl Person {
    fn with(self, Contact { email, notes, follow_up_at, blocks, .. }: Contact) -> Self {
        Self { email, notes, follow_up_at, blocks, ..self }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Find {
    /// Words that must all be in the address, the name or the notes.
    q: Option<Line<254>>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    people: Vec<Person>,
    total: usize,
}

async fn find(ctx: Ctx, _: Caller, Find { q }: Find) -> Result<Found> {
    let lists = (directory::all(), Contact::all());
    let (accounts, contacts) = futures::try_join!(ctx.store.all(&lists.0), ctx.store.all(&lists.1))?;
    let mut all = BTreeMap::new();
    for directory::Listed { email, name, username, since } in accounts {
        all.insert(
            email.clone(),
            (Person { email, name: Some(name), joined_at: Some(since), ..Person::default() }, username),
        );
    }
    for contact in contacts {
        let (person, _) = all.entry(contact.email.clone()).or_default();
        *person = std::mem::take(person).with(contact);
    }
    let wanted =
        Vec::from_iter(q.as_deref().unwrap_or_default().split_whitespace().map(trama_shared::mail::plain_address));
    let is_match = |(Person { email, name, notes, .. }, username): &(Person, String)| {
        let text = [email, username]
            .into_iter()
            .chain(name)
            .chain(notes)
            .fold(String::new(), |text, part| text + " " + part)
            .to_lowercase();
        wanted.iter().all(|word| text.contains(word))
    };
    let mut people = Vec::from_iter(all.into_values().filter(is_match).map(|(person, _)| person));
    people.sort_by_key(|person| {
        (person.follow_up_at.is_none(), person.follow_up_at, std::cmp::Reverse(person.joined_at))
    });
    let total = people.len();
    people.truncate(FOUND);
    Ok(Found { people, total })
}

#[derive(Deserialize, JsonSchema)]
struct AnAddress {
    email: Email,
}

#[derive(Serialize, JsonSchema)]
struct Entry {
    /// Null for a gift's invitation.
    letter: Option<Letter>,
    delivery: DeliveryView,
}

#[derive(Serialize, JsonSchema)]
struct Record {
    #[serde(flatten)]
    person: Person,
    verified: bool,
    /// The names of those that they are in.
    workspaces: Vec<String>,
    /// These two are newest first.
    history: Vec<Entry>,
    invites: Vec<GiftView>,
}

async fn get(ctx: Ctx, _: Caller, AnAddress { email }: AnAddress) -> Result<Record> {
    let (account, found) =
        futures::try_join!(Account::by_email(&ctx.store, &email.0), contacts::Draft::load(&ctx.store, &email.0))?;
    let contact = found.contact;
    let (sent, gifts) = futures::try_join!(
        ctx.store.get_each(contact.deliveries.iter().rev().take(HISTORY).map(|id| Delivery::key(*id)).collect()),
        ctx.store.get_each(contact.gifts.iter().rev().take(HISTORY).map(|id| Gift::all().key(id)).collect())
    )?;
    let entry = |delivery: &Delivery| Entry {
        letter: match &delivery.content {
            Content::Note { subject, body } => Some(Letter::of_note(&ctx, &contact, subject, body)),
            Content::Gift(_) => None,
        },
        delivery: delivery.view(ctx.now()),
    };
    let (history, mut person, mut workspaces) = (sent.iter().map(entry).collect(), Person::default(), Vec::new());
    if let Some(account) = &account {
        (person.name, person.joined_at) = (Some(account.display_name.clone()), Some(account.created_at));
        workspaces
            .extend(Affiliation::all(&ctx.store, account.id).await?.into_iter().map(|(workspace, _)| workspace.name));
    }
    let verified = account.is_some_and(|account| account.is_verified);
    Ok(Record { person: person.with(contact), verified, workspaces, history, invites: Gift::views(&ctx, gifts).await? })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Update {
    email: Email,
    #[serde(default)]
    notes: Patch<Text<MAX_NOTES>>,
    #[serde(default)]
    follow_up_on: Patch<Moment>,
    do_not_contact: Option<Flag>,
}

async fn update(ctx: Ctx, _: Caller, input: Update) -> Result<Change<Done>> {
    let mut draft = contacts::Draft::load(&ctx.store, &input.email.0).await?;
    let contact = &mut draft.contact;
    input.notes.apply(&mut contact.notes);
    input.follow_up_on.apply(&mut contact.follow_up_at);
    match input.do_not_contact {
        Some(Flag(true)) => contact.blocks.insert(Block::DoNotContact),
        Some(Flag(false)) => contact.blocks.remove(&Block::DoNotContact),
        None => false,
    };
    Ok(Change::done(Commit::of(draft.writes())))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Review {
    email: Email,
    subject: Line<200>,
    /// Plain text.
    body: Text<10_000>,
}

#[derive(Serialize, JsonSchema)]
struct Standing {
    delivery: DeliveryView,
}

async fn review(ctx: Ctx, who: Caller, Review { email, subject, body }: Review) -> Result<Change<Standing>> {
    let (author, mut recipient) =
        futures::try_join!(Account::of(&ctx, &who), contacts::Draft::load(&ctx.store, &email.0))?;
    recipient.contact.check_reachable()?;
    let delivery = Delivery::draft(
        &ctx,
        &author,
        &mut recipient.contact,
        Content::Note { subject: subject.into(), body: body.into() },
    );
    let commit =
        Commit::of(recipient.writes().into_iter().chain([Write::create(Delivery::key(delivery.id), &delivery)]));
    Ok(Change { output: Standing { delivery: delivery.view(ctx.now()) }, commit })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AnEntry {
    delivery_attempt_id: DeliveryId,
}

async fn send(ctx: Ctx, who: Caller, input: AnEntry) -> Result<Change<Standing>> {
    let row = Delivery::find(&ctx.store, input.delivery_attempt_id).await?;
    if matches!(row.content, Content::Gift(_)) {
        return Err(Error::conflict("An invitation is sent again with `send_founder_invite`"));
    }
    let (contact, mut delivery) = (contacts::Draft::load(&ctx.store, &row.to).await?.contact, row.data.clone());
    let commit = delivery.dispatch(&ctx, who.workspace.id, Some(&row), &contact)?;
    Ok(Change { output: Standing { delivery: delivery.view(ctx.now()) }, commit })
}

async fn discard(ctx: Ctx, _: Caller, input: AnEntry) -> Result<Change<Done>> {
    let row = Delivery::find(&ctx.store, input.delivery_attempt_id).await?;
    if row.status != Status::Draft {
        return Err(Error::conflict("What has been sent, or tried, stays in the history"));
    }
    let mut recipient = contacts::Draft::load(&ctx.store, &row.to).await?;
    recipient.contact.deliveries.retain(|id| *id != row.id);
    Ok(Change::done(Commit::of(recipient.writes().into_iter().chain([Write::delete(&row)]))))
}
