//! A person's account, which can outlive any one workspace.

pub mod directory;
pub mod founder;
mod hashing;
pub mod letters;
pub mod logins;
mod profile;
mod recovery;
pub mod registration;
pub mod reminders;
pub mod travellers;

use email_address::{EmailAddress, Options};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::MemberId,
    operation::{Operation, Preload},
    principal::Bearer,
    records::{
        credentials::Epoch,
        founder::account_key,
        workspace::{Affiliation, Member, MemberKind, Role},
    },
    schema,
    store::{Key, Row, Store, Write},
    time::Time,
};

pub fn operations() -> Vec<Operation> {
    let groups = [
        founder::operations(),
        logins::operations(),
        profile::operations(),
        recovery::operations(),
        registration::operations(),
    ];
    groups.into_iter().flatten().collect()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub id: MemberId,
    pub email: String,
    pub is_verified: bool,
    username: String,
    pub display_name: String,
    /// In PHC form. The first owner has none until set-up.
    password_hash: Option<String>,
    /// The same as its [`Epoch`] item, which is what each request reads.
    pub epoch: Epoch,
    preferences: Map<String, Value>,
    last_login_at: Option<Time>,
    pub created_at: Time,
    updated_at: Time,
}

/// Makes an address or a username unique, and leads from it to the account.
#[derive(Serialize, Deserialize)]
struct Claimed {
    account: MemberId,
}

impl Claimed {
    fn email(email: &str) -> Key<Claimed> {
        Key::alone(format!("email#{email}"))
    }

    fn username(username: &str) -> Key<Claimed> {
        Key::alone(format!("username#{}", username.to_lowercase()))
    }
}

pub fn already_taken(what: &str) -> Error {
    Error::conflict(format!("This {what} is already taken")).code("USER_EXISTS")
}

impl Account {
    pub const OF_CALLER: Preload = |proof, _| vec![Account::key(proof.member).address];

    fn new(id: MemberId, email: String, username: String, now: Time) -> Self {
        Self {
            id,
            email,
            is_verified: false,
            display_name: username.clone(),
            username,
            password_hash: None,
            epoch: Epoch::default(),
            preferences: Map::new(),
            last_login_at: None,
            created_at: now,
            updated_at: now,
        }
    }

    fn key(id: MemberId) -> Key<Account> {
        account_key(id)
    }

    pub async fn of(ctx: &Ctx, who: &Bearer) -> Result<Row<Account>> {
        who.get(ctx, Self::key(who.proof.member)).await?.ok_or_else(|| Error::not_found("Account"))
    }

    pub async fn by_email(store: &Store, email: &str) -> Result<Option<Row<Account>>> {
        match store.get(Claimed::email(email)).await? {
            Some(claimed) => store.get(Self::key(claimed.account)).await,
            None => Ok(None),
        }
    }

    /// Its id, for an import to give it what belongs to its address. Anyone can register an address that is not theirs.
    pub fn vouched(&self, trusts_unverified: bool) -> Result<MemberId> {
        let advice = "If it is that person's, add --trust-unverified";
        let doubt = || {
            format!("{} has an account here, @{}, whose address is not verified. {advice}", self.email, self.username)
        };
        if self.is_verified || trusts_unverified { Ok(self.id) } else { Err(Error::conflict(doubt())) }
    }

    /// The writes that reserve its address and username, if both are free, and that list it.
    async fn claim_names(&self, store: &Store) -> Result<Vec<Write>> {
        let names = [("e-mail address", Claimed::email(&self.email)), ("username", Claimed::username(&self.username))];
        let items = store.get_all(names.each_ref().map(|(_, key)| key.address.clone())).await?;
        for (what, key) in &names {
            if items.get(key.clone())?.is_some() {
                return Err(already_taken(what));
            }
        }
        let claims = names.map(|(_, key)| Write::create(key, &Claimed { account: self.id }));
        Ok(claims.into_iter().chain([directory::entry(self)]).collect())
    }

    /// The commit that changes its member in each of its workspaces.
    async fn change_memberships(&self, store: &Store, change: impl Fn(&mut Member)) -> Result<Commit> {
        let keys: Vec<_> = Affiliation::all(store, self.id)
            .await?
            .iter()
            .map(|(workspace, _)| Member::key(workspace.id, self.id))
            .collect();
        let mut commit = Commit::default();
        for row in store.get_rows(keys).await?.into_iter().flatten() {
            let mut member = row.data.clone();
            change(&mut member);
            commit.write(Write::replace(&row, &member));
        }
        Ok(commit)
    }

    pub fn as_member(&self, role: Role) -> Member {
        Member::new(self.id, MemberKind::Person, self.display_name.clone(), self.username.to_lowercase(), role)
    }

    /// The member under this account's names, with all else that they had.
    pub fn in_place_of(&self, member: &Member, role: Role) -> Member {
        let Member { name, handle, .. } = self.as_member(role);
        Member { name, handle, role, is_archived: false, ..member.clone() }
    }

    fn view(self, role: Role) -> User {
        User {
            id: self.id,
            email: self.email,
            email_verified: self.is_verified,
            username: self.username,
            display_name: self.display_name,
            is_active: true,
            is_admin: role >= Role::Admin,
            preferences: self.preferences,
            last_login_at: self.last_login_at,
            created_at: self.created_at,
            updated_at: self.updated_at,
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    #[serde(rename = "_id")]
    id: MemberId,
    email: String,
    email_verified: bool,
    username: String,
    display_name: String,
    is_active: bool,
    /// Whether they are an owner or admin of the workspace in use.
    is_admin: bool,
    preferences: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_login_at: Option<Time>,
    created_at: Time,
    updated_at: Time,
}

/// An e-mail address, in lower case ASCII.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Email(pub String);
schema!(for Email: {"type": "string", "format": "email", "maxLength": 254});

impl TryFrom<String> for Email {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let plain = Options::default().without_display_text().without_domain_literal();
        let is_valid = |address: &str| address.len() <= 254 && EmailAddress::parse_with_options(address, plain).is_ok();
        match trama_shared::mail::plain_address(&text) {
            address if !is_valid(text.trim()) || !is_valid(&address) => Err("must be an e-mail address"),
            address if !address.is_ascii() => Err("must have only ASCII before its @, and a real domain"),
            address => Ok(Self(address)),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Username(pub String);
schema!(for Username: {"type": "string", "pattern": "^[A-Za-z0-9]{3,30}$"});

impl TryFrom<String> for Username {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let name = text.trim();
        let is_valid = (3..=30).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        is_valid.then(|| Self(name.into())).ok_or("must be 3 to 30 letters and digits, A to Z and 0 to 9")
    }
}
