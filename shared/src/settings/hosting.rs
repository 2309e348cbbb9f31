//! Running Trama for others: who its founders are, what outsiders may spend, and what they can buy.

use anyhow::{Context, bail, ensure};
use secrecy::SecretString;

use super::Variables;
use crate::{
    ids::WorkspaceId,
    records::{budgets::Credits, funds::Plan},
};

pub struct Hosting {
    /// Addresses, in lower case.
    pub founders: Vec<String>,
    /// Ids, or `*`.
    own_workspaces: Vec<String>,
    pub has_plans: bool,
    /// A month's, for one account's workspaces, and for all of them together.
    pub free_credits: Credits,
    pub free_credits_in_all: Credits,
    pro_credits: Credits,
    max_credits: Credits,
    pub pack_credits: Credits,
    pub outreach_from: Option<String>,
    /// Without it, replies go to the founder who wrote.
    pub outreach_reply_to: Option<String>,
    pub stripe: Stripe,
}

/// On AWS, each function has only the secret that it needs.
pub struct Stripe {
    pub api_url: String,
    pub key: Option<SecretString>,
    pub webhook_secret: Option<SecretString>,
    /// Stripe's ids for a seat's month of a plan, and with no plan for a pack.
    pub prices: Vec<(Option<Plan>, String)>,
}

impl Hosting {
    pub(super) fn read(variables: &Variables) -> anyhow::Result<Self> {
        let credits = |name, usual| variables.number(name, usual, 0..=Credits::MAX).map(Credits);
        let (has_plans, stripe) = (variables.chooses("TRAMA_PLANS", "on", "off")?, Stripe::read(variables)?);
        ensure!(has_plans || stripe.prices.is_empty(), "TRAMA_STRIPE_PRICES needs TRAMA_PLANS=on");
        Ok(Self {
            founders: variables
                .list("TRAMA_FOUNDERS")
                .iter()
                .map(|address| crate::mail::plain_address(address))
                .collect(),
            own_workspaces: variables.list("TRAMA_OWN_WORKSPACES"),
            has_plans,
            free_credits: credits("TRAMA_FREE_CREDITS", 100)?,
            free_credits_in_all: credits("TRAMA_FREE_CREDITS_IN_ALL", 10_000)?,
            pro_credits: credits("TRAMA_PRO_CREDITS", 2000)?,
            max_credits: credits("TRAMA_MAX_CREDITS", 10_000)?,
            pack_credits: credits("TRAMA_PACK_CREDITS", 1000)?,
            outreach_from: variables.get("TRAMA_OUTREACH_FROM"),
            outreach_reply_to: variables.get("TRAMA_OUTREACH_REPLY_TO"),
            stripe,
        })
    }

    pub fn owns(&self, workspace: WorkspaceId) -> bool {
        self.own_workspaces.iter().any(|id| id == "*" || id.parse().ok() == Some(workspace))
    }

    /// For one seat and one month.
    pub fn credits_of(&self, plan: Plan) -> Credits {
        match plan {
            Plan::Pro => self.pro_credits,
            Plan::Max => self.max_credits,
        }
    }
}

impl Stripe {
    fn read(variables: &Variables) -> anyhow::Result<Self> {
        let price = |entry: &String| {
            let (name, id) = entry.split_once('=').unwrap_or_default();
            match name.to_lowercase().as_str() {
                "pro" => Ok((Some(Plan::Pro), id.into())),
                "max" => Ok((Some(Plan::Max), id.into())),
                "pack" => Ok((None, id.into())),
                _ => bail!("it must be a list such as pro=price_1,max=price_2,pack=price_3"),
            }
        };
        Ok(Self {
            api_url: variables.base_url("STRIPE_API_URL")?.unwrap_or("https://api.stripe.com".into()),
            key: variables.get("STRIPE_SECRET_KEY").map(Into::into),
            webhook_secret: variables.get("STRIPE_WEBHOOK_SECRET").map(Into::into),
            prices: variables
                .list("TRAMA_STRIPE_PRICES")
                .iter()
                .map(price)
                .collect::<Result<_, _>>()
                .context("TRAMA_STRIPE_PRICES")?,
        })
    }
}
