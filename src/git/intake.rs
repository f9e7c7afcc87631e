//! Brings the commits of a [private git directory](super::private) into the real repository.

use std::os::unix::ffi::OsStrExt;

use super::command::Git;
use super::commits::{FETCHED, fetched_in};
use super::refs::kept_stashes;
use super::replica::{copy, quoted};
use super::{Repo, Result};
use crate::files::{entries, remove};
use crate::prelude::*;
use crate::sandbox::Rules;

/// In the worktree's real git directory: the config by which a later turn pushes to where an earlier one did.
pub(super) const UPSTREAM: &str = "delegate-upstream";

pub(super) struct Intake<'a> {
    pub real: &'a Repo,
    pub private: &'a Path,
    pub rules: Option<Rules>,
}

impl Intake<'_> {
    fn git(&self, args: &[&str]) -> Git {
        let rules = self.rules.as_ref().map(|rules| self.real.widened(rules, ""));
        Git::new(self.private, args).env("GIT_DIR", self.private).confined(rules)
    }

    fn answer(&self, args: &[&str]) -> Result<Option<String>> {
        let (output, code) = self.git(args).run_accepting(0..=1)?;
        Ok((code == 0).then(|| String::from_utf8_lossy(output.trim_ascii_end()).into_owned()))
    }

    /// Of the user's refs, only the run's own branch ever moves.
    pub fn commits(&self, branch: &str) -> Result<Vec<String>> {
        let (real, own) = (self.real, format!("refs/heads/{branch}"));
        let format = "--format=%(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end) %(refname)";
        let mut listing = self.git(&["for-each-ref", format, "refs/heads", "refs/stash", "refs/tags"]).line()?;
        if listing.lines().any(|line| line.ends_with(" refs/stash")) {
            listing += &format!(
                "\n{}",
                self.git(&["log", "-g", "--skip=1", "--format=%H refs/stash", "refs/stash", "--"]).line()?
            );
        }
        let tips = Vec::from_iter(listing.lines().filter_map(|line| line.split_once(' ')));
        let asked = tips.iter().flat_map(|(tip, _)| [tip.as_bytes(), b"\n"]).flatten().copied().collect();
        let known = real.git(&["cat-file", "--batch-check=known"]).env("GIT_NO_LAZY_FETCH", "1").input(asked).line()?;
        let new_tips = tips.iter().zip(known.lines()).filter(|(_, found)| *found != "known").map(|(tip, _)| *tip);
        let head = self.answer(&["rev-parse", "--verify", "--quiet", "HEAD^{commit}"])?;
        let head_ref = self.answer(&["symbolic-ref", "--quiet", "HEAD"])?;
        self.objects()?;

        // A shallow fetch leaves commits with no parents, and one ref to those would break the user's `git gc`.
        let check_whole = |tip: &str| {
            real.git(&["rev-list", "--quiet", "--objects", "--missing=allow-promisor", tip, "--not", "--all"]).run()
        };
        let tip_of_own = tips.iter().find(|(_, name)| *name == own).map(|(tip, _)| (*tip).to_owned());
        head.iter().chain(&tip_of_own).try_for_each(|tip| check_whole(tip).map(drop))?;
        // A fetch brings tags by the hundred, which are nobody's work here.
        let is_work = |tip: &str| {
            self.git(&["rev-list", "-1", tip, "--not", "--remotes", "--"]).run().is_ok_and(|it| !it.is_empty())
        };
        let new_tips = new_tips
            .filter(|(tip, name)| (!name.starts_with("refs/tags/") || is_work(tip)) && check_whole(tip).is_ok());

        let reaches = |tip: &str, commit: &str| {
            Ok::<_, super::GitError>(real.answer(&["merge-base", "--is-ancestor", commit, tip])?.is_some())
        };
        let mut own_tip = tip_of_own.or(real.branch_tip(branch)?);
        let mut is_on_own = head_ref.as_ref() == Some(&own);
        // A branch that the agent began on top of the run's is the run's.
        if let (Some(head), Some(tip), Some(name), false) = (&head, &own_tip, &head_ref, is_on_own)
            && real.commit_named(name)?.is_none()
            && reaches(head, tip)?
        {
            (own_tip, is_on_own) = (Some(head.clone()), true);
        }
        if let Some(tip) = &own_tip {
            real.git(&["update-ref", "-m", "commit: by the agent", &own, tip]).run()?;
        }
        match &head {
            _ if is_on_own && real.is_plainly_on(branch) => {}
            _ if is_on_own => drop(real.git(&["symbolic-ref", "HEAD", &own]).run()?),
            Some(head) => drop(real.git(&["update-ref", "--no-deref", "HEAD", head]).run()?),
            None => {}
        }
        if let Some(name) = head_ref.filter(|_| is_on_own) {
            self.note_upstream(&name, branch)?;
        }
        self.forget_popped(branch, &tips)?;
        self.note_pushes()?;
        self.note_fetches()?;
        let (mut kept, prefix) = (Vec::new(), kept_stashes(branch));
        let last_stash = real.kept_stashes_of(branch)?.pop();
        let mut number = last_stash.and_then(|name| name.strip_prefix(&prefix)?.parse::<u32>().ok()).unwrap_or(0);
        // Backwards, which numbers stashes from the oldest.
        for (tip, name) in Vec::from_iter(new_tips).into_iter().rev() {
            let holders = [&head, &own_tip].into_iter().flatten().map(|holder| reaches(holder, tip));
            if !holders.collect::<Result<Vec<bool>>>()?.contains(&true) {
                let (last_step, id) = (name.rsplit('/').next().unwrap_or_default(), tip.get(..7).unwrap_or(tip));
                let name = if name == "refs/stash" {
                    number += 1;
                    format!("{prefix}{number}")
                } else {
                    format!("refs/heads/{branch}.{last_step}-{id}")
                };
                real.git(&["update-ref", &name, tip]).run()?;
                kept.push(name.trim_start_matches("refs/heads/").to_owned());
            }
        }
        Ok(kept)
    }

    /// The stashes of earlier turns that the agent has popped or dropped are not among its `tips`.
    fn forget_popped(&self, branch: &str, tips: &[(&str, &str)]) -> Result<()> {
        for kept in self.real.kept_stashes_of(branch)? {
            if let Some(stash) = self.real.commit_named(&kept)?.filter(|stash| !tips.contains(&(stash, "refs/stash"))) {
                self.real.delete_ref(&kept, &stash)?;
            }
        }
        Ok(())
    }

    /// `current` is the ref that the agent was on, which has become `branch`.
    fn note_upstream(&self, current: &str, branch: &str) -> Result<()> {
        let (name, note) = (current.trim_start_matches("refs/heads/"), self.real.git_dir.join(UPSTREAM));
        let setting = |key: &str| self.answer(&["config", "--get", &format!("branch.{name}.{key}")]);
        // An upstream of another name, such as main, is where the branch began and not where it goes.
        if setting("merge")?.as_deref() == Some(current)
            && let Some(remote) = setting("remote")?
        {
            // A refspec, as `push.default` would redirect other branches too.
            let refspec = format!("refs/heads/{branch}:{current}");
            let [branch, remote, refspec] = [branch, &remote, &refspec].map(|it| quoted(it.as_bytes()));
            let lines = [
                &b"[branch "[..],
                &branch,
                b"]\n\tpushRemote = ",
                &remote,
                b"\n[remote ",
                &remote,
                b"]\n\tpush = ",
                &refspec,
                b"\n",
            ];
            fs::write(note, lines.concat())?;
        } else if name != branch {
            remove(&note)?;
        }
        Ok(())
    }

    /// The user's refs do not follow those, and without a note the commits would pass for the agent's.
    fn note_fetches(&self) -> Result<()> {
        let fetched: String =
            fetched_in(self.private, |args| self.git(args))?.into_iter().map(|tip| tip + "\n").collect();
        if !fetched.is_empty() {
            let mut note = File::options().create(true).append(true).open(self.real.git_dir.join(FETCHED))?;
            io::Write::write_all(&mut note, fetched.as_bytes())?;
        }
        Ok(())
    }

    /// The user's view of a remote follows what the agent pushed to it, as it would at their next fetch.
    fn note_pushes(&self) -> Result<()> {
        let logs = self.private.join("common/logs");
        if !logs.join("refs/remotes").is_dir() {
            return Ok(());
        }
        let listing = self.git(&["for-each-ref", "--format=%(objectname) %(refname)", "refs/remotes"]).line()?;
        let was_pushed = |name: &str| {
            let log = Some(logs.join(name)).filter(|log| log.is_file()).and_then(|log| fs::read(log).ok());
            name.starts_with("refs/remotes/") && log.is_some_and(|log| log.ends_with(b"update by push\n"))
        };
        let mut pushed = listing.lines().filter_map(|line| line.split_once(' ')).filter(|(_, name)| was_pushed(name));
        pushed.try_for_each(|(tip, name)| self.real.git(&["update-ref", "--no-deref", name, tip]).run().map(drop))
    }

    /// Through git, which names each by its content, so that none can pass for one of the user's.
    fn objects(&self) -> Result<()> {
        let (shared, mut loose) = (self.private.join("common"), Vec::new());
        for folder in entries(&shared.join("objects")).filter(|folder| folder.file_name().len() == 2) {
            let names = entries(&folder.path())
                .map(|file| [folder.file_name().as_bytes(), file.file_name().as_bytes()].concat());
            loose.extend(
                names
                    .filter(|name| name.iter().all(u8::is_ascii_hexdigit))
                    .flat_map(|name| [name, vec![b'\n']].concat()),
            );
        }
        if !loose.is_empty() {
            let mut pack = tempfile::tempfile_in(&self.real.git_dir)?;
            self.git(&["pack-objects", "--quiet", "--stdout", "--window=0"])
                .input(loose)
                .run_into(pack.try_clone()?)?;
            io::Seek::rewind(&mut pack)?;
            self.real.git(&["unpack-objects", "-q"]).input_file(pack).run()?;
        }
        let is_pack =
            |path: &PathBuf| path.extension().is_some_and(|it| it == "pack") && is_no_link(path) && path.is_file();
        for pack in entries(&shared.join("objects/pack")).map(|entry| entry.path()).filter(is_pack) {
            let promised = pack.with_extension("promisor").exists().then_some("--promisor");
            self.real.git(&["index-pack", "--stdin"]).args(promised).input_file(File::open(pack)?).run()?;
        }
        let (theirs, ours) = (shared.join("lfs/objects"), self.real.common_dir.join("lfs/objects"));
        let is_new =
            |path: &Path| path.is_dir() || path.strip_prefix(&theirs).is_ok_and(|name| !ours.join(name).exists());
        Ok(copy(&theirs, &ours, &|path| is_no_link(path) && is_new(path))?)
    }
}

/// An agent's symlink must not have us copy a file that is hidden from it.
pub(super) fn is_no_link(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}
