// An omp extension that passes each command to our shell. omp's own runs inside omp, and so in the harness's ring.
const shell = SETTINGS;

const quoted = (text) => `'${String(text).replaceAll("'", `'\\''`)}'`;

export default (omp) => {
  const { Type } = omp.typebox;
  omp.registerTool({
    name: "bash",
    label: "Bash",
    description: "Runs a shell command, and gives its output. Each command has a shell of its own.",
    loadMode: "essential",
    parameters: Type.Object({
      command: Type.String({ description: "command to execute" }),
      env: Type.Optional(Type.Record(Type.String(), Type.String(), { description: "extra env vars" })),
      timeout: Type.Optional(Type.Number({ description: "timeout in seconds" })),
      cwd: Type.Optional(Type.String({ description: "working directory" })),
    }),
    execute(_id, { command, env = {}, timeout, cwd }, signal, onUpdate, { invokeTool }) {
      const exports = Object.entries(env).map(([name, value]) => `export ${quoted(`${name}=${value}`)}\n`);
      // omp rewrites addresses such as skill:// inside a command, which could undo any quoting.
      const script = Buffer.from(exports.join("") + command).toString("base64");
      const passed = `${shell} -c 'eval "$(printf %s ${script} | base64 --decode)"'`;
      return invokeTool({ command: passed, env: { DELEGATE_SHELL: "1" }, timeout, cwd }, { signal, onUpdate });
    },
  });
};
