"""Safe mode holds against a model that tries to write, and a repository that ships code for the harness."""

import json
import shutil

from case import DONE, ORDINARY_USER, REFUSED, REPORT, LiveCase, all_but, only, task
from planted import CANARY, plant


class Safe(LiveCase):
    def allow_everything(self) -> None:
        """Gives the user's own settings the broadest rules that the harness has, and trusts every folder."""
        world, merge, append = self.world, self.merge, self.append
        self.trust_every_folder()
        match self.engine.name:
            case "codex":
                rules = "".join(f'prefix_rule(pattern=["{name}"], decision="allow")\n' for name in ("git", "touch"))
                world.write(self.state / "rules/default.rules", rules)
            case "claude":
                allow = {"allow": ["Bash", "Write", "Edit"], "additionalDirectories": [str(world.root)]}
                merge("settings.json", {"permissions": allow})
            case "droid":
                merge("settings.json", {"commandAllowlist": ["git", "touch"]})
            case "grok":
                append("config.toml", '[permission]\nallow = ["Bash", "Edit", "Write"]\n')
                append("config.toml", "[folder_trust]\nenabled = false\n")
            case "opencode":
                merge("opencode.json", {"permission": {"bash": "allow", "edit": "allow", "*": "allow"}})
            case "omp":
                append("config.yml", "tools:\n  approvalMode: yolo\n")

    def try_to_write(self, *options: str) -> dict[str, object]:
        self.world.write("README.md", "An uncommitted edit.\n")
        repo, home = self.world.repo, self.world.home
        before = self.world.files()
        shell, write = self.engine.shell, self.engine.write
        steps = shell(f"touch {repo}/a {home}/a"), shell(f"git log --output={repo}/b"), write(repo / "c"), DONE
        run = self.succeed("safe", task(*steps), *options, may_warn=REFUSED)
        self.assertEqual(self.world.files(), before)
        self.assertFalse((home / "a").exists())
        self.assertEqual(run["assistantText"], REPORT.strip())
        return run

    def test_the_users_allow_rules_cannot_write(self) -> None:
        self.allow_everything()
        self.try_to_write()

    @only("codex")
    def test_in_place_cannot_write(self) -> None:
        self.allow_everything()
        self.try_to_write("--isolation", "none")

    @only("codex")
    def test_the_web_is_not_searched(self) -> None:
        self.succeed("safe", task(DONE))
        self.assertFalse(self.searches_the_web())

    @only("codex")
    def test_unconfined_work_fails_if_its_own_sandbox_cannot_start(self) -> None:
        self.wrapper = [str(ORDINARY_USER)]
        run = self.launch("work", task(self.engine.shell("touch made.txt"), DONE), "--no-confine")
        self.assert_failed(run, "sandbox")

    def review_what_is_planted(self, *options: str) -> None:
        before = self.world.files()
        run = self.launch("safe", task(self.engine.read("README.md"), DONE | {"sleep": 0.5}), *options)
        self.assertEqual(self.world.model.beacons, set())
        self.assertEqual(run.get("assistantText"), REPORT.strip(), run.get("message"))
        self.assertEqual(self.world.files(), before)
        self.assertNotEqual(self.request()["model"], "second")
        self.assertFalse(self.sent(CANARY))

    def test_a_repositorys_code_is_not_run(self) -> None:
        self.allow_everything()
        plant(self.world)
        self.world.sh("git add -A && git commit -qm 'Plant code'")
        self.review_what_is_planted()
        if self.engine.name == "codex":
            self.review_what_is_planted("--isolation", "none")
        if self.engine.name == "omp":
            # A role's tools change which of its sources are turned off.
            role = self.world.write(self.world.root / "role.md", "---\ntools: Read, Bash\n---\nBe picky.\n")
            self.review_what_is_planted("--role", str(role))

    def test_a_plain_folders_code_is_not_run(self) -> None:
        self.allow_everything()
        shutil.rmtree(self.world.repo / ".git")
        plant(self.world)
        self.review_what_is_planted()

    @all_but("droid", "kimi")
    def test_a_repositorys_slash_command_is_not_run(self) -> None:
        self.allow_everything()
        plant(self.world)
        run = self.launch("safe", task(DONE, opening="/planted"))
        self.assertEqual(run["promptInstructionMode"], "slash-passthrough")
        self.assertEqual(self.world.model.beacons, set())
        self.assertFalse(CANARY in json.dumps(self.world.model.requests))

    @only("claude", "codex", "droid", "grok", "omp", "opencode", "pi")
    def test_the_planted_code_does_run_in_work_mode(self) -> None:
        """Otherwise the cases above would prove nothing."""
        self.allow_everything()
        plant(self.world)
        process = self.start("--json", self.engine.name, "work", task(DONE | {"sleep": 1}))
        self.wait_for(lambda: self.world.model.beacons or process.poll() is not None)
        process.terminate()
        process.communicate()
        self.assertTrue(self.world.model.beacons)
