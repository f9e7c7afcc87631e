//! Making a folder a submodule, without the network.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use super::{Repo, Result, fields};
use crate::files::entries;
use crate::model::RepoPath;
use crate::prelude::*;

/// In the git directory of a submodule's linked worktree. Without the dot, git2 does not take it for relative.
pub(super) const OWN_COMMON_DIR: &str = "./own-common";

impl Repo {
    /// Gives a submodule's linked worktree a config of its own, while it shares all else with its clone. In a shared
    /// one, `git submodule update` would set `core.worktree`, and so take the clone away from the user's checkout.
    pub fn keep_config_apart(&self) -> io::Result<()> {
        let own: PathBuf = self.git_dir.join(OWN_COMMON_DIR).components().collect();
        fs::create_dir(&own)?;
        fs::copy(self.common_dir.join("config"), own.join("config"))?;
        let mut shared: BTreeSet<_> = entries(&self.common_dir).map(|entry| entry.file_name()).collect();
        // Git may make these later, and follows a link to do so.
        shared.extend(["packed-refs", "shallow"].map(Into::into));
        for name in shared.iter().filter(|name| *name != "config" && !name.as_bytes().ends_with(b".lock")) {
            symlink(climb(&own, &self.common_dir).join(name), own.join(name))?;
        }
        fs::write(self.git_dir.join("commondir"), format!("{OWN_COMMON_DIR}\n"))
    }

    /// Gets `commit`, with its history, from another repository on this machine.
    pub fn fetch_from(&self, other: &Self, commit: &str) -> Result<()> {
        let fetch = [
            "-c", "protocol.file.allow=always", "-c", "protocol.version=2", "fetch", "--quiet", "--no-tags",
            "--update-shallow",
        ];
        self.git(&fetch).args(["--no-recurse-submodules", "--"]).args([&other.root]).args([commit]).run().map(drop)
    }

    /// Makes the folder `path` a submodule, with the history of `original` and no file checked out. Its clone is kept
    /// where git keeps them, and one that is there from before is used again.
    pub fn adopt_submodule(&self, path: &RepoPath, name: &str, original: Option<&Self>) -> Result<Self> {
        let (git_dir, root) = (self.git_dir.join("modules").join(name), self.root.join(path));
        let url = original.map_or(Ok(None), |original| original.setting("remote.origin.url"))?;
        let config = |key: &str, value: &OsStr, git_dir: &Path| {
            self.git(&["config", "--file"])
                .args([git_dir.join("config").as_os_str(), "--".as_ref(), key.as_ref(), value])
                .run()
        };
        if let Some(original) = original.filter(|_| !git_dir.exists()) {
            // Under another name until it is whole.
            let draft = git_dir.with_added_extension("draft");
            crate::files::remove(&draft)?;
            let clone = self.git(&["-c", "protocol.file.allow=always", "clone", "--quiet", "--no-checkout", "--"]);
            clone.args([&original.root, &draft]).run()?;
            url.iter().try_for_each(|url| config("remote.origin.url", url.as_ref(), &draft.join(".git")).map(drop))?;
            fs::rename(draft.join(".git"), &git_dir)?;
            fs::remove_dir(draft)?;
        }
        config("core.worktree", climb(&git_dir, &root).as_os_str(), &git_dir)?;
        url.iter()
            .try_for_each(|url| config(&format!("submodule.{name}.url"), url.as_ref(), &self.common_dir).map(drop))?;
        crate::files::remove(&git_dir.join("index"))?;
        fs::create_dir_all(&root)?;
        fs::write(root.join(".git"), [b"gitdir: ", climb(&root, &git_dir).as_os_str().as_bytes(), b"\n"].concat())?;
        Ok(self.related(&root).ok_or_else(|| io::Error::other(format!("{path} did not become a submodule")))?)
    }

    /// Makes the git directory of `submodule`, which is a linked worktree, also be where git keeps clones. `git mv` of
    /// this repository points each submodule in it there, wherever it pointed before.
    pub fn link_submodule(&self, path: &RepoPath, submodule: &Self) -> Result<()> {
        let Some(name) = self.submodule_name(path)? else { return Ok(()) };
        let link = self.git_dir.join("modules").join(name);
        let folder = link.parent().unwrap_or(&link);
        fs::create_dir_all(folder)?;
        Ok(symlink(climb(folder, &submodule.git_dir), &link)?)
    }

    /// The name that `.gitmodules` gives the submodule at `path`, if it can name a folder.
    pub fn submodule_name(&self, path: &RepoPath) -> Result<Option<String>> {
        let list = self.git(&["config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$"]);
        let (output, _) = list.run_accepting(0..=1)?;
        let name = |entry: &[u8]| {
            let key = entry.strip_suffix(&*[b".path\n", path.0.as_slice()].concat())?;
            String::from_utf8(key.strip_prefix(b"submodule.")?.to_vec()).ok()
        };
        let is_plain = |name: &String| name.split('/').all(|part| !["", ".", ".."].contains(&part));
        Ok(fields(&output).find_map(name).filter(is_plain))
    }
}

/// The relative path from one folder to another.
fn climb(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(one, other)| one == other).count();
    from.iter().skip(shared).map(|_| OsStr::new("..")).chain(to.iter().skip(shared)).collect()
}
