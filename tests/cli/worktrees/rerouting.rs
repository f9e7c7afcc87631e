//! Whatever leads back into the source leads to the workspace, for the agent, the set-up and the check alike.

use std::process::Command;

use crate::support::work::*;
use crate::support::{Output, World, finish};

/// A package whose `total` is 3, and `venv DIR`, which makes a venv with a script `total` that prints it.
const SHOP: &str = r#"mkdir src/shop; echo 'total = 3' >src/shop/__init__.py; printf '.venv\n__pycache__\n' >>.gitignore
    git add .; git commit -qm shop
    venv() { python3 -m venv --without-pip "$1"; venv=$(cd "$1"; pwd); site=$(echo "$venv"/lib/*/site-packages)
        printf '#!%s/bin/python\nimport shop; print(shop.total)\n' "$venv" >"$venv/bin/total"; chmod +x "$venv/bin/total"; }"#;
const BY_PATH: &str = r#"echo "$PWD/src" >"$site/__editable__.shop.pth""#;
/// As setuptools does for a project that has no `src` folder.
const BY_FINDER: &str = r#"echo 'import __editable___shop_finder' >"$site/__editable__.shop.pth"
    cat >"$site/__editable___shop_finder.py" <<END
import importlib.util, sys
MAPPING = {'shop': '$PWD/src/shop'}
class Finder:
    def find_spec(name, *_):
        if name in MAPPING: return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')
sys.meta_path.append(Finder)
END"#;
const RAISE: &str = "echo 'total = 40' >src/shop/__init__.py";

fn shop(setup: &str) -> Option<World> {
    let world = World::new();
    let has_python = crate::support::has("python3", world.succeeds("python3 -c 'import venv'"));
    has_python.then(|| world.sh(&format!("{SHOP}\n{setup}"))).map(|_| world)
}

/// `delegate --json ARGS`, from a shell that has run `profile`.
fn from_shell(world: &World, profile: &str, args: &[&str]) -> Output {
    let mut command: Command = world.command("/bin/sh");
    command.args(["-ac", &format!("{profile}\nexec \"$0\" --json \"$@\""), env!("CARGO_BIN_EXE_delegate")]);
    finish(command.args(args))
}

fn work(world: &World, profile: &str, script: &str, options: &[&str]) -> Output {
    claude_does(world, script);
    from_shell(world, profile, &[&["claude", "work", "edit"], &WORKTREE[..], options].concat())
}

/// What a process in the workspace sees of `variables`, with W for the workspace, S for the source and R for the root.
fn seen(world: &World, variables: &str, args: &[&str]) -> String {
    let names: Vec<String> =
        variables.lines().map(|line| format!("\"${}\"", line.trim().split('=').next().unwrap())).collect();
    let shorten = format!("s|$WORKSPACE_ROOT|W|g; s|{}|S|g; s|{}|R|g", world.repo.display(), world.root.display());
    world.claude(&format!("answer \"$(echo {} | sed \"{shorten}\")\"", names.join(" ")));
    from_shell(world, variables, args).answer()
}

const IN_WORKTREE: [&str; 5] = ["--isolation", "worktree", "claude", "work", "edit"];

#[test]
fn variables_lead_into_the_worktree_and_no_others_change() {
    let world = world_with("ln -s repo ../alias; mkdir ../repo2");
    let variables = r#"LIST=/usr/lib:$PWD/src::$PWD:$PWD/not/yet/:relative
        ALIASED=${PWD%/*}/alias/src
        BESIDE=${PWD}2:$PWD/../repo2
        URL=sqlite://$PWD/db
        CFLAGS="-O2 -I$PWD/src"
        GIT_TEMPLATE_DIR=$PWD/src
        CLAUDE_CONFIG_DIR=$PWD/.claude
        GOOGLE_APPLICATION_CREDENTIALS=$PWD/.env"#;
    let wanted =
        "/usr/lib:W/src::W:W/not/yet/:relative W/src S2:S/../repo2 sqlite://W/db -O2 -IW/src S/src S/.claude S/.env";
    assert_eq!(seen(&world, variables, &IN_WORKTREE), wanted);
    assert_eq!(seen(&world, variables, &["resume", "claude", "more"]), wanted);
    assert_eq!(seen(&world, "LIST=$PWD/src", &["claude", "work", "edit"]), "W/src");
}

#[test]
fn a_safe_copy_borrows_only_what_it_does_not_have() {
    let world = world_with("echo tools >>.gitignore; mkdir tools");
    assert_eq!(seen(&world, "LIST=$PWD/src:$PWD/tools", &["claude", "safe", "review"]), "W/src:S/tools");
}

#[test]
fn a_repository_that_holds_the_home_folder_keeps_its_tools() {
    let mut world = world_with(
        "cd; git init -q; mkdir bin lib; touch lib/x; echo '*' >.gitignore; git add -f lib; git commit -qm x",
    );
    world.repo = world.home.clone();
    assert_eq!(seen(&world, "LIST=$PWD/bin:$PWD/lib\nHOME=$PWD", &IN_WORKTREE), "S/bin:W/lib S");
}

#[test]
fn the_set_up_and_the_check_run_the_worktrees_own_tools() {
    let world = world_with("mkdir bin; printf '#!/bin/sh\\necho \"$0\"\\n' >bin/tool; chmod +x bin/tool");
    let check = r#"test "$(tool)" = "$PWD/bin/tool""#;
    work(&world, "PATH=$PWD/bin:$PATH", check, &["--setup", check, "--verify", check]).ok();
}

#[test]
fn a_shared_cargo_folder_gives_way_to_the_worktrees_own() {
    let world = World::new();
    for (given, wanted) in [("$HOME/t", "W/.delegate/target"), ("$PWD/t", "W/t"), ("t", "t"), ("", "")] {
        let echoed = seen(&world, &format!("CARGO_TARGET_DIR={given}\nPWD=$PWD"), &IN_WORKTREE);
        assert_eq!(echoed.trim_end_matches('W').trim(), wanted);
    }
    world.write("home/.cargo/config.toml", "[build]\ntarget-dir = \"/var/cache/target\"\n");
    let build = r#"mkdir "$CARGO_TARGET_DIR"; touch "$CARGO_TARGET_DIR/out"; test -z "$(git status --short)""#;
    assert_eq!(changed(&in_worktree(&world, build)), "");
    world.run("worktree remove claude").ok();
}

#[test]
fn an_editable_install_imports_the_worktrees_code() {
    for (venv, install) in
        [(".venv", BY_PATH), (".venv", BY_FINDER), ("unignored", BY_PATH), ("../env", BY_PATH), ("../env", BY_FINDER)]
    {
        let Some(world) = shop(&format!("venv {venv}; rm -f {venv}/.gitignore\n{install}")) else { return };
        let (activate, users) = (format!(". {venv}/bin/activate"), world.repo.join(venv));
        world.sh(&format!("{activate}; total"));
        let before = tree(&users);
        let check =
            r#"test $(total) = 40; touch "$VIRTUAL_ENV/mine"; . "$VIRTUAL_ENV/bin/activate"; test $(total) = 40"#;
        let made = work(&world, &activate, RAISE, &["--verify", &format!("set -e; {check}")]).ok();
        assert_eq!(changed(&made), "M src/shop/__init__.py", "{venv}");
        claude_does(&world, check);
        from_shell(&world, &activate, &["resume", "claude", "more"]).ok();
        assert_eq!(tree(&users), before, "{venv}");
    }
}

#[test]
fn a_venv_works_in_a_worktree_whose_path_has_a_space() {
    let Some(world) = shop(&format!("venv .venv; {BY_PATH}")) else { return };
    world.config(&serde_json::json!({"worktrees": {"dataHome": "~/my worktrees"}}));
    work(&world, "", RAISE, &["--verify", "test $(.venv/bin/total) = 40"]).ok();
}

#[test]
fn a_venv_of_the_main_checkout_serves_a_linked_one() {
    let Some(mut world) = shop(&format!("venv .venv; {BY_PATH}; git worktree add -q ../linked")) else { return };
    world.repo = world.root.join("linked");
    work(&world, ". ../repo/.venv/bin/activate", RAISE, &["--verify", "test $(total) = 40"]).ok();
}

#[test]
fn a_set_up_installs_into_a_copy_of_the_users_venv() {
    let Some(world) = shop("venv ../env") else { return };
    let before = tree(&world.root.join("env"));
    let setup = format!("site=$(python -c 'import site; print(site.getsitepackages()[0])'); {BY_PATH}");
    let on_path = "PATH=${PWD%/*}/env/bin:$PATH";
    work(&world, on_path, RAISE, &["--setup", &setup, "--verify", "test $(total) = 40"]).ok();
    assert_eq!(tree(&world.root.join("env")), before);
    // With no set-up, a venv that has nothing to do with the source is not copied.
    work(&world, on_path, &format!("test $(command -v total) = {}/env/bin/total", world.root.display()), &[]).ok();
}

#[test]
fn an_editable_install_that_is_not_copied_is_overridden() {
    for install in [BY_PATH, BY_FINDER] {
        let for_user = format!("site=$(python3 -m site --user-site); mkdir -p \"$site\"\n{install}");
        let Some(world) = shop(&for_user) else { return };
        work(&world, "", RAISE, &["--verify", "python3 -c 'import shop; assert shop.total == 40'"]).ok();

        let Some(world) = shop(&format!("venv .venv\n{install}")) else { return };
        world.claude(&format!("{RAISE}; answer $(total)"));
        assert_eq!(from_shell(&world, ". .venv/bin/activate", &["claude", "safe", "review"]).answer(), "40");
    }
}

#[test]
fn a_package_that_needs_an_ignored_module_still_imports_in_a_safe_copy() {
    let needs = "echo _version.py >>.gitignore; touch src/shop/_version.py; echo 'from . import _version' >>src/shop/__init__.py";
    let Some(world) = shop(&format!("venv .venv; {BY_PATH}; {needs}")) else { return };
    world.claude("answer $(total)");
    assert_eq!(from_shell(&world, ". .venv/bin/activate", &["claude", "safe", "review"]).answer(), "3");
}

#[test]
fn a_check_that_gets_to_the_checkout_some_other_way_still_tests_the_worktree() {
    let world = world_with("echo .env >.worktreeinclude; echo \"FILE=$PWD/b.txt\" >.env");
    let root = world.repo.display();
    for check in [
        format!("cd {root} && grep agent b.txt"),
        format!("grep agent '{root}/b.txt'"),
        ". ./.env; grep agent $FILE".to_owned(),
    ] {
        let passed = launch(&world, "echo agent >b.txt", &["--isolation", "worktree", "--verify", &check]).ok();
        assert_eq!(passed["verify"]["command"], check);
    }
    world.sh("rm .worktreeinclude");
    launch(&world, "test -e .env", &["--isolation", "worktree", "--setup", &format!("cp {root}/.env .")]).ok();
}

#[test]
fn an_editable_install_in_a_venv_that_is_not_active_is_overridden() {
    let world = world_with(
        "mkdir -p ../tool/bin ../tool/lib/python3/site-packages; touch ../tool/pyvenv.cfg
        echo $PWD/src >../tool/lib/python3/site-packages/a.pth
        printf '#!/bin/sh\\necho $PYTHONPATH' >../tool/bin/cli; chmod +x ../tool/bin/cli; ln -s ../tool/bin/cli ../bin/cli",
    );
    let made = launch(&world, "", &["--isolation", "worktree", "--verify", "cli"]).ok();
    assert_eq!(made["verify"]["outputTail"].as_str(), folder(&made).join("src").to_str());
}

#[test]
fn a_dependency_that_is_linked_to_its_sources_follows_the_worktrees() {
    let installed = "node_modules/.pnpm/lib@file+src/node_modules/lib";
    let world = world_with(&format!("echo node_modules >>.gitignore; mkdir -p {installed}; ln src/c.txt {installed}"));
    launch(
        &world,
        "echo agent >>src/c.txt",
        &["--isolation", "worktree", "--verify", &format!("grep agent {installed}/c.txt")],
    )
    .ok();
    assert_eq!(world.read("src/c.txt"), "c\n");
}

/// A build backend that needs no download, and installs `src` as editable.
const BACKEND: &str = r#"printf '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n' >pyproject.toml
    cat >backend.py <<END
import os, zipfile
def build_editable(folder, *_, **__):
    with zipfile.ZipFile(folder + '/shop-1-py3-none-any.whl', 'w') as wheel:
        wheel.writestr('shop.pth', os.path.abspath('src'))
        wheel.writestr('shop-1.dist-info/METADATA', 'Metadata-Version: 2.1\nName: shop\nVersion: 1\n')
        wheel.writestr('shop-1.dist-info/WHEEL', 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n')
        wheel.writestr('shop-1.dist-info/RECORD', '')
    return 'shop-1-py3-none-any.whl'
END"#;

#[test]
fn pip_installs_into_the_worktree_when_no_venv_is_active() {
    let for_user = r#"site=$(python3 -m site --user-site); mkdir -p "$site" ~/.local/bin; touch "$site/mine.py"
        printf '#!%s\nimport mine, shop; print(shop.total)\n' "$(command -v python3)" >~/.local/bin/total
        chmod +x ~/.local/bin/total"#;
    let Some(world) = shop(&format!("{for_user}\n{BACKEND}")) else { return };
    if !world.can("pip --version") {
        return;
    }
    let before = tree(&world.home.join(".local"));
    for install in ["pip install", "python3 -m pip install --user"] {
        // Whatever goes wrong, this machine's own Python must not get the package.
        let setup = format!("PIP_REQUIRE_VIRTUALENV=1 {install} --no-index --no-build-isolation -e .");
        let options = ["--setup", &setup, "--verify", "test $(total) = 40"];
        let made = work(&world, "PATH=$HOME/.local/bin:$PATH PYTHONDONTWRITEBYTECODE=1", RAISE, &options).ok();
        assert_eq!(
            (changed(&made).as_str(), tree(&world.home.join(".local"))),
            ("M src/shop/__init__.py", before.clone())
        );
        world.run("worktree remove claude --discard-uncommitted").ok();
    }
}
