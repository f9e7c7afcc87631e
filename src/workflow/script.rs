//! Finding, checking and saving scripts.

use super::shim::{Op, Shim, Start};
use crate::files::{entries, replace_whole};
use crate::host::Host;
use crate::input;
use crate::prelude::*;
use crate::text::{gist, is_plain};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Script {
    /// Where the user has it, which is what errors name.
    pub path: PathBuf,
    pub source: String,
}

impl Script {
    pub fn read(path: &Path) -> Result<Self> {
        let source = input::WORKFLOW_SCRIPT.read(path)?;
        let path = path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned());
        Ok(Self { path: path.to_string_lossy().into_owned().into(), source })
    }

    fn library(host: &Host) -> PathBuf {
        host.home.join(".delegate/workflows")
    }

    fn saved_path(name: &str, host: &Host) -> Result<PathBuf> {
        let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric()) && is_plain(name, "._-");
        if !is_valid || name.len() > 64 {
            return Err(err!(InvalidWorkflowName, "{:?} cannot name a workflow", gist(name, 80))
                .hint("Use letters, digits, dots, dashes and underscores."));
        }
        Ok(Self::library(host).join(format!("{}.py", name.strip_suffix(".py").unwrap_or(name))))
    }

    pub fn saved(name: &str, host: &Host) -> Result<Self> {
        Self::read(&Self::saved_path(name, host)?)
            .map_err(|error| error.hint("`delegate workflow list` shows the saved ones."))
    }

    pub fn saved_names(host: &Host) -> Vec<String> {
        let name = |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".py")?.to_owned());
        let mut names: Vec<String> = entries(&Self::library(host)).filter_map(name).collect();
        names.sort();
        names
    }

    pub fn save(&self, name: &str, host: &Host) -> Result<PathBuf> {
        let path = Self::saved_path(name, host)?;
        replace_whole(&path, self.source.as_bytes())
            .context(Code::InvalidWorkflowName, format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// What `workflow(name)` means in the script at `beside`: a file in or under that script's folder, or a saved one.
    pub(super) fn nested(name: &str, beside: &Path, host: &Host) -> Result<Self> {
        let folder = crate::host::resolve_existing(beside.parent().unwrap_or(beside));
        if !name.contains('/') && !name.ends_with(".py") {
            let sibling = folder.join(format!("{name}.py"));
            let is_saved = Self::saved_path(name, host)?.exists() || !sibling.exists();
            return if is_saved { Self::saved(name, host) } else { Self::read(&sibling) };
        }
        let path = crate::host::resolve_existing(&folder.join(host.expand_home(name)));
        if !path.starts_with(&folder) && !path.starts_with(crate::host::resolve_existing(&Self::library(host))) {
            let message = format!("{name} is neither saved nor in the folder of the script that nests it");
            return Err(Error::new(Code::InvalidWorkflowTarget, message)
                .hint("Move it there, or keep it with `delegate workflow save`."));
        }
        Self::read(&path)
    }

    /// Compiles it without running it, and gives its `meta`.
    pub async fn check(&self, host: &Host) -> Result<Value> {
        let mut shim = Shim::spawn(&Start { check_only: true, ..Start::new(self) }, Path::new("/"), None, host).await?;
        match shim.next().await?.op {
            Op::Return { value } => Ok(value),
            Op::Fail { message, .. } => {
                Err(Error::new(Code::InvalidWorkflowScript, message).hint("Correct that line."))
            }
            _ => Err(err!(InvalidWorkflowScript, "the script ran when it was only to be compiled")),
        }
    }
}
