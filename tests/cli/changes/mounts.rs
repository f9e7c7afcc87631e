//! Checkouts on unusual file systems. Mounting one takes root.

use crate::support::work::*;
use crate::support::{World, has};

struct Mounted<'a>(&'a World, &'static str);

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        self.0.succeeds(&format!("PATH=$PATH:/usr/sbin; cd {:?}; {}", self.0.root, self.1));
    }
}

#[test]
fn a_rename_by_case_arrives_where_case_does_not_count() {
    let world = World::new();
    let mount = "PATH=$PATH:/usr/sbin; cd ..; truncate -s 64m disk; mkfs.exfat disk; losetup -f --show disk >loop
        mkdir mounted; mount.exfat-fuse -o umask=022 $(cat loop) mounted
        git clone -q repo mounted/repo; mv repo original; ln -s mounted/repo repo";
    let _mounted = Mounted(&world, "umount -l mounted || :; losetup -d $(cat loop)");
    if !has("a file system that ignores case", world.repo.join("A.TXT").exists() || world.succeeds(mount)) {
        return;
    }
    let names = || world.sh("ls -d *.txt ?rc; ls ?rc; cat b.txt");
    let before = names();
    let script = "mv b.txt x; mv x B.txt; echo new >>B.txt; mv src x; mv x Src";
    for options in [&WORKTREE[..], &[]] {
        assert_eq!(launch(&world, script, options).ok()["workSummary"]["noChanges"], false);
        world.run("apply claude").ok();
        assert_eq!(names(), "B.txt\nSrc\na.txt\nc.txt\nb\nnew\n");
        assert_eq!(world.run("apply claude").ok()["noop"], true);
        world.run("undo claude").ok();
        assert_eq!(names(), before);
    }
}

#[test]
fn files_arrive_in_a_subfolder_that_is_another_file_system() {
    let world = World::new();
    let _mounted = Mounted(&world, "umount repo/src");
    if !has("a mount", world.succeeds("mount -t tmpfs none src; git checkout -q src")) {
        return;
    }
    let before = tree(&world.repo);
    let theirs = tree(&folder(&in_worktree(&world, "echo x >>src/c.txt; ln -s c.txt src/link; mv b.txt src")));
    world.run("apply claude").ok();
    assert_eq!(tree(&world.repo), theirs);
    world.run("undo claude").ok();
    assert_eq!(tree(&world.repo), before);
}
