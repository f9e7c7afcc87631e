//! What Ctrl-C leaves of the scratch files of `apply` and `diff`.

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::work::{in_worktree, wrap_git};
use crate::support::{World, eventually, words};

#[test]
fn nothing_is_left_in_the_temp_folder_and_the_rest_is_private_until_it_is_swept() {
    for (line, step) in
        [("diff claude", "diff-tree"), ("apply claude", "index-pack"), ("apply claude", "checkout-index")]
    {
        let world = World::new();
        in_worktree(&world, "echo x >>a.txt");
        let held = world.home.join("held");
        wrap_git(
            &world,
            &format!("case $* in *{step}*) mkdir '{}' 2>/dev/null && exec sleep 300; esac", held.display()),
        );
        let command = world.start(&words(line));
        eventually(step, || held.exists().then_some(()));
        kill_process_group(Pid::from_child(&command.child), Signal::INT).unwrap();
        assert_ne!(command.wait().code, 0);

        let scratch = "find ~/.cache/delegate/runs -mindepth 1 -maxdepth 1";
        assert_eq!(world.sh(&format!("ls -A ../tmp; {scratch} ! -perm 700")), "", "{line}, at {step}");
        world.run("clean").ok();
        assert_eq!(world.sh(&format!("{scratch}; git status --porcelain -uall")), "", "{line}, at {step}");
    }
}
