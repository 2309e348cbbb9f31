//! A person's account, which can outlive any one workspace.

use email_address::{EmailAddress, Options};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{MemberId, WorkspaceId},
    input::Nothing,
    operation::{Method, Operation, Route},
    principal::Caller,
    records::workspace::{Member, MemberKind, Role},
    schema,
    store::{Key, Store, Write},
    time::Time,
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("get_account", "The caller's account.", get_account)
            .route(Route::runtime(Method::Get, "/api/v1/auth/me"))
            .preload(|proof, _| vec![Account::key(proof.member).address]),
    ]
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub id: MemberId,
    pub email: String,
    pub username: String,
    pub display_name: String,
    /// In PHC form. The first owner has none until set-up.
    pub password_hash: Option<String>,
    /// Where its JWTs act unless a request names another workspace.
    pub first_workspace: WorkspaceId,
    pub created_at: Time,
    pub updated_at: Time,
}

/// Makes an address or a username unique, and leads from it to the account.
#[derive(Serialize, Deserialize)]
pub struct Claimed {
    pub account: MemberId,
}

impl Claimed {
    pub fn email(email: &str) -> Key<Claimed> {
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
    pub fn key(id: MemberId) -> Key<Account> {
        Key::alone(format!("account#{id}"))
    }

    /// The writes that reserve its address and username, if both are free.
    pub async fn claim_names(&self, store: &Store) -> Result<[Write; 2]> {
        let names = [("e-mail address", Claimed::email(&self.email)), ("username", Claimed::username(&self.username))];
        let items = store.get_all(names.each_ref().map(|(_, key)| key.address.clone())).await?;
        for (what, key) in &names {
            if items.get(key.clone())?.is_some() {
                return Err(already_taken(what));
            }
        }
        Ok(names.map(|(_, key)| Write::create(key, &Claimed { account: self.id })))
    }

    pub fn as_member(&self, role: Role) -> Member {
        let (name, handle) = (self.display_name.clone(), self.username.to_lowercase());
        Member { id: self.id, kind: MemberKind::Person, name, handle, role, hosted: false }
    }

    pub fn view(self, role: Role) -> User {
        let Account { id, email, username, display_name, created_at, updated_at, .. } = self;
        User {
            id,
            email,
            username,
            display_name,
            is_active: true,
            is_admin: role >= Role::Admin,
            created_at,
            updated_at,
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    #[serde(rename = "_id")]
    id: MemberId,
    email: String,
    username: String,
    display_name: String,
    is_active: bool,
    /// Whether they are an owner or admin of the workspace in use.
    is_admin: bool,
    created_at: Time,
    updated_at: Time,
}

async fn get_account(ctx: Ctx, who: Caller, _: Nothing) -> Result<User> {
    let key = Account::key(who.member.id);
    let account = who.read(&ctx, [key.address.clone()]).await?.get(key)?;
    Ok(account.ok_or_else(|| Error::not_found("Account"))?.data.view(who.member.role))
}

/// An e-mail address, in lower case.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Email(pub String);
schema!(for Email: {"type": "string", "format": "email", "maxLength": 254});

impl TryFrom<String> for Email {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let address = text.trim().to_lowercase();
        let plain = Options::default().without_display_text().without_domain_literal();
        let is_valid = address.len() <= 254 && EmailAddress::parse_with_options(&address, plain).is_ok();
        is_valid.then_some(Self(address)).ok_or("must be an e-mail address")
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
