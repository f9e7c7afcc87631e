//! `skill show` and `skill install`, and the commands that the skill teaches.

use std::fs;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::{World, blocks, column, finish, installed, text, versioned, words};

const IN_HOME: &str = "home/.claude/skills/delegate/SKILL.md";

fn actions(world: &World, options: &str) -> Vec<String> {
    column(&world.run(&format!("skill install {options}")).ok()["skills"], "action")
}

#[test]
fn it_goes_where_each_installed_or_named_harness_looks() {
    let world = World::with_agent();
    let skill = world.text(&words("skill show")).stdout;
    assert!(skill.starts_with("---\nname: delegate\ndescription: ") && skill.lines().count() < 150);
    assert_eq!([actions(&world, ""), actions(&world, "")], [["written"], ["unchanged"]]);
    assert_eq!(world.read(world.root.join(IN_HOME)), skill);
    assert!(!world.home.join(".codex").exists());

    finish(world.delegate(&words("--json skill install --harness codex")).env("CODEX_HOME", &world.tmp)).ok();
    assert_eq!(world.read("../tmp/skills/delegate/SKILL.md"), skill);
    actions(&world, "--project --cwd src");
    assert_eq!(world.read(".claude/skills/delegate/SKILL.md"), skill);

    world.run("skill install --harness nobody").fails(2, "invalid_harness");
    fs::remove_file(world.bin.join("claude")).unwrap();
    world.run("skill install").fails(2, "missing_harness");
}

#[test]
fn it_replaces_an_earlier_release_and_never_an_edit() {
    let world = World::with_agent();
    let skill = world.text(&words("skill show")).stdout;
    for edited in [skill.replace("bounded", "small"), skill.clone() + "My note\n", "mine".to_owned(), String::new()] {
        let path = world.write(IN_HOME, &edited);
        assert_eq!(actions(&world, ""), ["kept_edited"]);
        assert_eq!(world.read(path), edited);
    }
    let digest: String = Sha256::digest("old\n")[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    let seal = skill.lines().last().unwrap().rsplit_once(": ").unwrap().0;
    let path = world.write(IN_HOME, format!("old\n\n{seal}: {digest} -->\n"));
    assert_eq!(actions(&world, ""), ["written"]);
    assert_eq!(world.read(path), skill);
}

#[test]
fn a_repositorys_link_does_not_choose_where_it_is_written() {
    let world = World::with_agent();
    world.sh("ln -s ../tmp .claude");
    world.run("skill install --project").fails(2, "skill_install_failed");
    world.sh("rm .claude; mkdir -p .claude/skills/delegate; ln -s $TMPDIR/new .claude/skills/delegate/SKILL.md");
    assert_eq!(actions(&world, "--project"), ["kept_edited"]);
    assert_eq!(world.sh("ls $TMPDIR"), "");
}

#[test]
fn its_commands_work_in_the_order_given() {
    let world = installed();
    let agent = r#"[ "$1" != --help ] || exit
        case $(listen) in *"Also add"*) echo test >test.txt;; *"Fix the"*) echo fix >fix.txt;; esac; answer done"#;
    versioned(&world, "claude", "2.1.0", agent);
    let (skill, mut alias) = (world.text(&words("skill show")).stdout, String::new());
    for line in blocks(&skill, "sh").into_iter().flat_map(str::lines) {
        let printed = world.sh(&line.replace("ALIAS", &alias));
        if line.contains("--detach") {
            alias = text(&serde_json::from_str::<Value>(&printed).unwrap()["alias"]);
        }
    }
    assert_eq!(world.sh("git status --porcelain; git worktree list | grep -c ."), "?? fix.txt\n?? test.txt\n1\n");
}
