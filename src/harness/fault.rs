//! What went wrong inside a harness, and of what kind it is.
//!
//! Only a harness's own error reports are ever classified. An answer may say "401" as often as it likes.

use std::sync::LazyLock;

use regex::Regex;

use super::{reset, wording};
use crate::model::{Fault, FaultClass};
use crate::prelude::*;

/// No harness waits longer between retries, unless the vendor tells it to.
pub const LONGEST_BACK_OFF_MS: f64 = 60_000.0;

/// The error codes and phrases, in lower case, by which a vendor says that an account cannot be used.
pub struct Signs {
    pub usage_limit: &'static [&'static str],
    pub auth: &'static [&'static str],
}

/// Those of the model APIs, which any harness may pass on. A gateway may do so under a status of its own.
#[rustfmt::skip]
const COMMON: Signs = Signs {
    usage_limit: &[
        "billing_error", "billing_hard_limit", "budget_exceeded", "insufficient_balance", "insufficient_credits",
        "insufficient_quota", "rate_limit_error", "rate_limit_exceeded", "resource_exhausted", "throttlingexception",
        "usage_limit",
        "all available credits", "budget has been exceeded", "credit balance is too low", "exceeded your current quota",
        "exceeded your quota", "insufficient balance", "insufficient credits", "insufficient funds", "insufficient quota",
        "key limit exceeded", "out of credits", "out of extra usage", "payment required", "spend limit",
        "spending limit", "usage cap", "usage limit",
    ],
    auth: &[
        "authentication_error", "authentication_failed", "expiredtoken", "invalid_api_key", "invalid_grant",
        "api key not valid", "organization has been disabled", "run /login",
    ],
};

impl Signs {
    pub const NONE: Self = Self { usage_limit: &[], auth: &[] };

    /// `report` is as the harness gives it. It may quote a response, with its status and its JSON.
    pub fn fault(&self, report: &str, http_status: Option<u16>) -> Fault {
        self.coded_fault(report, http_status, "")
    }

    /// The same, with error codes or a response's body that the harness gives apart from its message.
    pub fn coded_fault(&self, report: &str, http_status: Option<u16>, codes: &str) -> Fault {
        let all = format!("{report}\n{codes}");
        let fault = Fault::of_class(self.class(&all, http_status), report);
        fault.or_resets_at(|| reset::stated_in(&all, &jiff::ZonedDateTime::now()))
    }

    /// The entry of a log that best explains a failure: the last that reads as an error, or else the very last.
    pub fn fault_in_log(&self, log: &str) -> Option<Fault> {
        let log = anstream::adapter::strip_str(log).to_string();
        let entries = wording::entries(&log);
        let is_warning = |entry: &str| entry.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("warn"));
        // A JavaScript runtime that crashes prints "EACCES: permission denied", and last of all its own version.
        let is_errno = |entry: &str| {
            entry
                .split_once(": ")
                .is_some_and(|(name, _)| name.starts_with('E') && name.bytes().all(|c| c.is_ascii_uppercase()))
        };
        let explains = |entry: &&&str| {
            !is_warning(entry)
                && (entry.to_lowercase().contains("error")
                    || is_errno(entry)
                    || self.class(entry, None) != FaultClass::Other)
        };
        // The account that an MCP server refuses is not the model's.
        let (of_servers, own): (Vec<&str>, Vec<&str>) =
            entries.iter().filter(explains).partition(|entry| entry.to_lowercase().contains("mcp"));
        let unclassed = || of_servers.last().or(entries.last()).map(|entry| Fault::of_class(FaultClass::Other, entry));
        own.last().map(|entry| self.fault(entry, None)).or_else(unclassed)
    }

    /// A status that can mean only one thing decides. A 403 or a 400 is also how some vendors say that credits are spent.
    fn class(&self, report: &str, http_status: Option<u16>) -> FaultClass {
        let report = report.to_lowercase();
        let has = |vendor: &[&str], common: &[&str]| vendor.iter().chain(common).any(|sign| report.contains(sign));
        match http_status.or_else(|| status_in(&report)) {
            Some(401) => FaultClass::Auth,
            Some(402 | 429) => FaultClass::UsageLimit,
            _ if PATTERNS.sandbox.is_match(&report) => FaultClass::Sandbox,
            _ if has(self.usage_limit, COMMON.usage_limit) || PATTERNS.spent.is_match(&report) => {
                FaultClass::UsageLimit
            }
            None | Some(403) if PATTERNS.some_limit.is_match(&report) && !PATTERNS.too_long.is_match(&report) => {
                FaultClass::UsageLimit
            }
            Some(403) if PATTERNS.refused_content.is_match(&report) => FaultClass::Other,
            Some(403) => FaultClass::Auth,
            _ if has(self.auth, COMMON.auth) => FaultClass::Auth,
            None | Some(..500) if PATTERNS.auth.is_match(&report) => FaultClass::Auth,
            _ => FaultClass::Other,
        }
    }
}

/// Wording that varies too much for a list.
struct Patterns {
    status: Regex,
    sandbox: Regex,
    /// An allowance is used up.
    spent: Regex,
    /// Too loose to count against a status that says otherwise.
    some_limit: Regex,
    too_long: Regex,
    auth: Regex,
    refused_content: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    const ALLOWANCE: &str = r"\b(hourly|daily|weekly|monthly|session|credit) (\w+ )?(limit|cap|quota)";
    const GONE: &str = r"(has been |have been |is |are |was )?(exceeded|exhausted|depleted|reached|used up)";
    let any_of = |sources: &[&str]| Regex::new(&format!("(?-u){}", sources.join("|"))).expect("a valid pattern");
    Patterns {
        // A number is a status only where a status stands, never in the middle of a sentence.
        status: any_of(&[
            r#"(?:^\[?|(?:http(?:/[\d.]+)?|status|\bcode|statuscode|error|returned|responded with|request failed)[ :=(\["]{1,4}|rejected \()([45]\d\d)\b"#,
        ]),
        sandbox: any_of(&[
            r"\bbwrap:|bwrap exec failed|sandbox-exec:|sandbox (could not|failed to|is unavailable)|landlockrestrict",
        ]),
        spent: any_of(&[
            // A full disk has a quota too.
            r"(^|[[:punct:]]|[a-jl-z0-9[:punct:]] )quota[ _](has been |is )?(exceeded|exhausted)",
            &format!("({ALLOWANCE}|credits|credit balance) {GONE}"),
            &format!("(hit|reached|exceeded) (your|the|its) {ALLOWANCE}"),
            r"\bno credits (left|remaining)",
        ]),
        // After a slash, it is a name in a path.
        some_limit: any_of(&[
            r"(^|(?u:[^/]))rate[ _-]?limit|too many requests|(hit|reached) your ([\w'-]+ ){0,3}limit",
        ]),
        too_long: any_of(&["(context|output token) (length |window )?limit"]),
        auth: any_of(&[
            r"auth(entication)?[ _](error|failed|required)|failed to authenticate|unauthenticated|unauthori[sz]ed",
            r"not (authenticated|logged in|signed in)|please (log|sign) ?in|(log|sign) ?in (again|required)",
            r"(invalid|incorrect|missing|no) (x-)?api[ _-]?key|api key is (invalid|missing)",
            r"invalid (access token|authentication|bearer token|credentials|refresh token)",
            r"(access|refresh) token is invalid",
            r"(token|api key|credentials|subscription) (has |have |is |are |was )?(been )?(expired|revoked|invalidated)",
            r"(failed to refresh|could not refresh) (\w+ ){0,2}token|token refresh failed",
        ]),
        refused_content: any_of(&[r"moderation|flagged|content[ _](policy|filter)|usage guidelines"]),
    }
});

fn status_in(report: &str) -> Option<u16> {
    PATTERNS.status.captures(report)?[1].parse().ok()
}

impl Fault {
    /// By the signs that all vendors have in common.
    pub fn new(report: &str, http_status: Option<u16>) -> Self {
        Signs::NONE.fault(report, http_status)
    }

    pub fn of_class(class: FaultClass, report: &str) -> Self {
        Self { class, message: wording::for_people(report), resets_at: None }
    }

    /// Gives a usage limit its time of reset, unless it has one.
    pub fn or_resets_at(self, time: impl FnOnce() -> Option<Timestamp>) -> Self {
        let is_limit = self.class == FaultClass::UsageLimit;
        Self { resets_at: self.resets_at.or_else(|| is_limit.then(time).flatten()), ..self }
    }

    /// The harness will try again in `delay_ms`. A long delay is the vendor's word, and a short one its own back-off.
    pub fn retried_in(self, delay_ms: Option<f64>) -> Self {
        let delay_ms = delay_ms.filter(|&delay| delay > LONGEST_BACK_OFF_MS);
        self.or_resets_at(|| reset::after(Timestamp::now(), delay_ms? / 1000.0))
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
}

#[cfg(test)]
mod tests {
    use super::FaultClass::*;
    use super::*;

    #[test]
    fn a_status_decides_and_then_codes_and_wording_but_never_a_stray_number() {
        for (class, report) in [
            (Auth, "unexpected status 401 Unauthorized: invalid api key"),
            (Auth, "401 bad credentials"),
            (Auth, "401 the key for this rate limit tier is unknown"),
            (Auth, "API error (status 403 Forbidden): no"),
            (Auth, "Not logged in · Please run /login"),
            (Auth, "No API key found for provider"),
            (Auth, "The security token included in the request is bad (ExpiredTokenException)"),
            (UsageLimit, "exceeded retry limit, last status: 429"),
            (UsageLimit, r#"Internal error: {"message": "no", "http_status": 402}"#),
            (UsageLimit, "429 Not authenticated for this many requests"),
            (UsageLimit, "403 You have reached your usage limit. Please sign in to upgrade."),
            (UsageLimit, r#"400 {"error": {"code": "insufficient_quota", "message": "No."}}"#),
            (UsageLimit, "You’ve hit your usage limit."),
            (UsageLimit, "Error: quota exceeded for this month"),
            (UsageLimit, "HTTP/1.1 429"),
            (UsageLimit, "[429] Slow down"),
            (UsageLimit, "Provider returned 402"),
            (UsageLimit, "request failed: 402 no"),
            (UsageLimit, "403 API rate limit exceeded"),
            (UsageLimit, "500 upstream said insufficient_quota"),
            (UsageLimit, "400 You've reached your weekly limit"),
            (UsageLimit, "Daily limit exceeded"),
            (UsageLimit, "Your credit balance is exhausted"),
            (UsageLimit, "No credits remaining"),
            (Auth, "400 API key expired. Please renew the API key."),
            (Auth, "Invalid bearer token"),
            (Auth, "The refresh token is invalid"),
            (Auth, "Login required"),
            (Other, "unexpected status 500: rate limiter backend unreachable"),
            (Other, "unexpected status 503: upstream auth failed to respond"),
            (Other, "unexpected status 400: Invalid schema for function 'get_rate_limit'"),
            (Other, "You hit your context limit"),
            (Other, "TypeError at /app/node_modules/rate-limit/index.js:4"),
            (Sandbox, "bwrap: setting up uid map: Permission denied"),
            (Other, "403 Your input was flagged by moderation"),
            (Other, "400 prompt is too long: 250000 tokens, and the limit is 200000"),
            (Other, "529 Overloaded"),
            (Other, "usage: tool [-h]; see line 429"),
            (Other, "memory usage 429 MB, 401 files"),
            (Other, "write failed: Disk quota exceeded"),
        ] {
            assert_eq!(Fault::new(report, None).class, class, "{report}");
        }
    }

    #[test]
    fn a_log_is_explained_by_its_last_error() {
        let explain = |log| Signs::NONE.fault_in_log(log);
        let log = "warning: rate limit is near\n\x1b[31mError: no such model\x1b[0m\n    at main.js:3\n";
        assert_eq!(explain(log), Some(Fault::of_class(Other, "Error: no such model")));
        let crash = "EACCES: permission denied, mkdir 'x'\n    code: \"EACCES\"\n\nBun v1.4.4 (Linux x64)\n";
        assert_eq!(explain(crash), Some(Fault::of_class(Other, "EACCES: permission denied, mkdir 'x'")));
        let spread = "starting\nError: {\n  \"message\": \"Pay first.\",\n  \"http_status\": 402\n}\n";
        assert_eq!(explain(spread), Some(Fault::of_class(UsageLimit, "Pay first.")));
        assert_eq!(explain(" \n"), None);
    }

    #[test]
    fn a_warning_or_an_mcp_servers_refusal_is_not_the_accounts() {
        for log in ["warning: rate limit is near", "ERROR rmcp::transport: 401 Unauthorized\npanicked at main.rs"] {
            assert_eq!(Signs::NONE.fault_in_log(log).unwrap().class, Other, "{log}");
        }
    }
}
