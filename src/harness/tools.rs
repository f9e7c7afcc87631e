//! Tools under the names that roles use for them, and the limits that a run is held to.

use super::{Harness, Job};
use crate::prelude::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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

/// What a pattern such as `Bash(ls *)` does to its tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// The tool may be used only as such patterns say.
    Allowed,
    Denied,
}

/// The tools that a role leaves a run. It has no others, and so no sub-agents and no MCP tools.
#[derive(Debug, Clone)]
pub struct ToolLimits(BTreeMap<Tool, Uses>);

#[derive(Debug, Clone, Default)]
struct Uses {
    /// `None` for all.
    allowed: Option<BTreeSet<String>>,
    denied: BTreeSet<String>,
}

impl ToolLimits {
    pub fn all() -> Self {
        Self(Tool::ALL.map(|tool| (tool, Uses::default())).into())
    }

    /// Leaves `tool` those of `patterns` that it still has. With none, it goes.
    pub fn keep_only(&mut self, tool: Tool, mut patterns: BTreeSet<String>) {
        let Some(mut uses) = self.0.remove(&tool) else { return };
        patterns.retain(|pattern| uses.allowed.as_ref().is_none_or(|earlier| earlier.contains(pattern)));
        if !patterns.is_empty() {
            uses.allowed = Some(patterns);
            self.0.insert(tool, uses);
        }
    }

    /// With no pattern, the whole tool.
    pub fn deny(&mut self, tool: Tool, pattern: Option<&str>) {
        match (pattern, self.0.get_mut(&tool)) {
            (Some(pattern), Some(uses)) => _ = uses.denied.insert(pattern.to_owned()),
            _ => _ = self.0.remove(&tool),
        }
    }

    /// As a role would list them.
    pub fn allowed(&self) -> Vec<String> {
        let listed = |(&tool, uses): (&Tool, &Uses)| match &uses.allowed {
            Some(patterns) => patterns.iter().map(|pattern| spelt(tool, pattern)).collect(),
            None => vec![tool.name().to_owned()],
        };
        self.0.iter().flat_map(listed).collect()
    }

    /// The patterns that are taken out of [`Self::allowed`].
    pub fn denied(&self) -> Vec<String> {
        self.0.iter().flat_map(|(&tool, uses)| uses.denied.iter().map(move |pattern| spelt(tool, pattern))).collect()
    }

    /// These limits for one harness, or a pattern that it cannot be held to. A read-only run can do without any tool
    /// but those that read, so there such a pattern costs only its tool.
    pub fn on(&self, harness: &dyn Harness, read_only: bool) -> Result<Self, String> {
        let mut held = self.clone();
        for (&tool, uses) in &self.0 {
            let allowed = uses.allowed.iter().flatten().map(|pattern| (Pattern::Allowed, pattern));
            let mut patterns = allowed.chain(uses.denied.iter().map(|pattern| (Pattern::Denied, pattern)));
            match patterns.find(|(kind, _)| !harness.enforces(tool, *kind)) {
                Some(_) if read_only && !Tool::READING.contains(&tool) => held.deny(tool, None),
                Some((_, pattern)) => return Err(spelt(tool, pattern)),
                None => {}
            }
        }
        Ok(held)
    }

    pub fn has(&self, tool: Tool) -> bool {
        self.0.contains_key(&tool)
    }

    pub(super) fn has_patterns(&self, tool: Tool) -> bool {
        self.allowed_patterns(tool).is_some() || !self.denied_patterns(tool).is_empty()
    }

    pub(super) fn has_allowed_patterns(&self) -> bool {
        self.0.values().any(|uses| uses.allowed.is_some())
    }

    pub(super) fn allowed_patterns(&self, tool: Tool) -> Option<&BTreeSet<String>> {
        self.0.get(&tool)?.allowed.as_ref()
    }

    pub(super) fn denied_patterns(&self, tool: Tool) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        self.0.get(&tool).map_or(&NONE, |uses| &uses.denied)
    }
}

fn spelt(tool: Tool, pattern: &str) -> String {
    format!("{}({pattern})", tool.name())
}

impl Job<'_> {
    /// The tools that the run is held to, or `None` for all. `read_only` are those that this harness has then,
    /// with no ring for its commands.
    pub(super) fn held_to(&self, read_only: &[Tool]) -> Option<Vec<Tool>> {
        let mode_allows = |tool: &Tool| {
            !self.read_only || read_only.contains(tool) || (*tool == Tool::Bash && self.handover.is_some())
        };
        let allowed =
            Tool::ALL.into_iter().filter(mode_allows).filter(|tool| self.tools.is_none_or(|role| role.has(*tool)));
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
