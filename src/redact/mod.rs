//! Hides what has the shape of a credential, and spares the ordinary code that a review quotes.

mod shapes;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use crate::env_vars::names_a_secret;

pub const MASK: &str = "***";
/// A shorter value of a variable could be an everyday word.
const SHORTEST_KNOWN_SECRET: usize = 16;

/// Room for the longest private key.
pub const LEAD_IN_BYTES: usize = 16 << 10;

pub struct Redactor {
    enabled: bool,
    /// The values of our own environment's credentials, which are hidden whatever their shape.
    known: Vec<String>,
    hidden: RefCell<HashSet<String>>,
}

impl Redactor {
    pub fn new(enabled: bool) -> Self {
        let secrets = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(names_a_secret));
        let known = secrets.filter_map(|(_, value)| value.into_string().ok());
        let known = known.filter(|value| value.len() >= SHORTEST_KNOWN_SECRET && !value.starts_with('/')).collect();
        Self { enabled, known, hidden: RefCell::default() }
    }

    /// How many different values have been hidden so far.
    pub fn hidden(&self) -> usize {
        self.hidden.borrow().len()
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut secrets = if self.enabled { self.find(text) } else { Vec::new() };
        if secrets.is_empty() {
            return text.into();
        }
        secrets.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
        let (mut redacted, mut copied) = (String::with_capacity(text.len()), 0);
        for range in secrets {
            if range.start >= copied {
                redacted.extend([&text[copied..range.start], MASK]);
                self.hidden.borrow_mut().insert(text[range.clone()].to_owned());
            }
            copied = copied.max(range.end);
        }
        (redacted + &text[copied..]).into()
    }

    /// The end of `text`, from the start of a line where there is one. What comes just before is looked at too, so
    /// that a credential which starts there is still recognised.
    pub fn tail(&self, text: &str, max_bytes: usize) -> String {
        let end_of = |text: &str, bytes: usize| text.ceil_char_boundary(text.len().saturating_sub(bytes));
        let redacted = self.redact(text[end_of(text, max_bytes + LEAD_IN_BYTES)..].trim_end());
        if redacted.len() <= max_bytes {
            return redacted.into_owned();
        }
        let tail = &redacted[end_of(&redacted, max_bytes - "…".len())..];
        format!("…{}", &tail[tail.find('\n').unwrap_or(0)..])
    }

    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(redacted) = self.redact(text) {
                    *text = redacted;
                }
            }
            Value::Array(items) => {
                self.redact_flag_values(items);
                items.iter_mut().for_each(|item| self.redact_json(item));
            }
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// In a command line, what makes a word a credential is the flag before it.
    fn redact_flag_values(&self, words: &mut [Value]) {
        for index in 1..words.len() {
            if let [Value::String(flag), Value::String(value)] = &mut words[index - 1..=index]
                && flag.starts_with("--")
                && let Cow::Owned(redacted) = self.redact(&format!("{flag}={value}"))
                && let Some(rest) = redacted.strip_prefix(&format!("{flag}="))
            {
                rest.clone_into(value);
            }
        }
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let found = self.known.iter().flat_map(|secret| text.match_indices(secret));
        let known = found.map(|(start, secret)| start..start + secret.len());
        known.chain(shapes::find(text)).collect()
    }
}

#[cfg(test)]
mod tests;
