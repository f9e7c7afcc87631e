//! Branches and the commit graph.

use super::{Repo, Result, fields};
use crate::model::{Commit, Divergence};

/// How the refs begin that keep the stashes of a run's private git directory. A number follows. They are no branches, since
/// a stash may have the user's uncommitted changes too, and `git push --all` would send those.
pub(super) fn kept_stashes(branch: &str) -> String {
    format!("refs/{branch}.stash-")
}

impl Repo {
    /// The commit that `name` stands for, if there is one.
    pub fn commit_named(&self, name: &str) -> Result<Option<String>> {
        self.answer(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
    }

    pub fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        self.commit_named(&format!("refs/heads/{branch}"))
    }

    pub fn branches_starting(&self, prefix: &str) -> Result<Vec<String>> {
        let names =
            self.git(&["for-each-ref", "--format=%(refname:lstrip=2)", &format!("refs/heads/{prefix}*")]).line()?;
        Ok(names.lines().map(str::to_owned).collect())
    }

    /// The full name of the branch that is checked out.
    pub fn head_ref(&self) -> Result<Option<String>> {
        self.answer(&["symbolic-ref", "--quiet", "HEAD"])
    }

    /// For a command whose exit code 1 means that there is no such thing.
    pub(super) fn answer(&self, args: &[&str]) -> Result<Option<String>> {
        let (output, code) = self.git(args).run_accepting(0..=1)?;
        Ok((code == 0).then(|| String::from_utf8_lossy(output.trim_ascii_end()).into_owned()))
    }

    /// The commits that `tips` reach and `base` does not, newest first.
    pub fn commits_since(&self, base: Option<&str>, tips: &[&str]) -> Result<Vec<Commit>> {
        let exclusion = base.map(|base| format!("^{base}"));
        if tips.iter().all(|tip| Some(*tip) == base) {
            return Ok(Vec::new());
        }
        let log = ["log", "-z", "--no-show-signature", "--format=%H %s", "--end-of-options"];
        let output = self.git(&log).args(tips).args(exclusion).args(["--"]).run()?;
        let commit = |record: &[u8]| {
            let record = String::from_utf8_lossy(record);
            record
                .split_once(' ')
                .map(|(oid, subject)| Commit { oid: oid.to_owned(), subject: crate::text::gist(subject, 200) })
        };
        Ok(fields(&output).filter_map(commit).collect())
    }

    pub fn divergence(&self, tip: &str, other: &str) -> Result<Divergence> {
        if tip == other {
            return Ok(Divergence::default());
        }
        let counts = self
            .git(&["rev-list", "--left-right", "--count", "--end-of-options", &format!("{tip}...{other}"), "--"])
            .line()?;
        let parsed = counts
            .split_once('\t')
            .and_then(|(ahead, behind)| Some(Divergence { ahead: ahead.parse().ok()?, behind: behind.parse().ok()? }));
        parsed.ok_or(super::GitError::Failed { verb: "rev-list".to_owned(), message: format!("it printed {counts:?}") })
    }

    /// Whether no branch but `except`, and no tag or remote branch, reaches `commit`.
    pub fn is_stranded(&self, commit: &str, except: Option<&str>) -> Result<bool> {
        let list = self.git(&["for-each-ref", "--count=2", "--format=%(refname)", &format!("--contains={commit}")]);
        let holders = list.args(["refs/heads", "refs/tags", "refs/remotes"]).line()?;
        Ok(holders.lines().all(|name| except.is_some() && name.strip_prefix("refs/heads/") == except))
    }

    /// What HEAD and every ref point at.
    pub fn tips(&self) -> Result<Vec<String>> {
        Ok(self.git(&["rev-list", "--no-walk", "--all"]).line()?.lines().map(str::to_owned).collect())
    }

    /// Whether it has commits that neither a remote branch, a tag nor any of `known` reaches.
    pub fn has_unpushed(&self, known: &[String]) -> Result<bool> {
        let known: String = known.iter().map(|commit| format!("^{commit}\n")).collect();
        let list =
            self.git(&["rev-list", "-1", "--ignore-missing", "--stdin", "--all", "--not", "--remotes", "--tags"]);
        Ok(!list.input(known.into_bytes()).run()?.is_empty())
    }

    /// Saves its whole history as one file, which `git clone` and `git fetch` take.
    pub fn bundle(&self, file: &std::path::Path) -> Result<()> {
        self.git(&["bundle", "create", "-", "--all"]).run_into(std::fs::File::create(file)?)
    }

    /// Whether HEAD is seen to be on `branch` without asking git, which a reftable does not allow.
    pub fn is_plainly_on(&self, branch: &str) -> bool {
        std::fs::read_to_string(self.git_dir.join("HEAD"))
            .is_ok_and(|head| head == format!("ref: refs/heads/{branch}\n"))
    }

    /// Fails if the branch exists. Unlike `git branch`, this and deleting need no lock on the config file.
    pub fn create_branch(&self, branch: &str, commit: &str) -> Result<()> {
        self.git(&["update-ref", "--create-reflog", &format!("refs/heads/{branch}"), commit, ""]).run().map(drop)
    }

    /// Fails if the branch has moved from `tip`.
    pub fn delete_branch(&self, branch: &str, tip: &str) -> Result<()> {
        self.delete_ref(&format!("refs/heads/{branch}"), tip)
    }

    pub fn delete_ref(&self, name: &str, tip: &str) -> Result<()> {
        self.git(&["update-ref", "-d", name, tip]).run().map(drop)
    }

    /// The stashes that were made on a run's branch.
    pub fn stashes_of(&self, branch: &str) -> Result<Vec<String>> {
        let list = self.git(&["stash", "list", "--no-show-signature", "--format=%H %gs"]).line()?;
        let own = list
            .lines()
            .filter(|line| line.contains(&format!(" {branch}: ")))
            .filter_map(|line| line.split(' ').next());
        Ok(own.map(str::to_owned).chain(self.kept_stashes_of(branch)?).collect())
    }

    /// The full names of the refs that keep the stashes of a run's private git directory, oldest first.
    pub fn kept_stashes_of(&self, branch: &str) -> Result<Vec<String>> {
        let names = self
            .git(&[
                "for-each-ref",
                "--sort=version:refname",
                "--format=%(refname)",
                &format!("{}*", kept_stashes(branch)),
            ])
            .line()?;
        Ok(names.lines().map(str::to_owned).collect())
    }
}
