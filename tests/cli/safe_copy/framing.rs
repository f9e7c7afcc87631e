//! What the prompt tells a reviewer that has no shell, and how paths cross between source and copy.

use super::observe::{DIRTY, in_copy};
use crate::support::{World, finish};

/// The prompt, and the patch file that it names.
fn told(setup: &str) -> (String, String) {
    let world = World::new();
    world.sh(setup);
    let script =
        r#"printf '%s\n' "$prompt"; echo @@@@; cat "$(echo "$prompt" | sed -n 's/^The file \(.*\) shows.*/\1/p')""#;
    let (seen, _) = in_copy(&world, script);
    let (prompt, patch) = seen.split_once("@@@@").unwrap();
    (prompt.to_owned(), patch.to_owned())
}

fn shows(setup: &str, in_prompt: &str, in_patch: &str) {
    let (prompt, patch) = told(setup);
    assert!(prompt.contains(in_prompt) && patch.contains(in_patch), "{prompt}\n{patch}");
    assert!(!prompt.contains(".env") && !patch.contains("+key"), "{prompt}\n{patch}");
}

table! { shows:
    staged_and_unstaged_edits => DIRTY, "a.txt (modified)", "+staged\n+unstaged";
    an_untracked_file => DIRTY, "new.txt (new)", "+++ b/new.txt\n@@ -0,0 +1,1 @@\n+new";
    a_deletion => "rm b.txt", "b.txt (deleted)", "\n-b";
    a_conflict => "git checkout -qb side HEAD~; echo 2 >>a.txt; git commit -qam 2; ! git merge main",
        "a.txt (in conflict)", "+<<<<<<<";
    files_before_the_first_commit => "rm -rf .git; git init -q; git add b.txt", "b.txt (new)", "\n+b\n";
    a_change_that_is_only_staged => "echo x >>b.txt; git add b.txt; echo b >b.txt", "b.txt (modified)", "No file differs";
    a_binary_file => r"printf 'a\0' >blob", "blob (new)", "A binary file";
    a_huge_file => "yes | head -c 300000 >huge", "huge (new)", "too large to show";
    a_name_with_a_line_break => r#"echo x >"$(printf 'a\nb')""#, r#""a\nb" (new)"#, r"+++ b/a\nb";
    an_edit_in_a_submodule => "git clone -q . lib; git submodule -q add ./lib lib; git commit -qm lib; echo in >>lib/b.txt",
        "lib/b.txt (modified)", "+++ b/lib/b.txt";
    a_nested_repository => "git clone -q . inner", "inner (untracked repository)", "No file differs";
    more_files_than_are_listed => "for n in $(seq 100 220); do echo $n >f$n; done; git add .", "more", "+220";
}

#[test]
fn a_clean_tree_is_promised_no_patch() {
    let (prompt, _) = told(":");
    assert!(prompt.contains("review") && !prompt.contains("patch"), "{prompt}");
}

#[test]
fn every_spelling_of_the_source_leads_to_the_copy_and_its_neighbours_stay() {
    let mut world = World::new();
    world.sh("mv ../repo ~/app; ln -s ~/app ~/../shortcut");
    world.repo = world.home.join("app");
    let (real, shortcut) = (world.repo.display(), world.root.join("shortcut"));
    world.claude(r#"answer "$(echo "$prompt" | grep ^See | sed "s|$PWD|COPY|g")""#);
    let task = format!("See {real}/a.txt, ~/app/b.txt, {}/src and {real}-old/a.txt", shortcut.display());
    let done = finish(world.delegate(&["--json", "claude", "safe", &task]).env("PWD", &shortcut));
    assert_eq!(done.answer(), format!("See COPY/a.txt, COPY/b.txt, COPY/src and {real}-old/a.txt"));
}

#[test]
fn paths_in_the_answer_lead_back_to_the_source() {
    let world = World::new();
    let (answer, _) = in_copy(&world, r#"[ -d .delegate ] || echo "[c](file://$PWD/src/c.txt:1) in $(pwd -P).""#);
    assert_eq!(answer, format!("[c](file://{0}/src/c.txt:1) in {0}.", world.repo.display()));
}
