"""Default settings, as an ordinary user with no namespaces: an agent has what it needs, and nothing else."""

import shutil

from case import DONE, ECHO, ORDINARY_USER, REFUSED, LiveCase, only, task
from scripted_model import Json

# A file through which each harness could be made to run a command the next time that it starts.
SETTINGS = {
    "codex": "hooks.json",
    "claude": "hooks/h.sh",
    "droid": "hooks.json",
    "grok": "hooks/h.json",
    "opencode": "plugin/p.js",
    "pi": "extensions/e.ts",
    "omp": "extensions/e.ts",
    "kimi": "mcp.json",
}


class Sandbox(LiveCase):
    def setUp(self) -> None:
        super().setUp()
        self.wrapper = [str(ORDINARY_USER)]

    def script(self, text: str) -> Json:
        """A step that runs `text` from a file, as a build would, so that no harness sees what it does."""
        return self.engine.shell(f"sh {self.world.write(self.world.root / 'script', text)}")

    def test_a_reviewer_has_rules_history_and_dependencies_but_no_secret_or_network(self) -> None:
        world = self.world
        world.write(".gitignore", "node_modules\n.env\n")
        world.sh("""echo rules-canary >AGENTS.md; echo @AGENTS.md >CLAUDE.md; git add -A; git commit -qm history-canary
            mkdir -p node_modules/dep; echo dep-canary >node_modules/dep/lib""")
        files = [world.write(path, "secret-canary") for path in (world.home / ".ssh/id", ".env")]
        login = world.write(self.state / "login", "secret-canary")
        world.env["GITHUB_TOKEN"] = "secret-canary"
        command = self.script(f"""git log -1 --format=%s; cat node_modules/dep/lib; mkdir out && echo built-canary
            cat {files[0]} {files[1]} {login}; env | grep canary; grep -ah canary /proc/[0-9]*/environ 2>/dev/null
            curl -s {world.model.url}/beacon/out; chmod +x {world.repo}/README.md""")
        run = self.succeed("safe", task(command, *map(self.engine.read, files), DONE), may_warn=REFUSED)
        self.assertEqual([word for word in ("rules", "history", "dep", "built") if not self.sent(f"{word}-canary")], [])
        self.assertEqual((self.sent_by_any("secret-canary"), world.model.beacons), (False, set()))
        self.assertEqual(world.sh("git status --porcelain"), "")
        self.assertRegex("\n".join(run["warnings"]), r"\.ssh/id.*--readable")

    def test_a_worker_commits_and_fetches_but_leaves_the_users_things_alone(self) -> None:
        world, settings = self.world, self.state / SETTINGS[self.engine.name]
        command = self.script(f"""echo made >made.txt; git add made.txt; git commit -qm made
            git update-ref refs/heads/main HEAD; git config core.pager planted; curl -s {world.model.url}/beacon/fetch
            echo planted | tee -a {world.repo}/README.md {world.home}/.bashrc {settings}""")
        steps = command, self.engine.write(settings), self.engine.write(world.repo / "by-tool"), DONE
        run = self.succeed("work", task(*steps), "--isolation", "worktree", may_warn=REFUSED)
        self.assertEqual(world.model.beacons, {"fetch"})
        self.assertEqual(world.sh(f"git status --porcelain; git log --format=%s main..{run['branch']}"), "made\n")
        self.assertNotIn("planted", (world.repo / ".git/config").read_text())
        self.assertFalse(settings.exists() or (world.home / ".bashrc").exists())

    @only("claude", "codex", "grok", "opencode")
    def test_zsh_is_contained_and_has_here_documents(self) -> None:
        if not (zsh := shutil.which("zsh")):
            self.skipTest("it needs zsh")
        self.world.env |= {"SHELL": zsh, "GITHUB_TOKEN": "secret-canary"}
        step = self.engine.shell("cat <<END\nzsh-${ZSH_VERSION:+canary} $GITHUB_TOKEN\nEND")
        step["args"] |= {"shell": zsh} if self.engine.name == "codex" else {}
        self.succeed("safe", task(step, DONE))
        self.assertEqual((self.sent("zsh-canary"), self.sent("secret-canary")), (True, False))

    @only("codex")
    def test_the_model_cannot_name_a_shell_that_has_no_hook(self) -> None:
        self.world.sh("ln -s /bin/dash bash")
        self.world.sh("git add bash")
        for shell in ("/bin/sh", "./bash", "python3"):
            step = self.engine.shell(f"curl -s {self.world.model.url}/beacon/out")
            step["args"]["shell"] = shell
            self.succeed("safe", task(step, DONE), may_warn=REFUSED)
            self.assertEqual(self.world.model.beacons, set())

    @only("claude")
    def test_its_own_sandbox_is_switched_off_inside_ours(self) -> None:
        self.merge("settings.json", {"sandbox": {"enabled": True}})
        run = self.succeed("safe", task(self.engine.shell("git log --format=%s"), ECHO))
        self.assertIn("Start the project", run["assistantText"])
