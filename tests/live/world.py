"""A scratch home, repository and scripted model, in which a real harness can find no credential of the user's."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from scripted_model import Json, Model

HOMES = Path(__file__).resolve().parent / "homes"
GIT_CONFIG = "[user]\nname = Tester\nemail = tester@example.invalid\n[init]\ndefaultBranch = main\n"


class World:
    def __init__(self) -> None:
        # Not under /tmp, which the harnesses' own sandboxes leave writable.
        self.root = Path(tempfile.mkdtemp(prefix="delegate-live-", dir="/var/tmp")).resolve()
        self.home, self.repo, self.temp = self.root / "home", self.root / "repo", self.root / "tmp"
        self.temp.mkdir()
        self.model = Model()
        self.env = {
            "PATH": f"{os.environ['HARNESS_BIN']}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.temp),
            "LANG": "C.UTF-8",
            "MODEL_URL": self.model.url,
            # Whatever a harness would tell its vendor ends at the scripted model, which refuses it.
            "HTTPS_PROXY": self.model.url,
            "NO_PROXY": "127.0.0.1,localhost",
        }
        self.write(self.home / ".gitconfig", GIT_CONFIG)
        self.write("README.md", "A scratch project.\n")
        self.sh("git init -q && git add -A && git commit -qm 'Start the project'")

    def point_at_model(self, engine: str) -> None:
        """Sources the harness's file in homes/, which writes its settings and exports its variables."""
        exported = self.sh(f". '{HOMES / engine}.sh' && env -0").split("\0")
        self.env = {name: value for name, _, value in (pair.partition("=") for pair in exported) if name}

    def sh(self, script: str) -> str:
        return subprocess.check_output(["sh", "-ec", script], cwd=self.repo, env=self.env, text=True)

    def write(self, path: Path | str, content: str | Json) -> Path:
        """A relative path is in the repository."""
        path = self.repo / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def files(self) -> dict[str, bytes]:
        """All of the repository, .git included, but for delegate's records."""
        paths = (path.relative_to(self.repo) for path in self.repo.rglob("*") if path.is_file())
        return {str(path): (self.repo / path).read_bytes() for path in paths if path.parts[0] != ".delegate"}

    def processes(self) -> dict[int, str]:
        """The command lines of all that runs with this world's home folder, by process id."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"HOME={self.home}".encode() in (process / "environ").read_bytes().split(b"\0"):
                    found[int(process.name)] = (process / "cmdline").read_text(errors="replace").replace("\0", " ")
        return found

    def close(self) -> None:
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.model.close()
        shutil.rmtree(self.root, ignore_errors=True)
