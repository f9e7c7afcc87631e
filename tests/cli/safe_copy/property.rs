//! After any edits and git operations by the user, and any damage by the last child, the copy equals the source.

use fastrand::Rng;

use super::observe::{Anchor, assert_exact_with, safe_run};
use crate::support::World;

const ROUNDS: usize = 12;

/// Few, and nested in each other, so that steps collide.
const PATHS: [&str; 9] = ["a.txt", "b.txt", "src", "src/c.txt", "src/d", "src/d/e", "f g", "f g/é", "lib/a.txt"];

/// `$P` and `$Q` are paths, and `$N` is a number. A step that cannot be done just fails.
const EDITS: [&str; 11] = [
    r#"clear "$P"; echo $N >"$P""#,
    r#"clear "$P"; echo $N >"$P""#,
    r#"[ -f "$P" ] && echo $N >>"$P""#,
    r#"[ -f "$P" ] && cp -p "$P" "$TMPDIR/was" && tr 0-9a-y 1-90b-z <"$TMPDIR/was" >"$P" && touch -r "$TMPDIR/was" "$P""#,
    r#"rm -rf "$P""#,
    r#"clear "$Q"; mv "$P" "$Q""#,
    r#"[ -f "$P" ] && chmod +x "$P""#,
    r#"clear "$P"; ln -s nowhere$N "$P""#,
    r#"clear "$P"; ln "$Q" "$P""#,
    r#"touch "$P/.env""#,
    r#"echo $N >.env"#,
];
const GIT: [&str; 16] = [
    r#"git add "$P""#,
    r#"git add -N "$P""#,
    r#"git rm -r --cached "$P""#,
    r#"git checkout HEAD -- "$P""#,
    "git add -A; git commit -m $N",
    "git commit -am $N",
    "git stash -u",
    "git stash pop",
    "git reset",
    "git checkout -B side",
    "git checkout -m main",
    "git merge side",
    "git cherry-pick side",
    "git update-index --split-index",
    "git pack-refs --all",
    "git -C lib commit -am $N",
];
const DAMAGE: [&str; 5] = [
    "rm -rf ./*",
    "rm -rf .git",
    r#"clear "$P"; mkfifo "$P""#,
    r#"git init "$P""#,
    r#"clear "$P"; ln -s "$TMPDIR" "$P""#,
];

/// Makes way for a new file.
const CLEAR: &str =
    r#"clear() { [ -d "$(dirname "$1")" ] || rm -f "$(dirname "$1")"; mkdir -p "$(dirname "$1")"; rm -rf "$1"; }"#;

fn script(rng: &mut Rng, steps: &[&str]) -> String {
    let mut script = format!("set +e; {CLEAR}\n");
    for _ in 0..rng.usize(1..7) {
        let [p, q] = [(); 2].map(|()| rng.choice(PATHS).unwrap());
        script += &format!("P='{p}' Q='{q}' N={}; {}\n", rng.u8(10..100), rng.choice(steps).unwrap());
    }
    script + ":"
}

#[expect(clippy::print_stderr, reason = "the steps so far are shown if the test fails")]
fn copy_equals_source(seed: u64) {
    let (world, mut rng) = (World::new(), Rng::with_seed(seed));
    world.sh("git clone -q . lib; git submodule -q add ./lib lib; git submodule -q absorbgitdirs");
    world.sh("git config --global maintenance.auto false");
    let anchor = Anchor::cast(&world);
    let (by_user, by_child) = ([&EDITS[..], &GIT].concat(), [&EDITS[..], &GIT, &DAMAGE].concat());
    for round in 0..ROUNDS {
        let (user, child) = (script(&mut rng, &by_user), script(&mut rng, &by_child));
        eprintln!("round {round}\nuser: {user}\nchild: {child}\n");
        world.sh(&user);
        assert_exact_with(&world, &mut safe_run(&world), &child);
        assert_eq!(Anchor::now(&world), anchor, "the copy was not reused");
        if round % 3 == 2 {
            assert_exact_with(
                &world,
                safe_run(&world).env("XDG_CACHE_HOME", world.root.join(format!("fresh{round}"))),
                ":",
            );
        }
    }
}

table! { copy_equals_source:
    seed_1 => 1;
    seed_2 => 2;
    seed_3 => 3;
}
