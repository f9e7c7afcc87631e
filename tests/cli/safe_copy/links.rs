//! Which symlinks are carried over. Each row makes one called `link`.

use super::observe::{Contents, in_copy};
use crate::support::{World, can_confine, warnings};

fn with_secrets(setup: &str) -> World {
    let world = World::new();
    world.sh(&format!("mkdir cache; echo cache >>.gitignore; echo SECRET | tee .env cache/x ../outside; {setup}"));
    world
}

fn kept(setup: &str) {
    let world = with_secrets(setup);
    let (target, envelope) = in_copy(&world, "readlink link");
    assert_eq!(target, world.sh("readlink link").trim_end());
    assert!(!warnings(&envelope).contains("placeholder"), "{envelope}");
}

fn inert(setup: &str) {
    let (seen, envelope) = in_copy(&with_secrets(setup), "[ -L link ] || cat link");
    assert!(seen.starts_with("This was a symlink"), "{seen}");
    let warnings = warnings(&envelope);
    assert!(warnings.split_once("placeholder:").is_some_and(|(_, names)| names.contains("link")), "{warnings}");
}

table! { kept:
    to_a_tracked_file => "ln -s src/c.txt link";
    to_an_untracked_file => "touch new; ln -s ./new link";
    to_a_folder => "ln -s src/ link";
    to_the_top => "ln -s . link";
    down_and_up => "ln -s src/../a.txt link";
    through_another => "ln -s ../a.txt src/hop; ln -s src/hop link";
    to_nothing => "ln -s missing link";
}

table! { inert:
    absolute_though_inside => r#"ln -s "$PWD/a.txt" link"#;
    out_of_the_tree => "ln -s ../outside link";
    out_and_back_in => "ln -s ../repo/a.txt link";
    out_through_nothing => "ln -s missing/../../outside link";
    to_an_ignored_file => "ln -s .env link";
    into_an_ignored_folder => "ln -s cache/x link";
    into_the_git_directory => "ln -s .git/config link";
    up_from_a_link_to_the_top => "ln -s .. src/top; ln -s src/top/../outside link";
    through_a_tracked_one_that_leaves => "ln -s .. up; git add up; ln -s up/outside link";
    to_itself => "ln -s link link";
}

#[test]
fn a_tracked_link_is_no_way_to_write_outside() {
    let world = with_secrets(r#"ln -s "$PWD" top; ln -s "$PWD/.git/config" config; git add .; git commit -qm links"#);
    let before = Contents::of(&world.repo);
    let (seen, _) = in_copy(
        &world,
        "git status --short; [ -L top ] && echo link; (echo x >top/a.txt; echo x >>config) 2>&-; echo end",
    );
    before.assert_unchanged();
    assert_eq!(seen, if can_confine() { "link\nend" } else { "end" });
}

#[test]
fn a_tracked_folder_replaced_by_a_link_is_not_read_through() {
    let world = with_secrets("mkdir ../private; echo SECRET >../private/c.txt; rm -r src; ln -s ../private src");
    assert_eq!(in_copy(&world, "grep -rl SECRET .; echo searched").0, "searched");
}
