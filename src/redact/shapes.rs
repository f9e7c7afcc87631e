//! The shapes of credentials. Each is a pattern, and a check that tells data from code.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Captures, Regex};

/// One shape. The group named `secret` or `quoted` is what gets hidden.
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

/// `<start>` in a pattern: the start of a word, also after an escaped line end or a colour.
const WORD_START: &str = r"(?:^|[^A-Za-z0-9]|\\[nrt]|\[[0-9;]*m)";

/// That of `a://:x@b`.
const SHORTEST_MATCH: usize = 8;

// Raw logs are JSON, so a quote may be `\"` and a line end `\n`.
static RULES: [Rule; 10] = [
    // A whole private key, however its lines are quoted or prefixed.
    rule(
        &["private key"],
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?P<secret>(?:[^-]|-{1,4}[^-])*)-{5,}END",
        |found| found.secret().split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word.len() >= 20),
    ),
    // One that was cut short.
    rule(
        &["private key"],
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?P<secret>(?:(?:[\s>-]|\\+[rnt])*[A-Za-z0-9+/=]{12,})+)",
        |found| found.secret().contains(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit()),
    ),
    rule(
        &[
            "sk-", "sk_", "rk_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "xapp-",
            "xai-", "npm_", "pypi-", "hf_", "gsk_", "fk-", "whsec_", "aiza", "ya29.", "sg.", "shpat_", "dop_v1_",
            "age-secret",
        ],
        r"<start>(?P<secret>(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|xai-|npm_|pypi-|hf_|gsk_|fk-|whsec_|AIza|ya29\.|SG\.[\w-]{16,}\.|shpat_|dop_v1_|AGE-SECRET-KEY-)[\w-]{16,})",
        |found| {
            let is_random = |part: &str| part.len() >= 16 || (part.len() >= 8 && is_mixed(part));
            found.secret().split(['-', '_']).any(|part| is_random(part) && !is_timestamp(part))
        },
    ),
    rule(&["akia", "asia"], r"<start>(?P<secret>A[KS]IA[A-Z0-9]{16})\b", |_| true),
    rule(&["eyj"], r"(?P<secret>eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})", |_| true),
    rule(
        &["bearer", "authorization"],
        r#"(?i)(?:authorization[\\"']*[:=] *[\\"']*(?:(?:bearer|basic|token) +)?|bearer +)(?P<secret>[\w.~+/-]{8,}=*)"#,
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
    // Where no code can stand, a password may hold any punctuation.
    rule(
        &["pass", "secret=", "-u ", "--user "],
        r#"(?:(?:PASSWORD|_PASS|SECRET)=|<[pP]assword>|--password | (?:-u|--user) [\\"']*[\w.@-]+:)(?P<secret>[^\s"'`\\<]{6,})"#,
        |found| is_mixed(found.secret()) && !is_placeholder(found.secret()) && !found.secret().starts_with('/'),
    ),
    // Places that often hold something harmless, so that only random text counts.
    rule(
        &["_key", "sig=", "session=", "credential", "auth", "--token", "-key ", "--secret", "hooks.slack", "://"],
        r#"(?i)(?:(?:_key|_key_base|\bsig|session|credentials?|auth)[\\"']* *[:=] *[\\"']*|--(?:token|api-key|secret) |hooks\.slack\.com/)(?P<secret>[\w%+/=.-]{20,})|://(?P<quoted>[\w-]{20,})@"#,
        |found| has_random_word(found.secret()),
    ),
    rule(
        &["pass", "pwd", "secret", "token", "key"],
        r#"(?i)(?P<key>password|passwd|passphrase|_pass|pwd|secret|token|(?:api|access|secret|private|account|auth|signing|encryption)[_-]?key)[\\"'`*\]]*(?P<sign>(?:: ?[&\w]+ )?[ \t]*(?::=|=>|[:=])(?:\*\* )?[ \t]*)(?:(?P<quote>\\*["'])(?P<quoted>[^"'\\\r\n]+)\\*["']|`?(?P<secret>[^\s"'`\\,;&(){}\[\]<>]+))"#,
        is_assigned_secret,
    ),
];

/// Where `text` has something of a credential's shape. The ranges may overlap.
pub fn find(text: &str) -> Vec<Range<usize>> {
    // A bare name, such as PWD in a dry run, is a clue but not worth compiling a pattern for.
    if text.len() < SHORTEST_MATCH {
        return Vec::new();
    }
    let lower = text.to_ascii_lowercase();
    // JSON has many short strings, and most clues have a letter that such a string lacks.
    let letters = |text: &str| text.bytes().fold(0_u128, |seen, byte| seen | 1 << (byte & 127));
    let present = letters(&lower);
    let has = |clue: &&str| letters(clue) & !present == 0 && lower.contains(clue);
    let mut secrets = Vec::new();
    for rule in RULES.iter().filter(|rule| rule.clues.iter().any(has)) {
        let pattern = rule.compiled.get_or_init(|| {
            Regex::new(&format!("(?-u){}", rule.pattern.replace("<start>", WORD_START))).expect("a valid pattern")
        });
        let found = pattern.captures_iter(text.as_bytes()).map(|captures| Found { captures, text });
        secrets.extend(
            found.filter(|found| !found.secret().is_empty() && (rule.confirm)(found)).map(|found| found.range()),
        );
    }
    secrets
}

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

/// As in the name of a worktree, which starts with an engine's name, and that may be `xai`.
fn is_timestamp(text: &str) -> bool {
    jiff::civil::DateTime::strptime("%Y%m%dT%H%M%SZ", text).is_ok()
}

fn is_placeholder(text: &str) -> bool {
    text.starts_with(['$', '{', '<', '%', '*', '…']) || text.starts_with("...") || text.contains(['{', '<'])
}

/// Whether some long word switches between cases and digits far more often than a name does.
fn has_random_word(text: &str) -> bool {
    let switches = |pair: &&[u8]| {
        pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .any(|word| word.len() >= 16 && word.as_bytes().windows(2).filter(switches).count() * 10 >= word.len() * 3)
}

/// A name has a digit or two, as in `sha256`; generated text has them scattered, or a great many.
fn looks_generated(text: &str) -> bool {
    let digit_runs = || text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
    text.len() >= 12 && is_mixed(text) && (digit_runs().count() >= 3 || digit_runs().map(str::len).sum::<usize>() >= 6)
}

/// `NAME = VALUE`, where the name speaks of a secret. It is one only if the value is data and not code.
fn is_assigned_secret(found: &Found) -> bool {
    let (key, value) = (found.group("key").unwrap_or_default(), found.secret().trim_end_matches('.'));
    let is_password = ["pass", "pwd"].iter().any(|word| key.to_ascii_lowercase().contains(word));
    let describes_itself = ["password", "token", "secret", "key", "string", "required"]
        .iter()
        .any(|word| value.to_ascii_lowercase().ends_with(word));
    if value.len() < 6 || is_placeholder(value) {
        return false;
    }
    if found.group("quote").is_some() {
        let is_constant_name = value.chars().all(|c| c.is_ascii_uppercase() || c == '_');
        let is_sentence = value.matches(' ').count() >= if is_mixed(value) { 3 } else { 1 };
        let could_be_data = is_password || value.len() >= if is_mixed(value) { 8 } else { 20 };
        return looks_generated(value) || (could_be_data && !is_constant_name && !is_sentence && !describes_itself);
    }
    if found.is_followed_by(b"([<>{") || value.starts_with([':', '=']) {
        return false;
    }
    let is_name = !value.starts_with(|c: char| c.is_ascii_digit())
        && value.trim_end_matches(['!', '?']).chars().all(|c| c.is_ascii_alphanumeric() || "_.:".contains(c));
    let is_path = value.starts_with(['/', '~']) || value.contains("://") || (is_name && value.contains(['.', ':']));
    let is_base64 =
        value.len() >= 30 && value.contains(['/', '+']) && value.contains(char::is_uppercase) && !value.contains('.');
    let is_argument = is_name && found.is_followed_by(b",)");
    match found.group("sign").unwrap_or_default() {
        _ if has_random_word(value) => true,
        _ if is_path => false,
        _ if looks_generated(value) || is_base64 => true,
        _ if is_argument || (is_name && describes_itself) => false,
        // As in an env file, a URL or a command line.
        "=" => {
            let is_constant = !key.contains(char::is_lowercase);
            is_mixed(value)
                || (value.contains(char::is_alphabetic) && (is_constant || (is_password && !value.contains('_'))))
        }
        // A name is a variable, except in YAML, where only a capital makes it a type.
        sign => {
            let is_code = is_name
                && (!sign.trim().starts_with(':') || sign.contains('=') || value.starts_with(char::is_uppercase));
            is_password && is_mixed(value) && !is_code
        }
    }
}
