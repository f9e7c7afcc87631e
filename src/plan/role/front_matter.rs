//! A role file taken apart. Harnesses accept front matter that is not valid YAML, so many files have such.

use std::sync::LazyLock;

use regex::Regex;

use super::limits::{Key, slip_for};
use crate::model::JsonObject;
use crate::prelude::*;

/// A line's indent, its key, and what follows that.
static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(\s*)["']?([A-Za-z](?:[A-Za-z0-9_ -]*[A-Za-z0-9_-])?)["']?\s*[:=](.*)$"#).expect("a valid pattern")
});

pub struct Document {
    /// A key may come more than once.
    pub entries: Vec<(String, Value)>,
    pub body: String,
}

pub fn invalid(problem: impl Into<String>) -> Error {
    Error::new(Code::InvalidRole, problem).hint("A role is YAML between two lines of ---, and then its text.")
}

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines: Vec<&str> = text.trim_start().lines().collect();
        let is_rule = |line: &&str| line.trim_end() == "---";
        let Some((_, rest)) = lines.split_first().filter(|(first, _)| is_rule(first)) else {
            refuse_stray_limit(&lines)?;
            return Ok(Self { entries: Vec::new(), body: lines.join("\n") });
        };
        let end = rest.iter().position(is_rule).ok_or_else(|| invalid("its front matter has no closing ---"))?;
        let front = &rest[..end];
        let entries = match serde_saphyr::from_str::<JsonObject>(&front.join("\n")) {
            Ok(entries) => entries.into_iter().collect(),
            Err(_) => entry_by_entry(front)?,
        };
        Ok(Self { entries, body: rest[end + 1..].join("\n") })
    }

    /// The body's lines that start with a limit's key, outside fenced examples.
    pub fn entries_in_body(&self) -> Vec<(&str, Value)> {
        let (lines, mut entries, mut fence) = (Vec::from_iter(self.body.lines()), Vec::new(), None);
        for (index, line) in lines.iter().enumerate() {
            let text = line.trim();
            if let Some(open) = fence {
                fence = fence.filter(|_| !text.starts_with(open));
            } else if text.starts_with("```") || text.starts_with("~~~") {
                fence = text.strip_suffix(text.trim_start_matches(['`', '~']));
            } else if let Some(entry) = ENTRY.captures(line).filter(|it| it[1].is_empty() && sets_a_limit(&it[2])) {
                let (_, [_, key, start]) = entry.extract();
                let is_nested = |line: &&str| start.trim().is_empty() && line.starts_with([' ', '-']) && *line != "---";
                let nested = lines[index + 1..].iter().copied().take_while(is_nested);
                entries.push((key, value_of(&[start].into_iter().chain(nested).collect::<Vec<_>>().join("\n"))));
            }
        }
        entries
    }

    pub fn text(&self, key: &str) -> Option<String> {
        match &self.entries.iter().find(|(name, _)| name == key)?.1 {
            Value::Null => None,
            Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
            other => Some(other.to_string()),
        }
    }
}

/// A line of prose may start with "Tools:" too, but not in lower case.
fn sets_a_limit(key: &str) -> bool {
    key.starts_with(char::is_lowercase) && Key::named(key).is_some_and(|key| !matches!(key, Key::Turns))
}

/// Front matter that is misplaced, or in another format, would pass for the role's text, and its limits with it.
fn refuse_stray_limit(lines: &[&str]) -> Result<()> {
    let before_examples = lines.iter().take_while(|line| !line.trim_start().starts_with("```"));
    match before_examples.filter_map(|line| ENTRY.captures(line)).find(|entry| sets_a_limit(&entry[2])) {
        Some(entry) => Err(invalid(format!("it sets {}, but does not start with front matter", &entry[2]))),
        None => Ok(()),
    }
}

/// Reads each entry by itself, so that a stray colon in one does not cost the others. One that is no YAML is text.
fn entry_by_entry(lines: &[&str]) -> Result<Vec<(String, Value)>> {
    let mut entries: Vec<(String, String)> = Vec::new();
    for line in lines.iter().filter(|line| !line.starts_with('#')) {
        // Nothing can be nested under a value that starts on its key's line, so a limit there is only misaligned.
        let can_nest = entries.last().is_some_and(|(_, value)| {
            value.lines().next().unwrap_or_default().trim_start().chars().next().is_none_or(|c| "|>".contains(c))
        });
        // Several words before a colon are prose, unless they are meant as a limit.
        let is_key = |key: &str| !key.contains(' ') || Key::named(key).is_some() || slip_for(key).is_some();
        let entry = ENTRY
            .captures(line)
            .filter(|entry| if entry[1].is_empty() { is_key(&entry[2]) } else { !can_nest && sets_a_limit(&entry[2]) });
        match (entry, entries.last_mut()) {
            (Some(entry), _) => entries.push((entry[2].to_owned(), entry[3].to_owned())),
            (None, Some((_, value))) => value.extend(["\n", &line.replace('\t', "  ")]),
            (None, None) if line.trim().is_empty() => {}
            (None, None) => return Err(invalid("its front matter does not start with a key and a colon")),
        }
    }
    Ok(entries.into_iter().map(|(key, text)| (key, value_of(&text))).collect())
}

/// What follows a key's colon. If that is no YAML, it is text.
fn value_of(text: &str) -> Value {
    let parsed = serde_saphyr::from_str::<JsonObject>(&format!("value: {text}")).ok();
    let value = parsed.filter(|parsed| parsed.len() == 1).and_then(|mut parsed| parsed.remove("value"));
    value.unwrap_or_else(|| text.trim().into())
}
