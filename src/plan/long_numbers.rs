//! Exact validation of integers past 64 bits, by a validator that has only floats for them.
//!
//! Every keyword but `multipleOf` asks only which of two numbers is the greater. So each long number, in the schema and
//! in the answer alike, gives way to a float of its own, and these stand-ins have the same order.

use std::sync::{Arc, LazyLock};

use jsonschema::{Keyword, ValidationError, ValidationOptions};
use num_bigint::BigUint;
use regex::{Captures, Regex};

use crate::numbers::long_digits;
use crate::prelude::*;

/// The least stand-in, which is above every integer of 64 bits.
const FIRST: f64 = (1_u128 << 65) as f64;

/// The digits of each long number without its sign, least first.
#[derive(Clone, Default)]
pub struct LongNumbers(Arc<[String]>);

impl LongNumbers {
    pub fn among<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let (mut found, mut unseen) = (Vec::new(), Vec::from_iter(values));
        while let Some(value) = unseen.pop() {
            match value {
                Value::Array(items) => unseen.extend(items),
                Value::Object(fields) => unseen.extend(fields.values()),
                _ => found.extend(long_digits(value).map(|digits| digits.trim_start_matches('-').to_owned())),
            }
        }
        found.sort_unstable_by(|a, b| by_size(a, b));
        found.dedup();
        Self(found.into())
    }

    pub fn replaced_in(&self, value: &Value) -> Value {
        match value {
            Value::Array(items) => items.iter().map(|item| self.replaced_in(item)).collect(),
            Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), self.replaced_in(field))).collect(),
            _ => self.stand_in(value).map_or_else(|| value.clone(), Value::from),
        }
    }

    /// A validator's message, with the real numbers.
    pub fn restored_in(&self, message: &str) -> String {
        static NUMBER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"[0-9]+(?:\.[0-9]+)?(?:e\+?[0-9]+)?").expect("a valid pattern"));
        let real = |found: &Captures| {
            found[0].parse().ok().and_then(|float| self.digits(float)).unwrap_or(&found[0]).to_owned()
        };
        NUMBER.replace_all(message, real).into_owned()
    }

    /// Has `multipleOf` divide the real numbers.
    pub fn dividing<'a>(&self, options: ValidationOptions<'a>) -> ValidationOptions<'a> {
        if self.0.is_empty() {
            return options;
        }
        let numbers = self.clone();
        options.with_keyword("multipleOf", move |_, divisor, _| {
            Ok(Box::new(MultipleOf { numbers: numbers.clone(), divisor: divisor.clone() }))
        })
    }

    fn stand_in(&self, value: &Value) -> Option<f64> {
        let digits = long_digits(value)?;
        let rank = self.0.binary_search_by(|other| by_size(other, digits.trim_start_matches('-'))).ok()?;
        let float = f64::from_bits(FIRST.to_bits() + rank as u64);
        Some(if digits.starts_with('-') { -float } else { float })
    }

    fn digits(&self, stand_in: f64) -> Option<&str> {
        let rank = stand_in.abs().to_bits().checked_sub(FIRST.to_bits())?;
        self.0.get(usize::try_from(rank).ok()?).map(String::as_str)
    }

    /// A number's size, as a numerator and a power of ten to divide it by.
    fn fraction(&self, number: &Value) -> Option<(BigUint, BigUint)> {
        let float = number.as_f64()?;
        let written = || if number.is_f64() { float.to_string() } else { number.to_string() };
        let text = self.digits(float).map_or_else(written, str::to_owned);
        let places = text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        Some((text.replace(['-', '.'], "").parse().ok()?, BigUint::from(10_u8).pow(places.try_into().ok()?)))
    }
}

fn by_size(a: &str, b: &str) -> std::cmp::Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}

struct MultipleOf {
    numbers: LongNumbers,
    divisor: Value,
}

impl<'i> Keyword<'i> for MultipleOf {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        let miss = || ValidationError::custom(format!("{instance} is not a multiple of {}", self.divisor));
        self.is_valid(instance).then_some(()).ok_or_else(miss)
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        let fractions = self.numbers.fraction(instance).zip(self.numbers.fraction(&self.divisor));
        fractions.is_none_or(|((number, scale), (divisor, divisor_scale))| {
            divisor != BigUint::ZERO && (number * divisor_scale) % (divisor * scale) == BigUint::ZERO
        })
    }
}
