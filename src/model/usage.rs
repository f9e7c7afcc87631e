//! Tokens and cost.

use crate::prelude::*;

/// The harness's figures, with one meaning on every engine. What it does not give is null.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// All input, cached or not.
    pub input_tokens: Option<u64>,
    /// All output, reasoning included.
    pub output_tokens: Option<u64>,
    /// The part of the input that was read from the cache.
    pub cached_tokens: Option<u64>,
    /// The part of the input that was written to the cache.
    pub cache_write_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    /// Some of the cost is worked out from `prices` in the user's config.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cost_from_prices: bool,
}

impl Usage {
    pub fn plus(self, other: Self) -> Self {
        fn sum<T: Copy>(a: Option<T>, b: Option<T>, add: fn(T, T) -> T) -> Option<T> {
            a.zip(b).map(|(a, b)| add(a, b)).or(a).or(b)
        }
        Self {
            input_tokens: sum(self.input_tokens, other.input_tokens, u64::saturating_add),
            output_tokens: sum(self.output_tokens, other.output_tokens, u64::saturating_add),
            cached_tokens: sum(self.cached_tokens, other.cached_tokens, u64::saturating_add),
            cache_write_tokens: sum(self.cache_write_tokens, other.cache_write_tokens, u64::saturating_add),
            cost_usd: sum(self.cost_usd, other.cost_usd, |a, b| a + b),
            cost_from_prices: self.cost_from_prices || other.cost_from_prices,
        }
    }

    /// What is left of a running total once `earlier` is taken off.
    pub fn since(self, earlier: Self) -> Self {
        let rest = |total: Option<u64>, earlier: Option<u64>| {
            total.map(|total| total.checked_sub(earlier.unwrap_or(0)).unwrap_or(total))
        };
        Self {
            input_tokens: rest(self.input_tokens, earlier.input_tokens),
            output_tokens: rest(self.output_tokens, earlier.output_tokens),
            cached_tokens: rest(self.cached_tokens, earlier.cached_tokens),
            cache_write_tokens: rest(self.cache_write_tokens, earlier.cache_write_tokens),
            cost_usd: self.cost_usd.map(|total| total - earlier.cost_usd.filter(|&cost| cost <= total).unwrap_or(0.0)),
            cost_from_prices: self.cost_from_prices,
        }
    }

    pub fn tokens(&self) -> Option<u64> {
        [self.input_tokens, self.output_tokens].into_iter().flatten().reduce(u64::saturating_add)
    }
}
