//! Turns a copy of the working tree into a checkout of one commit. It keeps its links to the user's dependencies.

use std::io::Write;

use super::{CopyRules, Inventory};
use crate::files::{entries, remove};
use crate::git::{self, Repo};
use crate::model::{RepoPath, path_of};
use crate::prelude::*;
use crate::sandbox::{Enclosure, Rules};
use crate::workspace::survey::Surveyed;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Revision {
    pub commit: String,
    /// The object store that has whatever of it the source lacks.
    pub objects: PathBuf,
    /// The files that differ between these commits are there even if a sparse checkout would leave them out.
    pub compared: [String; 2],
}

impl Revision {
    /// Gives warnings. Call it last: the commit may be a stranger's, with a symlink at any path.
    ///
    /// A filter of the user's may run a script of the commit's, so git is held by `sandbox`, or else runs no filter.
    pub(super) fn check_out(
        &self,
        copy_root: &Path,
        repos: &[Surveyed],
        inventory: &Inventory,
        rules: &CopyRules,
        mut sandbox: Option<Rules>,
    ) -> git::Result<Vec<String>> {
        // The source may be another run's copy, which is among the files that a sandbox hides.
        let borrowed =
            repos.iter().flat_map(|surveyed| surveyed.repo.object_stores()).filter(|it| Enclosure::may_read(it));
        if let Some(sandbox) = &mut sandbox {
            sandbox.readable.extend(borrowed.filter_map(|folder| folder.canonicalize().ok()));
        }
        // By the prefix of each repository. An outer one comes first, and says where its submodules are to be.
        let (mut wanted, mut warnings) = (BTreeMap::from([(Vec::new(), self.commit.clone())]), Vec::new());
        for surveyed @ Surveyed { prefix, .. } in repos {
            let Some(commit) = wanted.remove(prefix) else { continue };
            let Some(copy) = Repo::at(copy_root.join(path_of(prefix)).components().as_path()) else { continue };
            let copy = copy.confined(sandbox.clone()).writing_to(copy_root);
            if sandbox.is_none() {
                let attributes = copy.common_dir.join("info/attributes");
                File::options().create(true).append(true).open(attributes)?.write_all(b"\n* -filter\n")?;
            }
            if prefix.is_empty() {
                copy.take_objects(&self.objects)?;
            } else if copy.commit_named(&commit)?.is_none() {
                let name = RepoPath(prefix.clone());
                warnings.push(format!(
                    "the submodule {name} lacks {commit:.12}, so it is as you have it; fetch that there"
                ));
                continue;
            }
            remove_untracked(&copy.root, surveyed, inventory)?;
            copy.force_to(&commit, rules.confined)?;
            if prefix.is_empty() && surveyed.tracked.iter().any(|file| file.may_be_absent()) {
                copy.check_out_despite_sparseness(&self.compared)?;
            }
            if repos.len() > 1 {
                let submodules = copy.staged_files()?.into_iter().filter(|(_, blob)| blob.is_gitlink());
                wanted.extend(submodules.map(|(path, blob)| ([prefix, &path.0, &b"/"[..]].concat(), blob.oid)));
            }
        }
        if let Some(copy) = Repo::at(copy_root) {
            withhold(&copy.confined(sandbox), &rules.withheld)?;
        }
        Ok(warnings)
    }
}

fn remove_untracked(root: &Path, surveyed: &Surveyed, inventory: &Inventory) -> io::Result<()> {
    for path in surveyed.status.untracked.iter().filter(|path| inventory.file(&surveyed.full_path(path)).is_some()) {
        remove(&root.join(path_of(path)))?;
        // And the folders that this leaves empty.
        let _ = path_of(path).ancestors().skip(1).try_for_each(|folder| fs::remove_dir(root.join(folder)));
    }
    Ok(())
}

fn withhold(copy: &Repo, names: &[String]) -> git::Result<()> {
    let is_withheld = |name: &[u8]| super::is_among(name, names);
    let found = Vec::from_iter(entries(&copy.root).filter(|entry| is_withheld(entry.file_name().as_encoded_bytes())));
    if found.is_empty() {
        return Ok(());
    }
    found.iter().try_for_each(|entry| remove(&entry.path()))?;
    let tracked = copy.tracked_files()?;
    let paths = tracked.iter().map(|file| file.path);
    copy.hide_from_status(paths.filter(|path| path.split(|&byte| byte == b'/').next().is_some_and(is_withheld)))
}
