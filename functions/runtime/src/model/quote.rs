//! The most that model calls can cost, before they are made.

use trama_shared::{models::Facts, records::budgets::UNPRICED_TOKEN};

use super::{Cache, ToolDefinition, Turn, fit};

/// For what a provider adds to a prompt, such as its instructions on tools.
const ADDED_TOKENS: usize = 500;
/// Of an answer that nobody has counted.
const LIKELY_TOKENS: u64 = 1000;

/// In billionths of a US dollar.
pub struct Quote {
    prompts: u64,
    /// For each token that all the calls may write.
    per_token: u64,
    most_tokens: u64,
}

impl Quote {
    /// No token is shorter than a byte, so a prompt counts for as many tokens as it has bytes.
    pub fn new(facts: &Facts, prompts: &[Vec<Turn>], tools: &[ToolDefinition], cache: Option<&Cache>) -> Self {
        let mut quote = Self {
            prompts: 0,
            per_token: 0,
            most_tokens: fit::room_for_output(facts).unwrap_or(fit::MOST_OUTPUT) as u64,
        };
        for turns in prompts {
            let bytes = (fit::tokens(turns) + fit::tokens_of_tools(tools)) * fit::BYTES_PER_TOKEN + ADDED_TOKENS;
            let tokens = bytes.min(facts.context_window.unwrap_or(usize::MAX)) as u64;
            let (input, output) =
                facts.price.map(|price| price.rates(tokens)).map_or((UNPRICED_TOKEN, UNPRICED_TOKEN), |rates| {
                    let plain = rates.input * if cache.is_some_and(|cache| cache.is_long) { 2 } else { 1 };
                    (plain.max(rates.cache_write).max(rates.cache_hit).div_ceil(1000), rates.output.div_ceil(1000))
                });
            (quote.prompts, quote.per_token) = (quote.prompts + tokens * input, quote.per_token + output);
        }
        quote
    }

    /// With answers of up to this many tokens.
    pub fn with(&self, tokens: u64) -> u64 {
        self.prompts + self.per_token * tokens.min(self.most_tokens)
    }

    pub fn likely(&self) -> u64 {
        self.prompts / fit::BYTES_PER_TOKEN as u64 + self.per_token * LIKELY_TOKENS
    }

    pub fn most(&self) -> u64 {
        self.with(u64::MAX)
    }

    pub fn longest_answer(&self) -> usize {
        self.most_tokens as usize
    }

    /// How long an answer this much pays for, unless it pays for any.
    pub fn output_limit(&self, amount: u64) -> Option<usize> {
        (amount < self.most()).then(|| (amount.saturating_sub(self.prompts) / self.per_token.max(1)) as usize)
    }
}
