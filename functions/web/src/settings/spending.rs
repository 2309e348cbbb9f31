//! Budgets, and a chart of usage.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use trama_shared::{
    Result,
    records::budgets::CREDIT,
    time::{DAY, Time},
};

use super::chosen_room;
use crate::{
    model::Budget,
    parts::{Act, act, dollars, empty, hinted, section, table, time},
    view::View,
};

const DAYS: u32 = 30;
const BAR: u32 = 20;
const TALLEST: u64 = 120;

pub fn budget(budget: &Budget, setter: Option<Act>) -> Markup {
    let limit =
        html! { input type="number" name="monthlyCredits" min="0" data-blank="null" value=[budget.monthly_credits]; };
    html! {
        p {
            strong { (dollars(budget.spent_nano_usd)) }
            " spent" @if let Some(credits) = budget.monthly_credits {
                " of " (dollars(credits * CREDIT))
            } @else {
                ", with no limit"
            }
            span.quiet { " · begins again " (time(budget.resets_at)) }
        }
        @if let Some(most) = budget.monthly_credits.map(|credits| credits * CREDIT) {
            progress aria-label="Spent" max=(most.max(1)) value=(budget.spent_nano_usd) {}
        }
        @if let Some(setter) = setter {
            (setter.form(
                "Set budget",
                hinted("Credits a month", "A credit is one US cent. Leave it empty to clear it.", limit),
            ))
        }
    }
}

pub async fn budgets(view: &View) -> Result<Markup> {
    let (room, chooser) = chosen_room(view).await?;
    let id = json!({"channelId": room.id});
    let (plan, of_workspace, of_room) = futures::try_join!(
        super::plan::draw(view),
        view.read("get_workspace_budget", json!({})),
        view.read("get_channel_budget", id.clone())
    )?;
    let setter = |operation, input| view.may(operation).then(|| act(operation, input));
    Ok(html! {
        (plan)
        (section(
            "Workspace budget",
            "It covers every model call. Admins are told at 80%.",
            budget(&of_workspace, setter("set_workspace_budget", json!({}))),
        ))
        (section("Room budget", "", html! {
            .toolbar { (chooser) } (budget(&of_room, setter("set_channel_budget", id)))
        }))
        p { "Each agent's budget is in " a href=(view.url("/settings/agents")) { "its own settings" } "." }
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Totals {
    #[serde(default, alias = "date", alias = "modelId")]
    name: String,
    request_count: u64,
    total_tokens: u64,
    /// Null if no request had a price.
    total_cost_nanos: Option<u64>,
    unpriced_tokens: u64,
}

impl Totals {
    fn nanos(&self) -> u64 {
        self.total_cost_nanos.unwrap_or(0)
    }

    fn cost(&self) -> String {
        match (self.nanos(), self.unpriced_tokens) {
            (nanos, 0) => dollars(nanos),
            (0, _) => "Unpriced".into(),
            (nanos, _) => format!("{}, and unpriced", dollars(nanos)),
        }
    }
}

fn chart(days: &[String], daily: &[Totals], measure: fn(&Totals) -> u64, label: fn(u64) -> String) -> Markup {
    let most = daily.iter().map(measure).max().unwrap_or_default().max(1);
    html! {
        figure.chart {
            small { (label(most)) }
            svg role="img" aria-label={ "By day, up to " (label(most)) }
                viewBox={ "0 0 " (DAYS * BAR) " " (TALLEST) } preserveAspectRatio="none" {
                @for (n, day) in (0..).zip(days) {
                    @let amount = daily.iter().find(|totals| totals.name == *day).map_or(0, measure);
                    @let height = (u128::from(amount) * u128::from(TALLEST)).div_ceil(most.into()) as u64;
                    rect x=(n * BAR + 3u32) y=(TALLEST - height) width=(BAR - 6) height=(height) {
                        title { (day) ": " (label(amount)) }
                    }
                }
            }
            figcaption { span { (days[0]) } span { (days[days.len() - 1]) } }
        }
    }
}

pub async fn usage(view: &View) -> Result<Markup> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Stats {
        summary: Totals,
        daily: Vec<Totals>,
        by_model: Vec<Totals>,
    }
    let first = view.app.ctx.now().start_of_day().seconds() - (DAY * (DAYS - 1)).as_secs() as i64;
    let days = Vec::from_iter((0..DAYS).map(|n| (Time::from_seconds(first) + DAY * n).date()));
    let Stats { summary, daily, by_model } = view.read("get_usage_stats", json!({"startDate": days[0]})).await?;
    if summary.request_count == 0 {
        return Ok(empty(
            "run",
            "No usage in the last 30 days",
            "What models do for you, in chat and through agents, is counted here.",
        ));
    }
    let rows = html! {
        @for model in &by_model {
            tr { td { (model.name) } td { (model.request_count) } td { (model.total_tokens) } td { (model.cost()) } }
        }
    };
    Ok(html! {
        (section("Your usage", "The last 30 days, in UTC.", html! { dl.facts {
            div { dt { "Runs" } dd { (summary.request_count) } }
            div { dt { "Tokens" } dd { (summary.total_tokens) } }
            div { dt { "Cost" } dd { (summary.cost()) } }
        } }))
        (section(
            "Tokens by day",
            "",
            chart(&days, &daily, |day| day.total_tokens, |tokens| format!("{tokens} tokens")),
        ))
        @if summary.nanos() > 0 {
            (section("Cost by day", "", chart(&days, &daily, Totals::nanos, dollars)))
        }
        (section("By model", "", table(&["Model", "Runs", "Tokens", "Cost"], "", rows)))
    })
}
