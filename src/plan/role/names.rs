//! Tools as agent files name them: in each harness's own words, in a line or a list, and with patterns.

use crate::harness::Tool::{self, Bash, Edit, Glob, Grep, Read, WebFetch, WebSearch, Write};
use crate::prelude::*;
use crate::text::{gist, is_plain};

/// Besides claude's, these are the names of droid, opencode, grok, pi, Gemini CLI and Copilot, as [`folded`].
const NAMES: [(&[Tool], &str); 11] = [
    (&[Read], "read readfile readmanyfiles view notebookread"),
    (&[Grep], "grep grepsearch searchfilecontent textsearch"),
    (&[Glob], "glob ls list find listdir listdirectory filesearch"),
    (&[Read, Grep, Glob], "readonly search codebase"),
    (
        &[Bash],
        "bash shell execute terminal runcommands runinterminal runshellcommand runterminalcmd runterminalcommand",
    ),
    (&[Edit], "edit multiedit replace searchreplace"),
    (&[Write], "write create writefile createfile"),
    (&[Edit, Write], "editfiles applypatch"),
    (&[WebFetch], "webfetch fetch fetchurl"),
    (&[WebSearch], "websearch googlewebsearch"),
    (&[WebFetch, WebSearch], "web"),
];
/// Copilot writes `edit/editFiles`. Any other name before a slash is an MCP server's.
const TOOL_SETS: [&str; 5] = ["read", "search", "edit", "execute", "web"];
/// An unattended run loses nothing without these.
const BOOKKEEPING: &str = "todo todos todoread todowrite taskcreate taskget tasklist taskupdate taskoutput taskstop \
    bashoutput killbash killshell askuserquestion question enterplanmode exitplanmode toolsearch";

/// One item of a list, such as `Read` or `Bash(ls *)`.
pub struct Mention {
    pub name: String,
    pub pattern: Option<String>,
}

impl Mention {
    pub fn new(name: &str, pattern: &str) -> Self {
        let is_whole = ["*", "**", "**/*", ":*"].contains(&pattern);
        Self { name: name.to_owned(), pattern: (!is_whole).then(|| pattern.to_owned()) }
    }

    /// Empty if it names none of ours.
    pub fn tools(&self) -> Vec<Tool> {
        let name = match self.name.split_once('/') {
            Some((set, "*")) if TOOL_SETS.contains(&set) => folded(set),
            Some((set, member)) if TOOL_SETS.contains(&set) => folded(member),
            _ => folded(&self.name),
        };
        if let Some(start) = name.strip_suffix('*') {
            return Tool::ALL.into_iter().filter(|tool| folded(tool.name()).starts_with(start)).collect();
        }
        NAMES.iter().find(|(_, names)| has(names, &name)).map(|(tools, _)| tools.to_vec()).unwrap_or_default()
    }

    pub fn is_bookkeeping(&self) -> bool {
        has(BOOKKEEPING, &folded(&self.name))
    }

    /// The tool that an unknown name is probably a slip for.
    pub fn slip_for(&self) -> Option<Tool> {
        let name = folded(self.name.split(':').next().unwrap_or_default());
        Tool::ALL.into_iter().find(|tool| strsim::osa_distance(&name, &folded(tool.name())) <= 1)
    }
}

fn has(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// The same for `allowed-tools`, `allowed_tools`, `allowed tools` and `allowedTools`.
pub fn folded(name: &str) -> String {
    name.to_lowercase().replace(['-', '_', ' '], "")
}

/// The items of a line or a list, or what is wrong with it.
pub fn mentions(value: &Value) -> Result<Vec<Mention>, String> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::String(line) if ["all", "all tools", "inherit"].contains(&line.trim().to_lowercase().as_str()) => {
            Ok(vec![Mention::new("*", "*")])
        }
        Value::String(line) => {
            let line = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')).unwrap_or(line);
            words(line).filter(|word| !["", "-"].contains(word)).map(mention).collect()
        }
        Value::Array(items) => {
            let lists: Vec<_> = items.iter().map(mentions).collect::<Result<_, _>>()?;
            Ok(lists.into_iter().flatten().collect())
        }
        other => Err(format!("{} is not a tool's name", gist(&other.to_string(), 80))),
    }
}

/// Commas and spaces part the items, except in a pattern.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let parts_items = move |c: char| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    line.split(parts_items).map(|word| word.trim_matches(['"', '\'']))
}

fn mention(word: &str) -> Result<Mention, String> {
    let (name, pattern) = word.strip_suffix(')').and_then(|word| word.split_once('(')).unwrap_or((word, "*"));
    // "All tools except Bash" must not grant Bash.
    let is_prose = has("except excluding but no not without", &name.to_lowercase());
    let is_name = !name.is_empty() && !name.ends_with(':') && is_plain(name, "_-.*/:@");
    if is_prose || !is_name || pattern.trim().is_empty() {
        return Err(format!("{:?} is not a tool's name, or one with a pattern in brackets", gist(word, 80)));
    }
    Ok(Mention::new(name, pattern.trim()))
}
