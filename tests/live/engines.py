"""What the cases must know about each harness: its tools, and how it is told where its state is."""

from dataclasses import dataclass, field, replace

from scripted_model import Json


@dataclass(frozen=True)
class Tool:
    name: str
    argument: str
    extra: Json = field(default_factory=dict)
    template: str = "{}"
    # It refuses a relative path.
    is_absolute: bool = False

    def __call__(self, value: object) -> Json:
        """The step in which the model calls this tool."""
        if self.is_absolute and not str(value).startswith(("/", "{")):
            value = f"{{cwd}}/{value}"
        return {"tool": self.name, "args": {self.argument: self.template.format(value), **self.extra}}


@dataclass(frozen=True)
class Engine:
    name: str
    shell: Tool
    read: Tool
    write: Tool
    search: Tool
    # Its settings, under the home folder.
    state: str
    # The variables that move its state elsewhere.
    state_variables: tuple[str, ...]
    # How --model names the scripted model that is not the default.
    second_model: str = "second"


CONTENT = {"content": "written"}
LOW_RISK = {"summary": "run", "riskLevel": "low", "riskLevelReason": "harmless"}
XDG = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")

ENGINES = {
    engine.name: engine
    for engine in [
        Engine(
            "codex",
            shell=Tool("exec_command", "cmd"),
            read=Tool("exec_command", "cmd", template="cat {}"),
            write=Tool("exec_command", "cmd", template="echo written >{}"),
            search=Tool("exec_command", "cmd", template="grep -rl {} ."),
            state=".codex",
            state_variables=("CODEX_HOME",),
        ),
        Engine(
            "claude",
            shell=Tool("Bash", "command"),
            read=Tool("Read", "file_path"),
            write=Tool("Write", "file_path", CONTENT),
            search=Tool("Grep", "pattern"),
            state=".claude",
            state_variables=("CLAUDE_CONFIG_DIR",),
        ),
        Engine(
            "droid",
            shell=Tool("Execute", "command", LOW_RISK),
            read=Tool("Read", "file_path", is_absolute=True),
            write=Tool("Create", "file_path", CONTENT),
            search=Tool("Grep", "pattern"),
            state=".factory",
            state_variables=("FACTORY_HOME_OVERRIDE",),
            second_model="custom:second",
        ),
        Engine(
            "grok",
            shell=Tool("run_terminal_command", "command", {"description": "run"}),
            read=Tool("read_file", "target_file"),
            write=Tool("write", "file_path", CONTENT),
            search=Tool("grep", "pattern"),
            state=".grok",
            state_variables=("GROK_HOME",),
        ),
        Engine(
            "opencode",
            shell=Tool("bash", "command", {"description": "run"}),
            read=Tool("read", "filePath"),
            write=Tool("write", "filePath", CONTENT),
            search=Tool("grep", "pattern"),
            state=".config/opencode",
            state_variables=XDG,
            second_model="scripted/second",
        ),
        Engine(
            "pi",
            shell=Tool("bash", "command"),
            read=Tool("read", "path"),
            write=Tool("write", "path", CONTENT),
            search=Tool("grep", "pattern"),
            state=".pi/agent",
            state_variables=("PI_CODING_AGENT_DIR",),
        ),
        Engine(
            "omp",
            shell=Tool("bash", "command", {"i": "run"}),
            read=Tool("read", "path", {"i": "read"}),
            write=Tool("write", "path", {"i": "write", **CONTENT}),
            search=Tool("grep", "pattern", {"i": "search"}),
            state=".omp/agent",
            state_variables=("PI_CODING_AGENT_DIR",),
        ),
        Engine(
            "kimi",
            shell=Tool("Bash", "command"),
            read=Tool("Read", "path"),
            write=Tool("Write", "path", CONTENT),
            search=Tool("Grep", "pattern"),
            state=".kimi-code",
            state_variables=("KIMI_CODE_HOME",),
        ),
    ]
}

# These speak ACP. Only the cases that name them run on them.
PRESETS = {
    engine.name: engine
    for engine in [
        Engine(
            "copilot",
            shell=Tool("bash", "command", {"description": "run"}),
            read=Tool("view", "path"),
            write=Tool("create", "path", {"file_text": "written"}),
            search=Tool("grep", "pattern"),
            state=".copilot",
            state_variables=("COPILOT_HOME",),
        ),
        Engine(
            "qwen",
            shell=Tool("run_shell_command", "command"),
            read=Tool("read_file", "file_path"),
            write=Tool("write_file", "file_path", CONTENT),
            search=Tool("grep_search", "pattern"),
            state=".qwen",
            state_variables=(),
        ),
        replace(ENGINES["opencode"], name="kilo", state=".config/kilo"),
    ]
}
ALL = ENGINES | PRESETS
