//! Roles: an Agent Skills `SKILL.md` whose body leads the prompt, and whose `allowed-tools` holds the run.

use crate::files::entries;
use crate::harness::Tool;
use crate::host::Host;
use crate::input;
use crate::model::RoleUsed;
use crate::prelude::*;
use crate::text::{gist, nearest, sha256_hex};

const FILE: &str = "SKILL.md";

pub struct Role {
    pub used: RoleUsed,
    pub description: Option<String>,
    pub body: String,
    /// `None` if the role does not limit them.
    pub allowed_tools: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", expecting = "keys and values")]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
    #[serde(alias = "allowed_tools", alias = "allowedTools")]
    allowed_tools: Option<ToolNames>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "allowed-tools must be tool names, in a line or a list")]
enum ToolNames {
    Line(String),
    List(Vec<String>),
}

impl Role {
    fn home(host: &Host) -> PathBuf {
        host.home.join(".delegate/roles")
    }

    /// The names of the user's roles.
    pub fn names(host: &Host) -> Vec<String> {
        let roles = entries(&Self::home(host)).filter(|entry| entry.path().join(FILE).is_file());
        let mut names: Vec<String> = roles.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    /// A bare name is never looked up in the repository, which could then choose what the agent is told.
    pub fn load(name_or_path: &str, host: &Host) -> Result<Self> {
        let is_path =
            name_or_path.contains(['/', '\\']) || name_or_path.ends_with(".md") || name_or_path.starts_with('.');
        let place = if is_path { host.expand_home(name_or_path) } else { Self::home(host).join(name_or_path) };
        let path = if place.is_dir() || !is_path { place.join(FILE) } else { place };
        if !is_path && !path.exists() {
            let names = Self::names(host);
            let meant =
                nearest(name_or_path, names.iter().map(String::as_str)).map(|meant| format!("Did you mean {meant}?"));
            let hint = meant.unwrap_or_else(|| format!("Write {}, or give a path with a slash in it.", path.display()));
            return Err(err!(UnknownRole, "no role is named {:?}", gist(name_or_path, 80)).hint(hint));
        }
        Self::parse(&input::ROLE.read(&path)?, &std::path::absolute(&path).unwrap_or(path))
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let invalid = |problem: &dyn std::fmt::Display| {
            err!(InvalidRole, "{}: {problem}", path.display())
                .hint("A role is YAML between two lines of ---, and then its text.")
        };
        let lines: Vec<&str> = text.trim_start().lines().collect();
        let is_rule = |line: &&str| line.trim_end() == "---";
        let (yaml, body) = match lines.split_first().filter(|(first, _)| is_rule(first)) {
            None => (String::new(), lines.join("\n")),
            Some((_, rest)) => {
                let end =
                    rest.iter().position(is_rule).ok_or_else(|| invalid(&"its front matter has no closing ---"))?;
                (rest[..end].join("\n"), rest[end + 1..].join("\n"))
            }
        };
        let front: Option<FrontMatter> =
            serde_saphyr::from_str(&yaml).map_err(|cause| invalid(&cause.without_snippet()))?;
        let FrontMatter { name, description, allowed_tools } = front.unwrap_or_default();
        let allowed_tools = allowed_tools.map(|names| match names {
            ToolNames::Line(line) => {
                line.split([',', ' ', '\n', '\t']).filter(|name| !name.is_empty()).map(str::to_owned).collect()
            }
            ToolNames::List(names) => names,
        });
        let on_disk = if path.ends_with(FILE) { path.parent().and_then(Path::file_name) } else { path.file_stem() };
        let used = RoleUsed {
            name: name.unwrap_or_else(|| on_disk.unwrap_or_default().to_string_lossy().into_owned()),
            path: path.to_string_lossy().into_owned().into(),
            digest: sha256_hex(text.as_bytes()),
        };
        let body = super::prompt::clean(&body).map_err(|_| invalid(&"it has no text after its front matter"))?;
        // A harness takes a leading slash for one of its own commands.
        let body = if body.trim_start().starts_with('/') { format!("Your role:\n{body}") } else { body };
        Ok(Self { used, description, body, allowed_tools })
    }

    /// A name that we cannot map to every harness's tools, or a pattern such as `Bash(git:*)`, cannot be enforced.
    pub(super) fn tools(&self) -> Result<Option<Vec<Tool>>> {
        let role = &self.used.name;
        let known = |name: &String| {
            Tool::ALL.into_iter().find(|tool| tool.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
                err!(UnsupportedRole, "the role {role} allows {name:?}, which a harness's tool list cannot express")
                    .hint(format!("List only whole tools from {:?}.", Tool::ALL))
            })
        };
        self.allowed_tools.as_ref().map(|names| names.iter().map(known).collect()).transpose()
    }
}
