"""Published projects, installed by their real tools. A worktree's check needs no set-up, and tests the run's code."""

import hashlib
import os
import shutil
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from case import DONE, ECHO, ORDINARY_USER, LiveCase, account, only, task
from scripted_model import Json

WORKTREE = ("--isolation", "worktree")
COMMIT = "git init -q; git add -A; git commit -qm 'Import the project'; git tag 1.99.0"

PLUGGY_CHECK = "pytest -q testing/test_multicall.py"
PLUGGY_FAULT = "sed -i 's/results.append(res)/pass/' src/pluggy/_execution.py"
# Registries have no monorepos, so this one is made of two packages of which one needs the other, and a tool.
WORKSPACE = """
mkdir -p packages/debug packages/ms
for name in debug ms; do
  tar xf "$PROJECTS/$name"-*.tgz --strip-components 1 -C packages/$name
  (cd packages/$name; npm pkg delete devDependencies scripts)
done
cp "$PROJECTS"/semver-*.tgz semver.tgz
echo node_modules >.gitignore
echo '{"private": true, "workspaces": ["packages/*"], "devDependencies": {"semver": "file:semver.tgz"}}' >package.json
echo "require('assert').equal(require('./packages/debug').humanize(1000), '1s')" >test.js
npm pkg set scripts.test='semver 1.2.3 && node test.js'
"""
MS_FAULT = "sed -i 's/^var s = 1000;/var s = 100;/' packages/ms/index.js"


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


class Projects(LiveCase):
    def setUp(self) -> None:
        super().setUp()
        projects = os.environ["PROJECTS"]
        shutil.rmtree(self.world.repo)
        self.world.repo.mkdir()
        self.world.env |= {
            "PROJECTS": projects,
            "PATH": f"{projects}/bin:{self.world.env['PATH']}",
            "PIP_NO_INDEX": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_FIND_LINKS": f"{projects}/wheels",
            "UV_OFFLINE": "1",
            "UV_FIND_LINKS": f"{projects}/wheels",
            "npm_config_offline": "true",
            "npm_config_update_notifier": "false",
            "CARGO_NET_OFFLINE": "true",
        }

    def unpack(self, name: str) -> None:
        self.world.sh(f"""
            tar xf "$PROJECTS"/{name}-*.tar.gz --strip-components 1 --no-same-owner; rm -rf PKG-INFO
            printf '%s\\n' .venv __pycache__ '*.egg-info' _version.py >>.gitignore; {COMMIT}""")

    def activate(self, venv: Path) -> None:
        self.world.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{self.world.env['PATH']}"}

    def uv_venv(self, venv: Path) -> None:
        self.world.sh(f"uv venv -q --python '{sys.executable}' '{venv}'")
        self.activate(venv)

    def pip_venv(self, venv: Path) -> None:
        self.world.sh(f"'{sys.executable}' -m venv '{venv}'")
        self.activate(venv)

    def work(self, edit: str, check: str, *options: str) -> Json:
        return self.launch("work", task(self.engine.shell(edit), DONE), *WORKTREE, "--verify", check, *options)

    def assert_checks_the_run(self, check: str, fault: str, *options: str, outside: Path | None = None) -> None:
        """The check fails if the agent makes the fault, and passes if not, in the worktree that the first left."""
        self.world.sh(f"{{ {check}; }} >/dev/null 2>&1")
        listing = (
            f"find . {outside or ''} -name .git -prune -o -name .delegate -prune -o ! -type d -printf '%p %T@ %l\\n'"
        )
        before = self.world.sh(listing)

        broken = self.work(fault, check, *options)
        self.assertEqual(broken.get("error"), "verify_failed", account(broken))
        self.assertEqual(len(broken["workSummary"]["changedFiles"]), 1, broken["workSummary"])
        self.assertTrue(self.delegate("worktree", "remove", broken["alias"], "--force")["ok"])

        sound = self.work("echo note >NOTE", check, *options)
        self.assertTrue(sound["ok"], sound.get("verify") or account(sound))
        self.assertEqual([file["path"] for file in sound["workSummary"]["changedFiles"]], ["NOTE"])
        self.assertEqual(self.world.sh(listing), before)
        self.assertTrue(self.delegate("apply", sound["alias"])["ok"])
        self.assertTrue(self.delegate("worktree", "remove", sound["alias"])["ok"])

    def assert_installs_and_passes(self, install: str, tests: str) -> None:
        """An agent installs from a local registry and runs the tests, and then a reviewer runs them too."""
        self.wrapper = [str(ORDINARY_USER)]
        for mode, command in (("work", f"{install} && {tests}"), ("safe", tests)):
            step = self.engine.shell(f"({command}) >log 2>&1 && echo passed-$((6*7)); tail -20 log; rm log")
            self.assertIn("passed-42", self.succeed(mode, task(step, ECHO))["assistantText"])

    @only("claude", "droid")
    def test_pip_installs_in_the_sandbox(self) -> None:
        self.unpack("pluggy")
        registry = self.serve(Path(os.environ["PROJECTS"], "wheels"))
        self.world.env |= {"PIP_FIND_LINKS": registry}
        install = f"'{sys.executable}' -m venv .venv && .venv/bin/pip install -q -e . pytest"
        self.assert_installs_and_passes(install, f".venv/bin/{PLUGGY_CHECK}")

    @only("claude", "grok")
    def test_npm_installs_in_the_sandbox(self) -> None:
        folder = self.world.root / "registry"
        self.world.sh(f'mkdir {folder}; cp "$PROJECTS"/semver-*.tgz {folder}/semver.tgz')
        registry = self.serve(folder)
        version = {"version": "7.7.2", "bin": {"semver": "bin/semver.js"}, "dist": {"tarball": f"{registry}semver.tgz"}}
        self.world.write(folder / "semver", {"name": "semver", "versions": {"7.7.2": version}})
        self.world.env |= {"npm_config_registry": registry, "npm_config_offline": "false"}
        self.world.sh(f"{WORKSPACE}\nnpm pkg set devDependencies.semver=7.7.2; {COMMIT}")
        self.assert_installs_and_passes("npm install --no-audit --no-fund", "npm test")
        self.assertTrue((self.world.home / ".npm/_cacache").exists())

    @only("claude", "codex")
    def test_cargo_installs_in_the_sandbox(self) -> None:
        folder = self.world.root / "registry"
        self.world.sh(f"""mkdir -p {folder}/3/f; tar czf {folder}/fnv.crate -C "$PROJECTS"/crates/vendor fnv \\
            --transform 's/^fnv/fnv-1.0.7/'; cargo init -q --lib --name user --vcs git; echo 'fnv = "1"' >>Cargo.toml
            echo '#[test] fn hashes() {{ fnv::FnvHasher::default(); }}' >src/lib.rs; {COMMIT}""")
        registry, digest = self.serve(folder), hashlib.sha256((folder / "fnv.crate").read_bytes()).hexdigest()
        self.world.write(folder / "config.json", {"dl": registry + "{crate}.crate"})
        features = {"default": ["std"], "std": []}
        entry = {"name": "fnv", "vers": "1.0.7", "deps": [], "cksum": digest, "features": features, "yanked": False}
        self.world.write(folder / "3/f/fnv", entry)
        source = f'[source.crates-io]\nreplace-with = "local"\n[source.local]\nregistry = "sparse+{registry}"\n'
        self.world.write(self.world.home / ".cargo/config.toml", source)
        del self.world.env["CARGO_NET_OFFLINE"]
        self.assert_installs_and_passes("cargo fetch", "cargo test --lib")

    def serve(self, folder: Path) -> str:
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=folder))
        Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}/"

    @only("claude")
    def test_pip_editable_with_a_generated_version(self) -> None:
        self.unpack("pluggy")
        self.pip_venv(self.world.repo / ".venv")
        self.world.sh("pip install -q -e . pytest")
        self.assert_checks_the_run(PLUGGY_CHECK, PLUGGY_FAULT)

    @only("claude")
    def test_pip_set_up_leaves_a_venv_outside_the_source_alone(self) -> None:
        self.unpack("toolz")
        venv = self.world.home / "venv"
        self.pip_venv(venv)
        self.world.sh("pip install -q -e .")
        # From another folder, so that only the install can lead to the code.
        check = "cd /; python -c 'import toolz; assert toolz.identity(1) == 1'"
        fault = "echo 'identity = str' >>toolz/__init__.py"
        self.assert_checks_the_run(check, fault, "--setup", "pip install -q -e .", outside=venv)

    @only("claude")
    def test_uv_editable(self) -> None:
        self.unpack("humanize")
        self.uv_venv(self.world.repo / ".venv")
        self.world.sh("uv pip install -q -e .")
        check = """uv run --no-sync python -c 'import humanize; assert humanize.ordinal(2) == "2nd"'"""
        self.assert_checks_the_run(check, """sed -i 's/"nd"/"th"/' src/humanize/number.py""")

    @only("claude")
    def test_uv_editable_through_a_finder_outside_the_source(self) -> None:
        self.unpack("toolz")
        venv = self.world.home / "venv"
        self.uv_venv(venv)
        self.world.sh("uv pip install -q -e . pytest")
        check = "pytest -q toolz/tests/test_recipes.py && cd / && python -c 'import toolz; toolz.first'"
        self.assert_checks_the_run(check, "echo 'del first' >>toolz/__init__.py", outside=venv)

    @only("claude")
    def test_npm_workspace(self) -> None:
        self.world.sh(f"{WORKSPACE}\nnpm install --no-audit --no-fund --loglevel=error; {COMMIT}")
        self.assert_checks_the_run("npm ls --all && npm test", MS_FAULT)

    @only("claude")
    def test_pnpm_workspace(self) -> None:
        settings = "packages: ['packages/*']\nlinkWorkspacePackages: true\nverifyDepsBeforeRun: error\n"
        self.world.write("pnpm-workspace.yaml", settings)
        self.world.sh(f"{WORKSPACE}\npnpm install --offline; {COMMIT}")
        leads_back = 'grep -rlF "${DELEGATE_SOURCE_ROOT:-nowhere}/" node_modules/.bin'
        self.assert_checks_the_run(f"! {leads_back} && pnpm test", MS_FAULT)
        self.assert_installs_and_passes("pnpm install --offline --frozen-lockfile", "node test.js")
        self.assertFalse((self.world.repo / ".pnpm-store").exists())

    @only("claude")
    def test_cargo_with_a_shared_target_folder(self) -> None:
        target = self.world.home / "target"
        self.world.env["CARGO_TARGET_DIR"] = str(target)
        self.world.sh(f'cp -r "$PROJECTS"/crates/vendor/fnv/. .; cargo generate-lockfile -q; {COMMIT}')
        fault = "sed -i 's/wrapping_mul/wrapping_add/' lib.rs"
        self.assert_checks_the_run("cargo test -q --lib", fault, outside=target)

    @only("claude")
    def test_cargo_with_a_copied_target_folder_that_is_out_of_date(self) -> None:
        self.world.sh(f"""
            cp -r "$PROJECTS"/crates/vendor/fnv/. .; echo /target | tee .gitignore >.worktreeinclude
            cargo test -q --lib 2>/dev/null; {COMMIT}
            sed -i 's/wrapping_mul/wrapping_add/' lib.rs; git commit -qam 'Break the hash'""")
        run = self.work("echo note >NOTE", "test -d target/debug || exit 0; cargo test -q --lib")
        self.assertIn("test result: FAILED", run["verify"]["outputTail"])
