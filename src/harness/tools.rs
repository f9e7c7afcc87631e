//! Tools under the names that roles use for them, and the list that a run is held to.

use super::Job;
use crate::prelude::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tool {
    Read,
    Grep,
    Glob,
    Bash,
    Edit,
    Write,
    WebFetch,
    WebSearch,
}

impl Tool {
    pub const ALL: [Self; 8] =
        [Self::Read, Self::Grep, Self::Glob, Self::Bash, Self::Edit, Self::Write, Self::WebFetch, Self::WebSearch];
    pub(super) const READING: [Self; 3] = [Self::Read, Self::Grep, Self::Glob];

    /// As roles spell it, which is as claude does.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "Read",
            Self::Grep => "Grep",
            Self::Glob => "Glob",
            Self::Bash => "Bash",
            Self::Edit => "Edit",
            Self::Write => "Write",
            Self::WebFetch => "WebFetch",
            Self::WebSearch => "WebSearch",
        }
    }
}

impl Job<'_> {
    /// The tools that the run is held to, or `None` for all. `read_only` are those that this harness has then.
    pub(super) fn held_to(&self, read_only: &[Tool]) -> Option<Vec<Tool>> {
        let mode_allows = if self.read_only { read_only } else { &Tool::ALL };
        let allowed = mode_allows.iter().copied().filter(|tool| self.tools.is_none_or(|role| role.contains(tool)));
        (self.read_only || self.tools.is_some()).then(|| allowed.collect())
    }

    /// [`Job::held_to`] in a harness's own names, with commas. It has no counterpart to a tool that `name` leaves empty.
    pub(super) fn tool_list(&self, read_only: &[Tool], name: fn(Tool) -> &'static str) -> Option<String> {
        let names: Vec<&str> = self.held_to(read_only)?.into_iter().map(name).filter(|name| !name.is_empty()).collect();
        Some(names.join(","))
    }

    /// [`Job::tool_list`], for a harness that would take an empty list for no list.
    pub(super) fn nonempty_tool_list(&self, name: fn(Tool) -> &'static str) -> Result<Option<String>> {
        let (list, problem) = (
            self.tool_list(&Tool::READING, name),
            "the role leaves this run no tool, which this harness cannot be held to",
        );
        if list.as_deref() == Some("") {
            return Err(Error::new(Code::UnsupportedRole, problem).hint("Allow at least Read."));
        }
        Ok(list)
    }
}
