//! A harness with no stream prints its own errors where the answer would be. This tells the two apart.

use std::sync::LazyLock;

use regex::Regex;

/// A notice has no more lines than this, and none that is longer.
pub const MOST_LINES: usize = 5;
pub const LINE_BYTES: usize = 2000;

/// A vendor speaks to the user, and opens with the bare fact. An agent's sentence about limits goes on, or starts elsewhere.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    const WORDS: &str = r"(?:[\w$.-]+ ){0,4}";
    const ALLOWANCE: &str = "(?:limits?|quota|cap|credits|balance|usage|acus)";
    const KIND: &str =
        r"(?:(?:hourly|daily|weekly|monthly|session|free|plan|usage|message|rate|spending|credit|acu) )*";
    const GONE: &str = "(?:has been |have been |is |are |was )?(?:exceeded|exhausted|depleted|reached|used up|frozen)";
    let facts = [
        format!(
            "you(?:'ve|’ve| have|'re|’re| are)? (?:reached|hit|exceeded|exhausted|used|run out of|out of) {WORDS}{ALLOWANCE}"
        ),
        format!("(?:reached (?:overall |your )|out of ){KIND}{ALLOWANCE}"),
        format!(r"(?:your {WORDS}|{KIND}){ALLOWANCE} {GONE}"),
        "(?:you are )?not (?:logged in|authenticated)|authentication (?:failed|required)|login canceled".to_owned(),
    ];
    let end = r"(?: for (?:this|the|your|today|now)[\w ]{0,30})?(?:$|[.!:,;]| (?:[(-]|·|—))";
    pattern(&format!("^(?:error: |✗ |⚠ )?(?:{}){end}", facts.join("|")))
});

/// What may follow it, on lines of their own.
static ADVICE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:buy|contact|https?|it resets|please|purchase|resets?|run|to continue|try again|upgrade|visit|your)\b")
});

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i-u){source}")).expect("a valid pattern")
}

/// The harness's own words among the last lines that it printed, if it ended with any.
pub fn closing(lines: &[String]) -> Option<String> {
    let start = lines.iter().rposition(|line| OPENING.is_match(line));
    let notice = start.filter(|start| lines[start + 1..].iter().all(|line| ADVICE.is_match(line.trim_start())));
    notice
        .map(|start| lines[start..].join("\n"))
        .or_else(|| lines.last().filter(|line| line.starts_with("Error:")).cloned())
}
