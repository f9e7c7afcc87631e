//! Hides what has the shape of a credential, and spares the ordinary code that a review quotes.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Captures, Regex};
use serde_json::Value;

use crate::env_vars::names_a_secret;

pub const MASK: &str = "***";
/// A shorter value of a variable could be an everyday word.
const SHORTEST_KNOWN_SECRET: usize = 16;

/// One shape. The group named `secret` is what gets hidden.
struct Rule {
    /// In lower case. Most output has none of these, and then the pattern is never compiled.
    clues: &'static [&'static str],
    pattern: &'static str,
    confirm: fn(&Found) -> bool,
    compiled: OnceLock<Regex>,
}

const fn rule(clues: &'static [&'static str], pattern: &'static str, confirm: fn(&Found) -> bool) -> Rule {
    Rule { clues, pattern, confirm, compiled: OnceLock::new() }
}

// Raw logs are JSON, so a quote may be `\"` and a line end `\n`.
static RULES: [Rule; 7] = [
    rule(
        &["private key"],
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?P<secret>(?:[ \t\r\n>+-]|\\+[rnt])*(?:[A-Za-z0-9+/=:,]+(?:[ \t\r\n>]|\\+[rnt]|-[A-Za-z0-9])*)+)",
        |found| {
            found.secret().contains(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit())
                && found.secret().split_whitespace().any(|word| word.len() >= 12)
        },
    ),
    rule(
        &[
            "sk-",
            "sk_",
            "rk_",
            "ghp_",
            "gho_",
            "ghu_",
            "ghs_",
            "ghr_",
            "github_pat_",
            "glpat-",
            "xox",
            "xapp-",
            "xai-",
            "npm_",
            "pypi-",
            "hf_",
            "gsk_",
            "fk-",
            "whsec_",
            "aiza",
            "ya29.",
        ],
        r"(?:^|[^A-Za-z0-9]|\\[nrt])(?P<secret>(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|xai-|npm_|pypi-|hf_|gsk_|fk-|whsec_|AIza|ya29\.)[A-Za-z0-9_-]{16,})",
        |found| found.secret().split(['-', '_']).any(|part| part.len() >= 16 || (part.len() >= 8 && is_mixed(part))),
    ),
    rule(&["akia", "asia"], r"(?:^|[^A-Za-z0-9]|\\[nrt])(?P<secret>A[KS]IA[A-Z0-9]{16})\b", |_| true),
    rule(&["eyj"], r"(?P<secret>eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,})", |_| true),
    rule(
        &["bearer", "authorization"],
        r#"(?i)(?:(?P<key>authorization)[\\"']*[:=] *[\\"']*(?:(?:bearer|basic|token) +)?|bearer +)(?P<secret>[A-Za-z0-9._~+/-]{8,}=*)"#,
        |found| {
            let secret = found.secret();
            let is_call = found.is_followed_by(b"([:");
            !is_call
                && (is_mixed(secret) || secret.ends_with('=') || (secret.len() >= 20 && !secret.contains(['_', '.'])))
        },
    ),
    rule(&["://"], r#"[A-Za-z]://[^\s/:@"'\\]*:(?P<secret>[^\s/"'\\]+)@[A-Za-z0-9\[]"#, |found| {
        !is_placeholder(found.secret())
    }),
    rule(
        &["pass", "pwd", "secret", "token", "key"],
        r#"(?i)(?P<key>[A-Za-z0-9_-]{0,60}(?:password|passwd|passphrase|_pass|_pwd|secret|token|(?:api|access|secret|private|account|auth|signing|encryption)[_-]?key))[\\"']*(?P<sign>[ \t]*(?::=|=>|[:=])[ \t]*)(?:(?P<quote>\\*["'])(?P<quoted>[^"'\\\r\n]+)\\*["']|(?P<secret>[^\s"'`\\,;&(){}\[\]<>]+))"#,
        is_assigned_secret,
    ),
];

struct Found<'a> {
    captures: Captures<'a>,
    text: &'a str,
}

impl Found<'_> {
    fn group(&self, name: &str) -> Option<&str> {
        self.text.get(self.captures.name(name)?.range())
    }

    fn range(&self) -> Range<usize> {
        self.captures.name("secret").or(self.captures.name("quoted")).map_or(0..0, |secret| secret.range())
    }

    fn secret(&self) -> &str {
        self.text.get(self.range()).unwrap_or_default()
    }

    fn is_followed_by(&self, bytes: &[u8]) -> bool {
        self.text.as_bytes().get(self.range().end).is_some_and(|next| bytes.contains(next))
    }
}

fn is_mixed(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.contains(|c: char| c.is_ascii_alphabetic())
}

fn is_placeholder(text: &str) -> bool {
    text.starts_with(['$', '{', '<', '%', '*', '…']) || text.starts_with("...") || text.contains(['{', '<'])
}

/// `NAME = VALUE`, where the name speaks of a secret. It is one only if the value is data and not code.
fn is_assigned_secret(found: &Found) -> bool {
    let (key, value) = (found.group("key").unwrap_or_default(), found.secret().trim_end_matches('.'));
    let is_password = ["pass", "pwd"].iter().any(|word| key.to_ascii_lowercase().contains(word));
    let is_name = |text: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || "_.:!?".contains(c))
            && !text.starts_with(|c: char| c.is_ascii_digit())
    };
    // A name has a digit or two, as in `sha256`; generated text has them scattered, or a great many.
    let digit_runs = value.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
    let looks_generated = value.len() >= 12
        && is_mixed(value)
        && (digit_runs.clone().count() >= 3 || digit_runs.map(str::len).sum::<usize>() >= 6);
    let names_itself =
        ["password", "token", "secret", "key"].iter().any(|word| value.to_ascii_lowercase().ends_with(word));
    if value.len() < 6 || is_placeholder(value) {
        return false;
    }
    if found.group("quote").is_some() {
        let is_constant_name = value.chars().all(|c| c.is_ascii_uppercase() || c == '_');
        let is_sentence = value.contains(' ') && !is_mixed(value);
        return looks_generated
            || (!is_constant_name
                && !is_sentence
                && !names_itself
                && (is_password || is_mixed(value) || value.len() >= 20));
    }
    if found.is_followed_by(b"([<{") || value.starts_with([':', '=', '/', '~']) {
        return false;
    }
    let is_path = is_name(value) && (value.contains('.') || value.contains("::"));
    let is_type = is_name(value) && value.starts_with(|c: char| c.is_ascii_uppercase());
    let is_constant = !key.contains(|c: char| c.is_ascii_lowercase());
    let is_argument = found.is_followed_by(b",)");
    match found.group("sign").unwrap_or_default() {
        _ if is_path || (names_itself && is_name(value) && !looks_generated) => false,
        _ if looks_generated => true,
        // As in an env file, a URL or a command line. In a call, it is a keyword argument.
        "=" if is_argument && is_name(value) => false,
        "=" => {
            is_mixed(value)
                || (value.contains(char::is_alphabetic) && (is_constant || (is_password && !value.contains('_'))))
        }
        // As in YAML.
        sign if sign.trim() == ":" => is_password && is_mixed(value) && !is_type && !is_argument,
        _ => false,
    }
}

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

    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(redacted) = self.redact(text) {
                    *text = redacted;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let known = self
            .known
            .iter()
            .flat_map(|secret| text.match_indices(secret))
            .map(|(start, secret)| start..start + secret.len());
        let mut secrets: Vec<Range<usize>> = known.collect();
        let lower = text.to_ascii_lowercase();
        for rule in RULES.iter().filter(|rule| rule.clues.iter().any(|clue| lower.contains(clue))) {
            let pattern =
                rule.compiled.get_or_init(|| Regex::new(&format!("(?-u){}", rule.pattern)).expect("a valid pattern"));
            let found = pattern.captures_iter(text.as_bytes()).map(|captures| Found { captures, text });
            secrets.extend(
                found.filter(|found| !found.secret().is_empty() && (rule.confirm)(found)).map(|found| found.range()),
            );
        }
        secrets
    }
}

#[cfg(test)]
mod tests;
