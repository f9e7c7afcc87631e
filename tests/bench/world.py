"""Scratch homes for both tools, a stand-in harness, and repositories of any size."""

import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measure import Command

ANSWER = "stand-in-answer"
FILES_PER_FOLDER = 15
FOLDERS_PER_FOLDER = 12
FILES_PER_PACK = 10_000


def message(text: str) -> str:
    return json.dumps({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})


STAND_IN = f"""#!/bin/sh
case $1 in --version) echo '2.1.0 (Claude Code)'; exit;; --help) exit;; esac
case $* in *--input-format*) read -r _;; *) while read -r _; do :; done;; esac
. "$0.body"
echo '{message(ANSWER)}'
echo '{json.dumps({"type": "result", "subtype": "success", "is_error": False, "result": ANSWER})}'
"""


@dataclass(frozen=True)
class Tool:
    program: Path
    env: dict[str, str]

    def command(self, repo: Path, *args: str, expect: str = ANSWER) -> Command:
        return Command([str(self.program), "--json", *args], repo, self.env, expect)

    def store(self, repo: Path) -> Path:
        """Where our tool keeps the repository's records. It does not exist before the first run."""
        stores = Path(self.env["HOME"]) / ".delegate/store"
        for project in stores.glob("*/project.json"):
            if json.loads(project.read_text())["root"] == str(repo):
                return project.parent
        return stores / "none"

    def forget(self, repo: Path) -> None:
        """Make the next run a first run, and let the disk settle after the last one."""
        home = Path(self.env["HOME"])
        for folder in filter(Path.exists, (home / ".cache", self.store(repo), repo / ".delegate")):
            # Not deleted: ext4 passes over recently freed inodes, which would slow the next copy severalfold.
            folder.rename(Path(tempfile.mkdtemp(dir=home.parent)) / "forgotten")
        os.sync()


class World:
    def __init__(self, root: Path, ours: Path, peer: Path, rounds: int | None) -> None:
        self.root, self._rounds = root, rounds
        self.bin = root / "bin"
        self.bin.mkdir()
        (self.bin / "git").symlink_to(shutil.which("git") or "/usr/bin/git")
        (self.bin / "claude").write_text(STAND_IN)
        (self.bin / "claude").chmod(0o755)
        self.harness("")
        self.ours, self.peer = Tool(ours, self._environment("ours")), Tool(peer, self._environment("peer"))

    def _environment(self, name: str) -> dict[str, str]:
        home, temp = self.root / f"{name}-home", self.root / f"{name}-tmp"
        home.mkdir()
        temp.mkdir()
        (home / ".gitconfig").write_text("[user]\nname = B\nemail = b@example.invalid\n[gc]\nauto = 0\n")
        return {
            "PATH": f"{self.bin}:/usr/bin:/bin",
            "HOME": str(home),
            "TMPDIR": str(temp),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def rounds(self, usual: int) -> int:
        return self._rounds or usual

    def harness(self, body: str) -> None:
        """Set the shell commands that the stand-in runs before it answers."""
        (self.bin / "claude.body").write_text(body)

    def git_command(self, repo: Path, *args: str) -> Command:
        return Command([str(self.bin / "git"), *args], repo, self.ours.env)

    def git(self, repo: Path, *args: str) -> str:
        return subprocess.check_output(self.git_command(repo, *args).argv, cwd=repo, env=self.ours.env, text=True)

    def repo(self, files: int, owner: str = "ours") -> Path:
        """A repository with five edits and a new file. Each tool owns one, so that neither reads the other's records."""
        repo = self.root / f"{owner}-{files}"
        if repo.exists():
            return repo
        paths = [repo / folder_of(number // FILES_PER_FOLDER) / f"file{number}.txt" for number in range(files)]
        sizes = random.Random(0)
        for number, path in enumerate(paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"a line of file number {number}\n" * sizes.randint(5, 200))
        # Git rehashes, on every status, a file that is no older than the index.
        time.sleep(1.1)
        self.git(repo, "init", "--quiet", "--initial-branch=main")
        # This writes packs, as a clone has, and no loose objects. It takes time quadratic in the size of a batch.
        for start in range(0, files, FILES_PER_PACK):
            batch = [str(path.relative_to(repo)) for path in paths[start : start + FILES_PER_PACK]]
            self.git(repo, "-c", "core.bigFileThreshold=1", "update-index", "--add", *batch)
        self.git(repo, "commit", "--quiet", "--message=files")
        for path in [*paths[:: files // 5], repo / "new.txt"]:
            with path.open("a") as file:
                file.write("an edit\n")
        os.sync()
        return repo


def folder_of(number: int) -> Path:
    """The numbered folder of a tree in which each has the same number of subfolders."""
    return folder_of((number - 1) // FOLDERS_PER_FOLDER) / f"dir{number}" if number else Path()
