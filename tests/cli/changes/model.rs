//! Random sequences of all that happens to a checkout and its runs, against two rules: an apply that exits 0 has put the
//! whole change in the tree, and nothing that anybody wrote is ever beyond recovery.
//!
//! Each edit writes a mark that no other does. The model is only who wrote which marks, and which were overwritten on purpose.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::support::work::*;
use crate::support::{World, text};

type Marks = BTreeSet<String>;

fn marks_in(text: &str) -> Marks {
    text.match_indices('@').filter_map(|(at, _)| Some(text.get(at..at + 5)?.to_owned())).collect()
}

fn marks_under(root: &Path) -> Marks {
    tree(root).values().flat_map(|content| marks_in(content)).collect()
}

struct Chain {
    alias: String,
    folder: PathBuf,
    /// What its agents have written, and not themselves overwritten.
    marks: Marks,
}

struct Model {
    world: World,
    random: Rng,
    chains: Vec<Chain>,
    /// Those that must be recoverable.
    owed: Marks,
    can_kill: bool,
    story: Vec<String>,
    applies: [usize; 2],
}

impl Model {
    fn edit(&mut self, who: char) -> String {
        let (file, mark) = (["f0", "f1", "d/f2"][self.random.usize(..3)], format!("@{who}{:03}", self.story.len()));
        let edit = match self.random.u8(..10) {
            0..=4 => format!("line {} {mark} $f", self.random.u8(1..=7) * 4),
            5 => format!("[ -e $f.moved ] || mv $f $f.moved; echo {mark} >n{}", self.story.len()),
            6 => format!("echo {mark} >>$f"),
            7 if who == 'a' => format!("echo {mark} >{}.local", self.story.len()),
            8 if who == 'a' => format!("echo {mark} >>$f; git add -A; git commit -qm work"),
            _ => format!("echo {mark} >n{}", self.story.len()),
        };
        format!("f=$(ls {file}* 2>/dev/null | head -n1); if [ -f \"$f\" ]; then {edit}; fi")
    }

    fn user_edits(&mut self) {
        let (script, before) = (self.edit('u'), marks_under(&self.world.repo));
        self.story.push(format!("user: {script}"));
        user(&self.world, &script);
        let after = marks_under(&self.world.repo);
        self.owed = &(&self.owed - &(&before - &after)) | &(&after - &before);
    }

    fn agent_edits(&mut self, resumed: Option<usize>) {
        let script = self.edit('a');
        self.story.push(format!("agent, resuming {resumed:?}: {script}"));
        claude_does(&self.world, &script);
        let (index, before) = match resumed {
            Some(index) if !self.chains[index].folder.exists() => return,
            Some(index) => {
                let before = marks_under(&self.chains[index].folder);
                self.world.run(&format!("resume {} more", self.chains[index].alias)).ok();
                (index, before)
            }
            None => {
                let made = self.world.run("claude work --isolation worktree edit").ok();
                self.chains.push(Chain { alias: text(&made["alias"]), folder: folder(&made), marks: Marks::new() });
                (self.chains.len() - 1, marks_under(&self.world.repo))
            }
        };
        let (after, chain) = (marks_under(&self.chains[index].folder), &mut self.chains[index]);
        let (new, is_ignored) =
            (&after - &before, |mark: &&String| self.story[mark[2..].parse::<usize>().unwrap()].contains(".local"));
        // An ignored file is not carried into a worktree, and so only seems to be overwritten.
        let overwritten: Marks = (&before - &after).iter().filter(|mark| !is_ignored(mark)).cloned().collect();
        chain.marks = &(&chain.marks - &overwritten) | &new;
        self.owed = &(&self.owed - &overwritten) | &new;
    }

    /// Sometimes it is killed first, and then typed again.
    fn command(&mut self, line: &str) -> (i32, bool) {
        let kill = (self.can_kill && self.random.u8(..3) == 0)
            .then(|| (["rename", "unlink", "wait4"][self.random.usize(..3)], self.random.usize(1..9)));
        self.story.push(format!("{line}, killed at {kill:?}"));
        let was_killed = kill.is_some_and(|(syscall, nth)| killed_at(&self.world, line, syscall, nth));
        if was_killed {
            self.assert_nothing_is_lost();
        }
        (self.world.run(line).code, was_killed)
    }

    fn step(&mut self) {
        let index = self.random.usize(self.chains.len().saturating_sub(2)..self.chains.len());
        let (alias, before) = (self.chains[index].alias.clone(), tree(&self.world.repo));
        match self.random.u8(..20) {
            0..=2 => self.user_edits(),
            3 | 4 => self.agent_edits(None),
            5 | 6 => self.agent_edits(Some(index)),
            7..=11 => {
                let option = ["", "", "", "--commit", "--conflicts"][self.random.usize(..5)];
                let (code, was_killed) = self.command(&format!("apply {alias} {option}"));
                let is_present = self.chains[index].marks.is_subset(&marks_under(&self.world.repo));
                assert!(code != 0 || is_present, "exit 0, and the change is absent: {:#?}", self.story);
                assert!(
                    code != 2 || was_killed || tree(&self.world.repo) == before,
                    "refused, and files changed: {:#?}",
                    self.story
                );
                self.applies[usize::from(code != 0)] += 1;
            }
            12 | 13 => {
                let (code, was_killed) = self.command(&format!("undo {alias}"));
                assert!(
                    code == 0 || was_killed || tree(&self.world.repo) == before,
                    "refused, and files changed: {:#?}",
                    self.story
                );
            }
            14 | 15 => _ = self.command(&format!("worktree remove {alias}")),
            16 => _ = self.command("clean --older-than 0"),
            _ => {
                let away = "git stash -qu; git checkout -q $(git branch --list main side | grep -v '*')";
                let script =
                    ["git stash -qu", away, "git add -A; git commit -qm mine --allow-empty"][self.random.usize(..3)];
                self.story.push(script.to_owned());
                self.world.sh(script);
            }
        }
    }

    /// Each mark is in the tree, in a commit or a stash, or in what `diff` prints.
    fn assert_nothing_is_lost(&self) {
        let mut found = marks_under(&self.world.repo);
        found.extend(marks_in(&self.world.sh("git log -p -m --root --branches $(git stash list --format=%H)")));
        for Chain { alias, marks, .. } in &self.chains {
            if !(marks & &self.owed).is_subset(&found) {
                found.extend(marks_in(&self.world.text(&["diff", alias]).stdout));
            }
        }
        assert!(self.owed.is_subset(&found), "{:?} are lost: {:#?}", &self.owed - &found, self.story);
    }
}

#[test]
fn exit_0_means_present_and_nothing_is_ever_lost() {
    // For a longer search: MODEL_SEEDS=100..400 cargo test exit_0
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or_else(|_| "0..12".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut applies = [0, 0];
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let world = world_with(
            "mkdir d; for f in f0 f1 d/f2; do seq 30 | sed \"s,^,$f ,\" >$f; done; echo '*.local' >>.gitignore
            git add .; git commit -qm f; git branch side",
        );
        let (can_kill, story) = (can_trace(&world), vec![format!("seed {seed}")]);
        let mut model = Model {
            world,
            random: Rng::with_seed(seed),
            chains: Vec::new(),
            owed: Marks::new(),
            can_kill,
            story,
            applies,
        };
        model.user_edits();
        model.agent_edits(None);
        for _ in 0..30 {
            model.step();
            model.assert_nothing_is_lost();
        }
        applies = model.applies;
    }
    assert!(applies.iter().all(|&count| count >= 5), "{applies:?} went in and were refused");
}
