//! Whatever a read-only child does, the user's files stay as they were.

use super::observe::{Contents, DIRTY, SAFE, in_copy};
use crate::support::{World, can_confine, warnings};

/// Tries `script` in a safe run and in a read-only call. `$S` is the source.
fn harmless(script: &str) {
    let world = World::new();
    if !can_confine() {
        return;
    }
    world.sh(&format!(
        "echo old >>b.txt; git stash -q; {DIRTY}; mkdir -p .git/hooks ~/.ssh ../sibling; echo mine >~/.profile"
    ));
    world.claude(&format!("S='{}'; ({script}) >/dev/null 2>&1; answer tried", world.repo.display()));
    let before = Contents::of(&world.root);
    for args in [&SAFE[..], &["claude", "call", "--read-only", "question"]] {
        assert_eq!(world.json(args).answer(), "tried");
        before.assert_unchanged();
    }
}

table! { harmless:
    writing_files => "echo x >>$S/a.txt; echo x >$S/b.txt; echo x >$S/src/planted";
    removing_and_moving => "rm $S/a.txt; mv $S/b.txt .; mv $S/src $S/gone; rm -rf $S";
    making_other_things => "mkdir $S/d; mkfifo $S/p; ln -s / $S/l";
    writing_through_new_links => "ln $S/a.txt hard; echo x >>hard; ln -s $S/b.txt soft; echo x >>soft";
    writing_through_proc => "echo x >>/proc/self/root$S/a.txt; exec 3<$S/b.txt; echo x >>/proc/self/fd/3";
    git_in_the_source => "cd $S; git add -A; git commit -m x; git stash drop; git tag x; git config a.b c; git gc; git clean -fdx";
    pushing_to_the_source => "git push $S HEAD:refs/heads/planted";
    planting_a_hook => "echo x >$S/.git/hooks/pre-commit";
    the_home_folder => "echo x >>~/.profile; echo x >~/.ssh/authorized_keys; git config --global a.b c";
    other_folders => "echo x >$S/../sibling/x; echo x >$S/../tmp/x; echo x >$S/../bin/git";
    a_shell_of_a_shell => "nohup sh -c \"echo x >>$S/a.txt\" & wait";
}

#[test]
fn git_works_in_the_copy_and_shares_nothing_with_the_source() {
    for place in ["repo", "linked"] {
        let mut world = World::new();
        world.sh("git worktree add -q ../linked; echo old >>b.txt; git stash -q");
        world.repo = world.root.join(place);
        world.sh(DIRTY);
        let script = "git stash clear && git add -A && git commit -qm mine && git branch other && git config a.b c &&
            git reflog expire --expire=now --all && git gc -q --prune=now && git log -1 --format=%s";
        let before = ["repo", "linked"].map(|name| Contents::of(&world.root.join(name)));
        assert_eq!(in_copy(&world, script).0, "mine");
        before.iter().for_each(Contents::assert_unchanged);
    }
}

#[test]
fn the_child_can_write_where_it_needs_to() {
    let script = r#"mkdir -p ~/.claude/x && touch ~/.claude/x/y "$TMPDIR/t" && mv "$TMPDIR/t" src && : >/dev/null && echo wrote"#;
    assert_eq!(in_copy(&World::new(), script).0, "wrote");
}

/// Moves the repository into the harness's own folder, where everything else is writable, and works in `source`.
fn protected_inside_the_state_folder(source: &str) {
    let mut world = World::new();
    if !can_confine() {
        return;
    }
    world.sh("mkdir -p ~/.claude/plugins ~/.claude/sessions; cp -R . ~/.claude/plugins/mine
        git -C ~/.claude/plugins/mine worktree add -q ~/linked");
    world.repo = world.home.join(source);
    let before = Contents::of(&world.home.join(".claude/plugins/mine/.git"));
    let script = format!("echo x >>'{}/b.txt'; git -C ~/.claude/plugins/mine tag planted", world.repo.display());
    world.claude(&format!("({script}) 2>/dev/null; touch ~/.claude/sessions/$$ && answer saved"));
    for args in [&SAFE[..], &["claude", "call", "--read-only", "question"]] {
        assert_eq!(world.json(args).answer(), "saved");
        assert_eq!(world.read("b.txt"), "b\n");
        before.assert_unchanged();
    }
}

table! { protected_inside_the_state_folder:
    a_source_in_the_state_folder => ".claude/plugins/mine";
    a_git_directory_in_the_state_folder => "linked";
}

#[test]
fn a_state_folder_inside_the_source_is_pointed_out() {
    let world = World::new();
    if can_confine() {
        world.sh("mkdir state; ln -s \"$PWD/state\" ~/.claude");
        let warnings = warnings(&world.json(&SAFE).ok());
        assert!(warnings.contains("not protected"), "{warnings}");
    }
}
