//! Who may call an operation. Every door goes through [`Operation::authorize`].

use schemars::JsonSchema;
use serde::Serialize;

use super::{Effect, Operation};
use crate::{
    Error, Result,
    limits::RateClass,
    principal::{Authority, Bearer},
    records::{
        credentials::{Grant, Permission, Scope},
        workspace::Role,
    },
    store::to_json,
};

/// Whom a handler's signature says that it serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Anyone,
    /// Anyone, but a credential is checked if there is one.
    AnyoneOrMember,
    Account,
    Member,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    Read,
    Write,
    Admin,
    Destructive,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Confirmation {
    /// What the input's `confirm` must be.
    pub phrase: &'static str,
    /// When it is needed, if not always. The handler then asks for it.
    pub when: Option<&'static str>,
}

pub struct Policy {
    pub audience: Audience,
    pub risk: Risk,
    pub role: Role,
    pub scope: Scope,
    /// Only a person's own sign-in may call it, and no token that they have handed out.
    pub is_interactive: bool,
    /// It is about the deployment, and no role in a workspace gives it.
    pub is_for_founders: bool,
    pub admits_agents: bool,
    pub admits_people: bool,
    /// Whether it reaches what belongs to the whole workspace, which a token bound to a room may not.
    pub is_beyond_a_room: bool,
    /// What an API key needs. With none, keys are not accepted.
    pub permission: Option<Permission>,
    pub confirmation: Option<Confirmation>,
    /// A further rule, which depends on what is stored and so is the handler's to check.
    pub condition: Option<&'static str>,
}

impl Policy {
    pub(super) fn new(audience: Audience, effect: Effect) -> Self {
        let (risk, scope) =
            if effect == Effect::Read { (Risk::Read, Scope::Read) } else { (Risk::Write, Scope::Write) };
        Self {
            audience,
            risk,
            role: Role::Guest,
            scope,
            is_interactive: false,
            is_for_founders: false,
            admits_agents: false,
            admits_people: true,
            is_beyond_a_room: false,
            permission: None,
            confirmation: None,
            condition: None,
        }
    }
}

/// Roles and risks only ever rise, so the order of these calls cannot weaken a policy.
impl Operation {
    fn with_policy(mut self, change: impl FnOnce(&mut Policy)) -> Self {
        change(&mut self.policy);
        self
    }

    pub fn role(self, role: Role) -> Self {
        self.with_policy(|policy| policy.role = policy.role.max(role))
    }

    pub fn not_for_guests(self) -> Self {
        self.role(Role::Member)
    }

    /// Needs the admin scope, whatever the role.
    pub fn admin_scope(self) -> Self {
        let risk = if self.effect == Effect::Read { Risk::Read } else { Risk::Admin };
        self.with_policy(|policy| (policy.scope, policy.risk) = (Scope::Admin, policy.risk.max(risk)))
    }

    /// Needs both an admin's role and the admin scope.
    pub fn for_admins(self) -> Self {
        self.admin_scope().role(Role::Admin)
    }

    pub fn for_founders(self) -> Self {
        self.admin_scope()
            .provided("The caller is a verified founder of the deployment.")
            .with_policy(|policy| policy.is_for_founders = true)
    }

    /// It cannot be undone. It needs the admin scope.
    pub fn destructive(self) -> Self {
        self.admin_scope().with_policy(|policy| policy.risk = Risk::Destructive)
    }

    pub fn confirm(self, phrase: &'static str) -> Self {
        self.with_policy(|policy| policy.confirmation = Some(Confirmation { phrase, when: None }))
    }

    pub fn confirm_when(self, when: &'static str, phrase: &'static str) -> Self {
        self.with_policy(|policy| policy.confirmation = Some(Confirmation { phrase, when: Some(when) }))
    }

    pub fn provided(self, condition: &'static str) -> Self {
        self.with_policy(|policy| policy.condition = Some(condition))
    }

    pub fn interactive(self) -> Self {
        self.with_policy(|policy| policy.is_interactive = true)
    }

    /// An MCP tool for agents' own tokens as well as for people's.
    pub fn mcp_tool_for_agents_too(self) -> Self {
        self.mcp_tool().with_policy(|policy| policy.admits_agents = true)
    }

    pub fn beyond_a_room(self) -> Self {
        self.with_policy(|policy| policy.is_beyond_a_room = true)
    }

    pub fn not_for_people(self) -> Self {
        self.with_policy(|policy| policy.admits_people = false)
    }

    pub fn api_key(self, permission: Permission) -> Self {
        self.with_policy(|policy| policy.permission = Some(permission))
    }

    pub fn rate_class(&self) -> RateClass {
        match (self.effect, self.policy.risk) {
            (Effect::Read, _) => RateClass::Read,
            (Effect::Run, _) => RateClass::Run,
            (_, Risk::Admin | Risk::Destructive) => RateClass::Admin,
            _ => RateClass::Write,
        }
    }

    /// Whether this kind of credential, this role and this scope allow the operation.
    pub fn authorize(&self, who: &Bearer) -> Result<()> {
        let (policy, refuse) =
            (&self.policy, |need: String| Err(Error::forbidden(format!("{} needs {need}", self.name))));
        match &who.authority {
            _ if policy.is_interactive && !who.is_signed_in() => return refuse("a sign-in, not a token".into()),
            _ if policy.is_for_founders && !who.is_founder => {
                return refuse("a verified founder of this deployment".into());
            }
            Authority::Token(Grant::Agent { .. }) if !policy.admits_agents => return refuse("a person's token".into()),
            _ if policy.is_beyond_a_room && who.is_shut_in() => {
                return refuse("a token that is not bound to one room".into());
            }
            Authority::Hosted if !self.is_agent_tool => return refuse("a person".into()),
            Authority::Hosted if policy.role > Role::Guest && who.is_shut_in() => {
                return refuse("to be asked for by a full member, in a room without guests".into());
            }
            _ if !policy.admits_people && !who.is_agent() => return refuse("an agent".into()),
            Authority::Token(Grant::Agent { .. }) if policy.risk == Risk::Destructive => {
                return match who.is_vouched_for_by_an_admin()? {
                    true => Ok(()),
                    false => refuse(
                        "a token that the agent's owner minted with the admin scope, and that they still be an admin"
                            .into(),
                    ),
                };
            }
            // What it made would outlive the revoking of it.
            Authority::Token(Grant::Connector(_)) if !self.secrets.is_empty() => {
                return refuse("a sign-in or a personal token, not a connector".into());
            }
            Authority::Token(Grant::ApiKey { .. }) if policy.permission.is_none() => {
                return refuse("a bearer token, not an API key".into());
            }
            _ => {}
        }
        policy.permission.map_or(Ok(()), |needed| who.check_key_permits(needed))?;
        if policy.audience == Audience::Member && who.require_membership()?.1.role < policy.role {
            return refuse(format!("the role {} or higher", to_json(&policy.role)));
        }
        if who.scope() < policy.scope {
            return refuse(format!("a token with the scope {}", to_json(&policy.scope)));
        }
        Ok(())
    }
}
