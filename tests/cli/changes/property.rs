//! For random dirty sources and random edits on both sides, apply gives both sets of edits or changes nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fastrand::Rng;

use crate::support::work::*;

const FILES: [&str; 5] = ["f0", "f1", "d/f2", "d/f3", "e/f4"];

/// A script of edits. Each that writes leaves a mark which no other does, at a line of its own choice.
fn edits(random: &mut Rng, who: &str) -> String {
    let edit = |n| {
        let (file, mark) = (FILES[random.usize(..FILES.len())], format!("@{who}{n}"));
        let edit = match random.u8(..12) {
            0..=4 => format!("line {} {mark} {file}", random.u8(1..=6) * 4),
            5 => format!("rm {file}"),
            6 => format!("mv {file} {file}.moved"),
            7 => format!("chmod +x {file}"),
            8 => format!("echo {mark} >new{}", random.u8(..2)),
            9 => format!("rm {file}; mkdir {file}; echo {mark} >{file}/in"),
            10 => format!("printf '\\0\\n{mark}\\n' >>{file}"),
            _ => format!("git add -A; [ {} = 0 ] || git commit -qm c --allow-empty", random.u8(..2)),
        };
        format!("if [ -f {file} ]; then {edit}; fi\n")
    };
    (0..4).map(edit).collect()
}

fn marks(files: &BTreeMap<PathBuf, String>) -> Vec<&str> {
    files.values().flat_map(|content| content.match_indices('@').map(|(at, _)| &content[at..at + 3])).collect()
}

#[test]
fn apply_gives_both_sets_of_edits_or_changes_nothing() {
    let (mut merged, mut refused) = (0, 0);
    for seed in 0..24 {
        let mut random = Rng::with_seed(seed);
        let [dirty, agents, users] = ["d", "a", "u"].map(|who| edits(&mut random, who));
        let files = FILES.join(" ");
        let world = world_with(&format!(
            "mkdir d e; for f in {files}; do seq 30 | sed \"s,^,$f ,\" >$f; done; git add .; git commit -qm f\n{dirty}"
        ));
        let base = tree(&world.repo);
        let theirs = tree(&folder(&in_worktree(&world, &agents)));
        user(&world, &users);
        let (ours, state) = (tree(&world.repo), git_state(&world));
        let applied = world.run("apply claude");
        let (now, story) = (tree(&world.repo), format!("{dirty}--\n{agents}--\n{users}"));
        assert_eq!(git_state(&world), state, "{story}");
        if applied.code != 0 {
            applied.fails(2, "apply_conflict");
            assert_eq!(now, ours, "{story}");
            refused += 1;
            continue;
        }
        merged += 1;
        let [in_base, in_ours, in_theirs, in_now] = [&base, &ours, &theirs, &now].map(marks);
        for mark in in_ours.iter().chain(&in_theirs) {
            let was_removed = in_base.contains(mark) && !(in_ours.contains(mark) && in_theirs.contains(mark));
            assert_eq!(
                in_now.iter().filter(|found| *found == mark).count(),
                usize::from(!was_removed),
                "{mark}\n{story}"
            );
        }
        // A rename carries edits to another path, which the marks cover.
        for path in base.keys().chain(ours.keys()).chain(theirs.keys()).filter(|path| path.extension().is_none()) {
            let [base, ours, theirs, now] = [&base, &ours, &theirs, &now].map(|side| side.get(path));
            assert!((ours != base || now == theirs) && (theirs != base || now == ours), "{path:?}\n{story}");
        }
    }
    assert!(merged >= 5 && refused >= 5, "{merged} merged, {refused} refused");
}
