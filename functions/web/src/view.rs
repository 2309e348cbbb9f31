//! What a page is drawn from: who is looking, what they have asked for, and the operations.

use std::{collections::HashMap, fmt::Display, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::{Value, json, value::RawValue};
use trama_shared::{
    Ctx, Error, Result,
    ids::MemberId,
    input,
    operation::{Call, Operation},
    principal::Principal,
    records::workspace::{Member as Record, Role},
};

use crate::model::{Member, Room};

#[derive(Clone)]
pub struct App {
    pub ctx: Ctx,
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(Error::internal)
}

impl App {
    pub fn new(ctx: &Ctx) -> Self {
        Self { ctx: ctx.clone() }
    }

    pub fn operation(&self, name: &str) -> Result<&Arc<Operation>> {
        trama_mcp::operation(name).ok_or_else(|| Error::not_found("Command"))
    }

    pub async fn read<T: DeserializeOwned>(&self, name: &str, call: Call) -> Result<T> {
        parse(&self.operation(name)?.call(&self.ctx, call).await?.data())
    }
}

pub struct View {
    pub app: App,
    pub who: Principal,
    pub path: String,
    /// Whether a script is asking, to keep current a page that is already shown.
    pub is_redraw: bool,
    /// Those of the query and of the path.
    pub params: HashMap<String, String>,
}

pub struct Listing<T> {
    pub items: Vec<T>,
    /// Where the next page begins, if there is one.
    pub next: Option<String>,
}

pub struct Names(HashMap<MemberId, String>);

impl Names {
    pub fn of(&self, id: MemberId) -> &str {
        self.0.get(&id).map_or("A former member", String::as_str)
    }
}

impl View {
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params.get(name).map(String::as_str)
    }

    pub fn me(&self) -> MemberId {
        self.who.member.id
    }

    pub fn is_guest(&self) -> bool {
        self.who.member.role == Role::Guest
    }

    /// Whether it is the person's own, or they are an admin.
    pub fn manages(&self, owner: Option<MemberId>) -> bool {
        owner == Some(self.me()) || self.who.acts_as_admin()
    }

    /// It only decides what is shown. The operation checks for itself.
    pub fn may(&self, operation: &str) -> bool {
        self.app.operation(operation).is_ok_and(|operation| operation.authorize(&self.who).is_ok())
    }

    /// A path within the workspace.
    pub fn url(&self, rest: impl Display) -> String {
        format!("/w/{}{rest}", self.who.workspace.id)
    }

    /// This page, with another query.
    pub fn with(&self, query: &[(&str, Option<&str>)]) -> String {
        let pairs = query.iter().filter_map(|(name, value)| Some((name, (*value)?)));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        format!("{}?{query}", self.path).trim_end_matches('?').into()
    }

    /// A null in the input counts as left out.
    pub async fn read<T: DeserializeOwned>(&self, name: &str, input: Value) -> Result<T> {
        let mut call = Call { proof: Some(self.who.proof.clone()), input: input::read(&input)?, ..Call::default() };
        call.input.retain(|_, value| !value.is_null());
        self.app.read(name, call).await
    }

    pub async fn list<T: DeserializeOwned>(&self, name: &str, field: &str, input: Value) -> Result<Listing<T>> {
        let output: HashMap<String, Box<RawValue>> = self.read(name, input).await?;
        let part = |name| output.get(name).map_or("null", |json| json.get());
        Ok(Listing {
            items: parse(part(field))?,
            next: if part("hasMore") == "true" { parse(part("cursor"))? } else { None },
        })
    }

    /// The whole list, or with a `limit` its first page.
    pub async fn items<T: DeserializeOwned>(&self, name: &str, field: &str, mut input: Value) -> Result<Vec<T>> {
        let mut all = Vec::new();
        loop {
            let page = self.list(name, field, input.clone()).await?;
            all.extend(page.items);
            match page.next.filter(|_| input["limit"].is_null()) {
                Some(cursor) => input["cursor"] = cursor.into(),
                None => return Ok(all),
            }
        }
    }

    pub async fn rooms(&self) -> Result<Vec<Room>> {
        let mut rooms: Vec<Room> = self.items("list_channels", "channels", json!({})).await?;
        rooms.sort_by_cached_key(|room| room.name.to_lowercase());
        Ok(rooms)
    }

    /// A guest knows only those in their rooms.
    pub async fn members(&self) -> Result<Vec<Member>> {
        let mut members: Vec<Member> = Vec::new();
        if self.is_guest() {
            for room in self.rooms().await? {
                members.extend(self.items("list_channel_members", "members", json!({"channelId": room.id})).await?);
            }
        } else {
            members = self.items("list_members", "members", json!({})).await?;
        }
        members.sort_by_cached_key(|member| (member.name.to_lowercase(), member.id));
        members.dedup_by_key(|member| member.id);
        Ok(members)
    }

    /// For ids that an operation has shown to the caller.
    pub async fn names(&self, ids: impl IntoIterator<Item = MemberId>) -> Result<Names> {
        let keys = Vec::from_iter(ids.into_iter().map(|id| Record::key(self.who.workspace.id, id)));
        Ok(Names(self.app.ctx.store.get_each(keys).await?.into_iter().map(|member| (member.id, member.name)).collect()))
    }
}
