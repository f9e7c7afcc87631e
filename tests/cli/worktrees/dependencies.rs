//! What git ignores and a build needs is in a new worktree, and the user's own copies cannot change.

use crate::support::work::*;
use crate::support::{World, assert_contains, finish, warnings};

/// The agent does `script` in a worktree. None of it may count as work, or reach the user's files.
#[track_caller]
fn assert_ready(world: &World, script: &str) {
    let before = tree(&world.repo);
    let made = in_worktree(world, script);
    assert_eq!((changed(&made), tree(&world.repo)), (String::new(), before));
    world.run("worktree remove claude").ok();
}

#[test]
fn dependency_folders_are_copied_wherever_they_lie() {
    let world = world_with(&format!(
        "{SUBMODULES}; echo node_modules >.git/modules/sub/info/exclude
        printf '%s\\n' node_modules .yarn/cache /vendor /dist '/.tox/*' >>.gitignore
        mkdir -p .yarn/cache new; touch .yarn/release go.mod; git add .; git commit -qm deps; touch new/package.json
        for d in node_modules/a src/node_modules new/node_modules sub/node_modules .yarn/cache vendor env dist .tox/py \
            node_modules/.cache; do mkdir -p $d; echo one >$d/f; done
        touch env/pyvenv.cfg .tox/py/pyvenv.cfg .env; echo '*' >env/.gitignore; chmod 750 vendor/f"
    ));
    assert_ready(
        &world,
        "for d in node_modules/a src/node_modules new/node_modules sub/node_modules .yarn/cache vendor env; do
            grep -q one $d/f; echo two >$d/f; done
        test -x vendor/f; for absent in .env dist .tox node_modules/.cache; do test ! -e $absent; done",
    );
}

#[test]
fn a_folder_with_a_tracked_file_gets_the_rest() {
    let world = world_with(
        "echo node_modules >>.gitignore; mkdir -p node_modules/a node_modules/b; touch node_modules/a/1 node_modules/a/2 node_modules/b/3
        git add -f .gitignore node_modules/a/1; git commit -qm patched",
    );
    assert_ready(&world, "cd node_modules; ls a/1 a/2 b/3");
}

#[test]
fn no_link_leads_to_the_users_files() {
    let world = world_with(
        r#"echo node_modules >>.gitignore; mkdir -p node_modules/.bin ../shared/x; echo s | tee ../shared/x/f >../notes
        ln -s "$PWD/src" node_modules/absolute; ln -s ../src node_modules/relative; ln -s ../../repo/src node_modules/around
        ln -s repo ../alias; ln -s "${PWD%/*}/alias/src" node_modules/aliased; ln -s ../../notes node_modules/notes
        ln a.txt node_modules/hard; ln -s ../../shared src/node_modules; ln -s nowhere node_modules/broken
        printf '#!/bin/sh\nNODE_PATH="%s/node_modules:%s-2"; echo "$NODE_PATH"\n' "$PWD" "$PWD" >node_modules/.bin/shim
        chmod +x node_modules/.bin/shim"#,
    );
    assert_ready(
        &world,
        r#"for link in absolute relative around aliased; do test "$(cd node_modules/$link; pwd -P)" = "$PWD/src"; done
        echo x | tee -a node_modules/hard node_modules/notes src/node_modules/x/f; test -L node_modules/broken
        test "$(node_modules/.bin/shim)" = "$PWD/node_modules:$DELEGATE_SOURCE_ROOT-2""#,
    );
    assert_eq!(world.sh("cat ../notes ../shared/x/f"), "s\ns\n");
}

#[test]
fn links_to_the_dependencies_of_another_checkout_become_copies() {
    let mut world = world_with(
        r#"echo node_modules >>.gitignore; git commit -qam ignore; mkdir -p node_modules/a src/node_modules
        echo one | tee node_modules/a/f >src/node_modules/f; git worktree add -q ../linked; mkdir ../linked/node_modules
        ln -s "$PWD/node_modules/a" ../linked/node_modules/a; ln -s "$PWD/src/node_modules" ../linked/src/node_modules"#,
    );
    let (main, before) = (world.repo.clone(), tree(&world.repo));
    world.repo = world.root.join("linked");
    assert_ready(&world, "for f in node_modules/a/f src/node_modules/f; do grep -q one $f; echo two >$f; done");
    assert_eq!(tree(&main), before);
}

#[test]
fn a_generated_version_file_comes_along() {
    let world = world_with("echo _version.py >>.gitignore; echo 'v = 1' >src/_version.py");
    assert_ready(&world, "grep -q v src/_version.py");
}

#[test]
fn hooks_that_git_ignores_run() {
    for (hooks, ignore) in [
        (".husky/_", "echo '*' >.husky/_/.gitignore"),
        ("./tools/hooks/", "echo tools >>.gitignore; echo private >tools/other"),
    ] {
        let world = world_with(&format!(
            "mkdir -p {hooks}; printf '#!/bin/sh\\ntouch .env; exit 1\\n' >{hooks}/pre-commit; chmod +x {hooks}/pre-commit
            {ignore}; git config core.hooksPath {hooks}"
        ));
        assert_ready(&world, "git commit --allow-empty -m x || rm .env; test ! -e .env; test ! -e tools/other");
        assert_eq!(world.sh("git log --all --format=%s"), "two\none\n");
    }
}

#[test]
fn included_build_output_is_older_than_every_source() {
    let world = world_with(
        r#"echo build | tee -a .gitignore >.worktreeinclude; mkdir -p build/deep; touch build/deep/out
        echo "HOME_DIRECTORY:INTERNAL=$PWD" >build/CMakeCache.txt"#,
    );
    assert_ready(
        &world,
        r#"for made in build build/deep build/deep/out; do test $made -ot a.txt; done; grep -qx ".*=$PWD" build/CMakeCache.txt"#,
    );
}

#[test]
fn a_dependency_that_cannot_be_read_is_left_out_with_a_warning() {
    let world = world_with("echo node_modules >>.gitignore; mkdir node_modules; touch node_modules/a node_modules/b");
    world.sh("chmod 0 node_modules/b");
    claude_does(&world, "test ! -e node_modules");
    if let Some(mut command) = world.unprivileged(&["--isolation", "worktree", "claude", "work", "edit"]) {
        assert_contains(
            warnings(&finish(&mut command).ok()),
            &["node_modules is not in the worktree", "node_modules/b"],
        );
    }
}

#[test]
fn the_folder_that_the_user_started_in_exists() {
    let mut world = world_with("mkdir -p empty/inner");
    world.repo = world.repo.join("empty/inner");
    assert!(folder(&in_worktree(&world, "")).join("empty/inner").is_dir());
}

const INSTALLED: &str = r#"printf 'node_modules\n.venv\n' >>.gitignore; site=.venv/lib/python3.12/site-packages
    mkdir -p node_modules/a/lib node_modules/b $site/p $site/p-1.dist-info; touch .venv/pyvenv.cfg
    (cd node_modules; touch a/package.json a/README a/lib/i.js b/package.json b/i.js .package-lock.json)
    (cd $site; touch six.py p/__init__.py p/q.py; ls p/* | sed s/$/,,/ >p-1.dist-info/RECORD)"#;
const SITE: &str = ".venv/lib/python3.12/site-packages";
/// As npm and pip do it: whole packages, and then their records.
const INSTALL: &str = r#"rm -r node_modules/b; mkdir -p node_modules/b node_modules/@s/c node_modules/.cache
    (cd node_modules; touch b/package.json b/i.js @s/c/package.json .cache/x; chmod +x a/lib/i.js || :; touch .package-lock.json)
    (cd .venv/lib/*/site-packages; rm six.py; mkdir six-2.dist-info p/__pycache__; touch six.py p/__pycache__/q.pyc
    echo six.py,, >six-2.dist-info/RECORD); sleep 0.05"#;

#[test]
fn an_edit_by_hand_in_a_dependency_is_named_and_an_install_is_not() {
    for (script, wanted) in [
        (INSTALL.to_owned(), String::new()),
        ("echo x >>node_modules/a/lib/i.js".into(), "node_modules/a/lib/i.js".into()),
        (
            format!("cd node_modules/a; echo x >t; mv t package.json; cd ../..; {INSTALL}"),
            "node_modules/a/package.json".into(),
        ),
        (format!("{INSTALL}; echo x >>node_modules/b/i.js"), "node_modules/b/i.js".into()),
        (format!("echo x >>{SITE}/p/q.py; {INSTALL}"), format!("{SITE}/p/q.py")),
        (format!("{INSTALL}; echo x >>{SITE}/six.py"), format!("{SITE}/six.py")),
        ("rm node_modules/a/lib/i.js".into(), "node_modules/a/lib/i.js".into()),
        ("rm -r node_modules".into(), "node_modules".into()),
        ("rm -r node_modules/a; mkdir node_modules/.cache".into(), "node_modules/a".into()),
        (format!("rm node_modules/a/README; {INSTALL}"), "node_modules/a/README".into()),
        (format!("{INSTALL}; rm -r node_modules/a"), "node_modules/a".into()),
        (format!("{INSTALL}; rm node_modules/b/i.js"), "node_modules/b/i.js".into()),
        (format!("rm -r node_modules/a; {INSTALL}; mkdir node_modules/.vite"), String::new()),
        (format!("rm {SITE}/p/q.py; mkdir {SITE}/p/__pycache__"), format!("{SITE}/p/q.py")),
        (format!("rm {SITE}/p/q.py; {INSTALL}"), format!("{SITE}/p/q.py")),
        (format!("{INSTALL}; rm {SITE}/six.py"), format!("{SITE}/six.py")),
        (format!("rm -r {SITE}/p {SITE}/p-1.dist-info"), String::new()),
        (
            format!(
                "cd {SITE}; mkdir a-1.dist-info b-1.dist-info; mkfifo a-1.dist-info/RECORD; echo secret,, >$TMPDIR/r; ln -s $TMPDIR/r b-1.dist-info/RECORD"
            ),
            String::new(),
        ),
    ] {
        for place in [&[][..], &WORKTREE] {
            let world = world_with(INSTALLED);
            let options = [place, &["--verify", "true"]].concat();
            let made = launch(&world, &format!("echo x >n; {script}"), &options).ok();
            let warning = format!("these edits to dependencies are no part of the change: {wanted}");
            assert_eq!(warnings(&made), if wanted.is_empty() { "" } else { &warning }, "{script}");
            let said = world.text(&["verify", "claude"]).stderr;
            let verdict = format!("check passed, but with edits that do not land: {wanted}");
            assert_eq!(said.contains(&verdict), !wanted.is_empty(), "{said}");
            assert_contains(warnings(&world.run("apply claude").ok()), &[&wanted]);
        }
    }
}
