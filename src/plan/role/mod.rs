//! Roles: an agent file or a `SKILL.md`, whose body leads the prompt and whose front matter limits the run's tools.

mod catalogue;
mod front_matter;
mod limits;
mod names;

use self::front_matter::Document;
use crate::harness::ToolLimits;
use crate::host::Host;
use crate::input;
use crate::model::RoleUsed;
use crate::prelude::*;
use crate::text::sha256_hex;

const SKILL_FILE: &str = "SKILL.md";

pub struct Role {
    pub used: RoleUsed,
    pub description: Option<String>,
    pub body: String,
    /// `None` if the role does not limit them.
    pub tools: Option<ToolLimits>,
    /// What the file asks for and a run goes without.
    pub warnings: Vec<String>,
}

impl Role {
    /// The user's roles, by the names that `--role` takes.
    pub fn catalogue(host: &Host) -> BTreeMap<String, Result<PathBuf>> {
        catalogue::all(host)
    }

    pub fn is_path(name_or_path: &str) -> bool {
        name_or_path.contains(['/', '\\']) || name_or_path.ends_with(".md") || name_or_path.starts_with('.')
    }

    /// A bare name is never looked up in the repository, which could then choose what the agent is told.
    pub fn load(name_or_path: &str, host: &Host) -> Result<Self> {
        let place = if Self::is_path(name_or_path) {
            host.expand_home(name_or_path)
        } else {
            catalogue::find(name_or_path, host)?
        };
        Self::read(&if place.is_dir() { place.join(SKILL_FILE) } else { place })
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&input::ROLE.read(path)?, &std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let in_file = |mut error: Error| {
            error.message = format!("{}: {}", path.display(), error.message);
            error
        };
        let document = Document::parse(text).map_err(in_file)?;
        let (tools, unmet) = limits::of(&document).map_err(in_file)?;
        let name = document.text("name").unwrap_or_else(|| name_on_disk(path));
        let description = document.text("description");
        let is_only_front_matter = !document.entries.is_empty() && document.body.trim().is_empty();
        let body = super::prompt::clean(&document.body)
            .or_else(|_| super::prompt::clean(description.as_deref().unwrap_or_default()))
            .or_else(|error| if is_only_front_matter { Ok(String::new()) } else { Err(error) })
            .map_err(|_| in_file(front_matter::invalid("it has no text")))?;
        // A harness takes a leading slash for one of its own commands.
        let body = if body.trim_start().starts_with('/') { format!("Your role:\n{body}") } else { body };
        let warnings = unmet.iter().map(|unmet| format!("the role {name} {unmet}")).collect();
        let path = path.to_string_lossy().into_owned().into();
        Ok(Self {
            used: RoleUsed { name, path, digest: sha256_hex(text.as_bytes()) },
            description,
            body,
            tools,
            warnings,
        })
    }
}

fn name_on_disk(path: &Path) -> String {
    let name = if path.ends_with(SKILL_FILE) { path.parent().and_then(Path::file_name) } else { path.file_stem() };
    name.unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests;
