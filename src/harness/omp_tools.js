// An omp extension that holds a run to some tools. `--tools` does not cover those of the user's own extensions, which
// must stay loaded, since one may bring the user's provider.
const allowed = TOOLS;

export default (omp) => {
  omp.on("before_agent_start", () => omp.setActiveTools(omp.getActiveTools().filter((name) => allowed.includes(name))));
  omp.on("tool_call", ({ toolName }) =>
    allowed.includes(toolName) ? undefined : { block: true, reason: `${toolName} is not allowed in this run` },
  );
};
