//! Tokens and money. A run's usage is recorded with its last step, so it is charged exactly once.

mod records;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::models::{ModelName, Price};

pub(crate) use records::charge;
pub use records::{Day, Record, RequestType, Totals};

use crate::model::Reply;

/// No provider's count is believed beyond this, so that no sum can overflow.
const MOST_TOKENS: u64 = 100_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// The whole prompt, cached or not.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
    pub cache_hit_tokens: u64,
    pub cache_miss_tokens: u64,
    /// Those of the misses that were written to the cache.
    pub cache_write_tokens: u64,
    /// The provider gave no counts, so these are from the length of the text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

/// In billionths of a US dollar.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub prompt: u64,
    pub completion: u64,
}

impl Usage {
    pub(crate) fn new(fresh: u64, output: u64, cache_hit: u64, cache_write: u64) -> Self {
        let [fresh, output_tokens, cache_hit_tokens, cache_write_tokens] =
            [fresh, output, cache_hit, cache_write].map(|count| count.min(MOST_TOKENS));
        let (cache_miss_tokens, input_tokens) =
            (fresh + cache_write_tokens, fresh + cache_write_tokens + cache_hit_tokens);
        let total_tokens = input_tokens + output_tokens;
        Self {
            input_tokens,
            output_tokens,
            total_tokens,
            cache_hit_tokens,
            cache_miss_tokens,
            cache_write_tokens,
            estimated: false,
        }
    }

    pub fn plus(self, other: Usage) -> Usage {
        Usage {
            input_tokens: self.input_tokens + other.input_tokens,
            output_tokens: self.output_tokens + other.output_tokens,
            total_tokens: self.total_tokens + other.total_tokens,
            cache_hit_tokens: self.cache_hit_tokens + other.cache_hit_tokens,
            cache_miss_tokens: self.cache_miss_tokens + other.cache_miss_tokens,
            cache_write_tokens: self.cache_write_tokens + other.cache_write_tokens,
            estimated: self.estimated || other.estimated,
        }
    }

    /// Of one call. Keeping a prompt for an hour costs twice what plain input does.
    pub(crate) fn cost(self, price: Price, is_cached_long: bool) -> Cost {
        let rates = price.rates(self.input_tokens);
        let billionths = |parts: &[(u64, u64)]| {
            let trillionths: u128 = parts.iter().map(|(tokens, rate)| u128::from(*tokens) * u128::from(*rate)).sum();
            trillionths.div_ceil(1000).try_into().unwrap_or(u64::MAX)
        };
        let prompt = [
            (self.cache_miss_tokens - self.cache_write_tokens, rates.input),
            (self.cache_write_tokens, if is_cached_long { 2 * rates.input } else { rates.cache_write }),
            (self.cache_hit_tokens, rates.cache_hit),
        ];
        Cost { prompt: billionths(&prompt), completion: billionths(&[(self.output_tokens, rates.output)]) }
    }
}

impl Cost {
    pub fn plus(self, other: Cost) -> Cost {
        Cost {
            prompt: self.prompt.saturating_add(other.prompt),
            completion: self.completion.saturating_add(other.completion),
        }
    }

    pub fn total(self) -> u64 {
        self.prompt.saturating_add(self.completion)
    }
}

/// What a run's calls of models have used.
#[derive(Default)]
pub struct Spending {
    pub calls: u64,
    /// Against budgets.
    pub charge: u64,
    pub usage: Usage,
    /// A cost is missing where the model has no price.
    pub by_model: Vec<(ModelName, Usage, Option<Cost>)>,
}

impl Spending {
    pub(crate) fn add(&mut self, model: ModelName, reply: &Reply) {
        (self.calls, self.usage) = (self.calls + 1, self.usage.plus(reply.usage));
        self.charge = self.charge.saturating_add(reply.charge());
        match self.by_model.iter_mut().find(|(known, ..)| *known == model) {
            Some((_, usage, cost)) => {
                (*usage, *cost) = (usage.plus(reply.usage), cost.iter().copied().chain(reply.cost).reduce(Cost::plus))
            }
            None => self.by_model.push((model, reply.usage, reply.cost)),
        }
    }
}
