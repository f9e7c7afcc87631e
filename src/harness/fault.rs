//! What went wrong inside a harness, and of what kind it is.
//!
//! Only a harness's own error reports are ever classified. An answer may say "401" as often as it likes.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Fault, FaultClass};
use crate::text::gist;

const MESSAGE_BYTES: usize = 600;

impl Fault {
    pub fn new(message: &str, http_status: Option<u16>) -> Self {
        let message = gist(message, MESSAGE_BYTES);
        let class = match http_status {
            Some(401) => FaultClass::Auth,
            Some(402 | 429) => FaultClass::UsageLimit,
            _ => classify(&message),
        };
        Self { class, message }
    }

    pub fn of_class(class: FaultClass, message: &str) -> Self {
        Self { class, message: gist(message, MESSAGE_BYTES) }
    }

    /// The harness ended its turn for `reason`, and not because the agent was done.
    pub fn stopped_early(reason: &str) -> Self {
        let class = if matches!(reason, "cancelled" | "aborted") { FaultClass::Cancelled } else { FaultClass::Other };
        Self::of_class(class, &format!("the turn stopped before the agent was done (reason: {reason})"))
    }

    /// Whether a harness's error is that it has no such session to continue.
    pub fn says_session_is_gone(message: &str) -> bool {
        let message = message.to_lowercase();
        let names_a_session =
            ["session", "conversation", "thread", "rollout"].iter().any(|word| message.contains(word));
        let is_absent =
            ["not found", "no conversation found", "no session", "no rollout", "does not exist", "unknown session"];
        names_a_session && is_absent.iter().any(|phrase| message.contains(phrase))
    }

    /// The line of a log that best explains a failure: the last that reads as an error, or else the very last.
    pub fn from_log(log: &str) -> Option<Self> {
        let log = anstream::adapter::strip_str(log).to_string();
        let lines = || log.lines().rev().map(str::trim).filter(|line| !line.is_empty());
        let is_warning = |line: &str| line.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("warn"));
        // A JavaScript runtime that crashes prints "EACCES: permission denied", and last of all its own version.
        let is_errno = |line: &str| {
            line.split_once(": ")
                .is_some_and(|(name, _)| name.starts_with('E') && name.bytes().all(|c| c.is_ascii_uppercase()))
        };
        let explains = |line: &&str| {
            !is_warning(line)
                && (line.to_lowercase().contains("error") || is_errno(line) || classify(line) != FaultClass::Other)
        };
        lines().find(explains).or_else(|| lines().next()).map(|line| Self::new(line, None))
    }
}

fn classify(message: &str) -> FaultClass {
    // A status code counts only where a status stands, never as a bare number in a sentence.
    const STATUS: &str = r"(?:^|\b(?:http|status|statuscode|code|error)\W{1,3})";
    static PATTERNS: LazyLock<[(FaultClass, Regex); 3]> = LazyLock::new(|| {
        let pattern = |source: &str| Regex::new(&format!("(?i){source}")).expect("a valid pattern");
        let sandbox =
            r"\bbwrap:|bwrap exec failed|sandbox-exec:|sandbox (could not|failed to|is unavailable)|landlockrestrict";
        let usage_limit = format!(
            r"{STATUS}429\b|rate[ _-]?limit|usage[ _-]limit|too many requests|insufficient[ _](quota|credits|balance)|exceeded your (current )?quota|(^|[^k] )quota (exceeded|exhausted)|credit balance is too low|out of credits|hit your (\w+ )?limit"
        );
        let auth = format!(
            r"{STATUS}401\b|unauthori[sz]ed|auth(entication)?[ _](error|failed|required)|failed to authenticate|not (logged in|signed in|authenticated)|(invalid|incorrect|missing|no) (x-)?api[ _-]?key|please (log|sign) ?in|run /login|token (has |is )?(expired|revoked)"
        );
        [
            (FaultClass::Sandbox, pattern(sandbox)),
            (FaultClass::UsageLimit, pattern(&usage_limit)),
            (FaultClass::Auth, pattern(&auth)),
        ]
    });
    PATTERNS.iter().find(|(_, pattern)| pattern.is_match(message)).map_or(FaultClass::Other, |(class, _)| *class)
}

#[cfg(test)]
mod tests {
    use super::FaultClass::*;
    use super::*;

    #[test]
    fn messages_are_classified_by_meaning_not_by_stray_numbers() {
        for (class, message) in [
            (Auth, "unexpected status 401 Unauthorized: invalid api key"),
            (Auth, "401 bad credentials"),
            (Auth, "Not logged in · Please run /login"),
            (Auth, "No API key found for provider"),
            (UsageLimit, "exceeded retry limit, last status: 429"),
            (UsageLimit, "You've hit your usage limit."),
            (UsageLimit, "Error: quota exceeded for this month"),
            (Sandbox, "bwrap: setting up uid map: Permission denied"),
            (Other, "usage: tool [-h]; see line 429"),
            (Other, "memory usage 429 MB, 401 files"),
            (Other, "write failed: Disk quota exceeded"),
        ] {
            assert_eq!(classify(message), class, "{message}");
        }
    }

    #[test]
    fn a_log_is_explained_by_its_last_error() {
        let log = "warning: rate limit is near\n\x1b[31mError: no such model\x1b[0m\n    at main.js:3\n";
        assert_eq!(Fault::from_log(log), Some(Fault::of_class(Other, "Error: no such model")));
        let crash = "EACCES: permission denied, mkdir 'x'\n    code: \"EACCES\"\n\nBun v1.4.4 (Linux x64)\n";
        assert_eq!(Fault::from_log(crash), Some(Fault::of_class(Other, "EACCES: permission denied, mkdir 'x'")));
        assert_eq!(Fault::from_log(" \n"), None);
    }
}
