//! Totals, from those of each day. Only a day that the range cuts through is added up from its records.

use std::{collections::BTreeMap, ops::Range as Span, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use trama_runtime::usage::{Day, Record, Totals};
use trama_shared::{
    Ctx, Result,
    models::{ModelName, Provider},
    operation::Operation,
    principal::Caller,
    store::{Partition, Range, Store},
    time::{DAY, Moment, Time},
};

use super::{Spend, route};

const DAYS_LISTED: u32 = 30;

pub fn operation() -> Operation {
    Operation::read("get_usage_stats", "The caller's tokens and cost: in all, by model and by day.", stats)
        .route(route("stats"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Period {
    start_date: Option<Moment>,
    end_date: Option<Moment>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Summary {
    total_prompt_tokens: u64,
    total_completion_tokens: u64,
    total_tokens: u64,
    request_count: u64,
    #[serde(flatten)]
    spend: Spend,
}

impl From<Totals> for Summary {
    fn from(totals: Totals) -> Self {
        Self {
            total_prompt_tokens: totals.prompt_tokens,
            total_completion_tokens: totals.completion_tokens,
            total_tokens: totals.prompt_tokens + totals.completion_tokens,
            request_count: totals.requests,
            spend: totals.into(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OfModel {
    model_id: String,
    model_provider: Provider,
    #[serde(flatten)]
    summary: Summary,
}

#[derive(Serialize, JsonSchema)]
struct OfDay {
    /// In UTC.
    date: String,
    #[serde(flatten)]
    summary: Summary,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Stats {
    summary: Summary,
    by_model: Vec<OfModel>,
    /// The days with any usage, oldest first: from `startDate`, or without it among the period's last 30.
    daily: Vec<OfDay>,
}

/// The items of a partition whose sort keys begin with a time in the span.
async fn during<T: DeserializeOwned>(store: &Store, partition: Partition<T>, span: Span<Time>) -> Result<Vec<T>> {
    let (mut found, mut beyond, end) = (Vec::new(), Some(span.start.to_string()), span.end.to_string());
    while let Some(start) = beyond.filter(|start| *start < end) {
        let page = store.query(&partition, Range { beyond: Some(start), ..Range::first(found.len().max(64)) }).await?;
        beyond = page.cursor();
        found.extend(page.rows.into_iter().filter(|row| row.key.address.sort < end).map(|row| row.data));
    }
    Ok(found)
}

async fn stats(ctx: Ctx, who: Caller, period: Period) -> Result<Stats> {
    let (store, workspace, user) = (&ctx.store, who.workspace.id, who.member.id);
    let span = Moment::span(period.start_date, period.end_date)?;
    let first_whole = (span.start + (DAY - Duration::from_millis(1))).start_of_day().min(span.end);
    let whole = first_whole..span.end.start_of_day().max(first_whole);
    let (before, days, after) = futures::try_join!(
        during(store, Record::of(workspace, user), span.start..whole.start),
        during(store, Day::of(workspace, user), whole.clone()),
        during(store, Record::of(workspace, user), whole.end..span.end),
    )?;
    let of_record = |record: Record| Day {
        start: record.ended_at.start_of_day(),
        models: vec![(record.model.clone(), record.totals())],
    };

    let last_day = ctx.now().min(span.end);
    let is_listed = |day: Time| period.start_date.is_some() || day + DAY * DAYS_LISTED > last_day;
    let (mut all, mut models, mut daily) =
        (Totals::default(), BTreeMap::<ModelName, Totals>::new(), BTreeMap::<Time, Totals>::new());
    for Day { start, models: parts } in days.into_iter().chain(before.into_iter().chain(after).map(of_record)) {
        for (model, totals) in parts {
            all.add(totals);
            models.entry(model).or_default().add(totals);
            if is_listed(start) {
                daily.entry(start).or_default().add(totals);
            }
        }
    }
    let of_model = |(model, totals): (ModelName, Totals)| OfModel {
        model_id: model.name,
        model_provider: model.provider,
        summary: totals.into(),
    };
    let of_day = |(start, totals): (Time, Totals)| OfDay { date: start.date(), summary: totals.into() };
    Ok(Stats {
        summary: all.into(),
        by_model: models.into_iter().map(of_model).collect(),
        daily: daily.into_iter().map(of_day).collect(),
    })
}
