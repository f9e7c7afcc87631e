//! What planning and the adapters may know about this machine, gathered in one value.

use rustix::fs::{Access, access};

use crate::env_vars;
use crate::prelude::*;

#[derive(Debug, Clone)]
pub struct Host {
    pub home: PathBuf,
    /// Ours, inside the user's cache directory: scratch folders, kept copies and probe results.
    pub cache: PathBuf,
    /// Holds the store of each project.
    pub stores: PathBuf,
    pub temp: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Host {
    pub fn current() -> Result<Self> {
        let dirs = directories::BaseDirs::new()
            .filter(|dirs| dirs.home_dir().is_absolute() && dirs.home_dir().to_str().is_some())
            .filter(|dirs| dirs.cache_dir().to_str().is_some())
            .ok_or_else(|| {
                err!(InvalidConfig, "cannot tell where your home folder is")
                    .hint("Set HOME to an absolute path in UTF-8.")
            })?;
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let mut host = Self {
            home: dirs.home_dir().to_owned(),
            cache: resolve_existing(dirs.cache_dir()).join("delegate"),
            stores: PathBuf::new(),
            temp: resolve_existing(&std::env::temp_dir()),
            variables,
        };
        host.stores = host.dir(env_vars::DELEGATE_STORE, ".delegate/store");
        if host.stores.is_relative() {
            return Err(err!(InvalidConfig, "DELEGATE_STORE must be an absolute path").hint("Correct or unset it."));
        }
        Ok(host)
    }

    /// The machine as the child will see it, with a profile's variables set.
    pub fn with_variables(mut self, variables: &BTreeMap<String, String>) -> Self {
        self.variables.extend(variables.clone());
        self
    }

    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// A variable's value. An empty one counts as unset.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The folder that a variable names, or else `default` under the home folder.
    pub fn dir(&self, variable: &str, default: &str) -> PathBuf {
        self.var(variable).map_or_else(|| self.home.join(default), |path| self.expand_home(path))
    }

    pub fn expand_home(&self, path: &str) -> PathBuf {
        match path.strip_prefix('~') {
            Some("") => self.home.clone(),
            Some(rest) if rest.starts_with('/') => self.home.join(rest.trim_start_matches('/')),
            _ => PathBuf::from(path),
        }
    }

    /// The absolute path of a program. Relative entries of PATH are skipped, or a repository could supply it.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let runnable = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
        if name.contains('/') {
            return std::path::absolute(self.expand_home(name)).ok().filter(runnable);
        }
        let folders = std::env::split_paths(self.var(env_vars::PATH)?).filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(name)).find(runnable)
    }

    /// A harness's own settings file, for the adapter that must build on what the user has there.
    pub fn read_settings(&self, path: &Path) -> Option<String> {
        crate::input::CONFIG.read(path).ok()
    }

    /// Where a Mac keeps the logins that programs give to the system.
    pub fn keychains(&self) -> Option<PathBuf> {
        cfg!(target_os = "macos").then(|| self.home.join("Library/Keychains"))
    }

    pub fn is_wsl(&self) -> bool {
        env_vars::WSL_MARKERS.iter().any(|name| self.var(name).is_some())
            || std::fs::read_to_string("/proc/sys/kernel/osrelease")
                .is_ok_and(|release| release.to_lowercase().contains("microsoft"))
    }
}

/// Resolves symlinks in as much of a path as exists, so that it is spelt as a child's `getcwd` will spell it.
pub fn resolve_existing(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(resolved), ..) => resolved,
        (Err(_), Some(parent), Some(name)) => resolve_existing(parent).join(name),
        _ => path.to_owned(),
    }
}

/// `path` with each `.` and `..` worked out, without a look at the disk. A `..` that leaves it stays.
pub fn normalise(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components().filter(|part| *part != std::path::Component::CurDir) {
        if part != std::path::Component::ParentDir || plain.ends_with("..") || !plain.pop() {
            plain.push(part);
        }
    }
    plain
}
