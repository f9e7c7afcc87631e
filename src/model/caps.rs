//! Caps on what runs spend, and the prices by which tokens become a cost.

use std::num::NonZeroU64;

use schemars::JsonSchema;

use super::{Usage, engine_and_model};
use crate::prelude::*;

/// An amount above zero.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Dollars(f64);

const NOT_DOLLARS: &str = "expected US dollars above 0, such as 2.50";

impl Dollars {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        (amount > 0.0 && amount.is_finite()).then_some(Self(amount)).ok_or(NOT_DOLLARS)
    }
}

impl std::str::FromStr for Dollars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim_start_matches('$').parse::<f64>().map_err(|_| NOT_DOLLARS)?.try_into()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Caps {
    pub max_cost: Option<Dollars>,
    pub max_tokens: Option<NonZeroU64>,
}

impl Caps {
    pub fn or(self, lower: Self) -> Self {
        Self { max_cost: self.max_cost.or(lower.max_cost), max_tokens: self.max_tokens.or(lower.max_tokens) }
    }
}

/// Caps that hold for the sum of what some runs, and all that those start, spend.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pool {
    pub scope: PoolScope,
    /// Each of its runs adds what it spends to this file.
    pub tally: PathBuf,
    #[serde(flatten)]
    pub caps: Caps,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PoolScope {
    Run,
    FanOut,
    Review,
    Workflow,
}

/// In US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with `input` and `output`")]
pub struct Price {
    input: f64,
    output: f64,
    /// For input that is read from the cache. By default, as for other input.
    #[serde(default)]
    cached_input: Option<f64>,
    /// For input that is written to the cache. By default, as for other input.
    #[serde(default)]
    cache_write: Option<f64>,
}

impl Price {
    pub fn is_negative(&self) -> bool {
        [Some(self.input), Some(self.output), self.cached_input, self.cache_write].iter().flatten().any(|it| *it < 0.0)
    }

    fn cost_of(&self, usage: Usage) -> f64 {
        let [input, output, cached, written] =
            [usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens]
                .map(|tokens| tokens.unwrap_or(0) as f64 / 1e6);
        (input - cached - written).max(0.0) * self.input
            + cached * self.cached_input.unwrap_or(self.input)
            + written * self.cache_write.unwrap_or(self.input)
            + output * self.output
    }
}

/// By `ENGINE:MODEL`, by a model's name, or by an engine's for all its other models.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Prices(pub BTreeMap<String, Price>);

impl Prices {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that could apply to `engine`, given the names of all `engines`.
    pub fn for_engine(&self, engine: &str, engines: &[&str]) -> Self {
        let applies = |key: &str| key == engine || !engines.contains(&key);
        let own = self.0.iter().filter(|(key, _)| applies(engine_and_model(key).0));
        Self(own.map(|(key, price)| (key.clone(), *price)).collect())
    }

    /// `models` are the names that the model goes by, the surest first.
    pub fn find(&self, engine: &str, models: &[Option<&str>]) -> Option<&Price> {
        let mut keys = models.iter().flatten().flat_map(|&model| [format!("{engine}:{model}"), model.to_owned()]);
        keys.find_map(|key| self.0.get(&key)).or(self.0.get(engine))
    }
}

impl Usage {
    /// A cost that the harness gave stays as it is.
    pub fn priced(self, price: Option<&Price>) -> Self {
        match price.filter(|_| self.cost_usd.is_none() && self.tokens().is_some()) {
            Some(price) => Self { cost_usd: Some(price.cost_of(self)), cost_from_prices: true, ..self },
            None => self,
        }
    }
}
