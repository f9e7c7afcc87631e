// An opencode plugin that gives a role its tools. A plain "allow" would beat the user's own denials, as the last
// matching rule wins, and only a plugin sees those rules once opencode has gathered them.
const { agent, allowed, commands, denyAll } = ROLE;

const asObject = (rules) => (typeof rules === "string" ? { "*": rules } : (rules ?? {}));
const matches = (pattern, name) =>
  new RegExp(`^${pattern.replace(/[^\w*?]/g, "\\$&").replaceAll("?", ".").replaceAll("*", ".*")}$`).test(name);
// claude's older way to write `git log *` is `git log:*`.
const respelt = (pattern) => pattern.replace(/:\*$/, " *");

// The rules of the shell under a role's patterns. `open` are those that it would have without them.
function narrowed(open) {
  const { only, never } = commands;
  const isDenial = ([, action]) => action === "deny";
  const rules = only ? [["*", "deny"], ...only.map((pattern) => [respelt(pattern), "allow"])] : [];
  rules.push(...Object.entries(open).filter((rule) => !only || isDenial(rule)));
  // To opencode a redirection is part of the command, so `ls *` would let `ls >FILE` write.
  if (only) rules.push(["*>*", "deny"]);
  rules.push(...never.map((pattern) => [respelt(pattern), "deny"]));
  return Object.fromEntries(rules.filter(([pattern], at) => rules.findLastIndex(([last]) => last === pattern) === at));
}

export default async () => ({
  async config(config) {
    const held = config.agent[agent].permission;
    const theirs = [config.permission, held].flatMap((rules) => Object.entries(asObject(rules)));
    for (const name of allowed) {
      const rules = { "*": "allow" };
      for (const [, patterns] of theirs.filter(([key]) => key !== denyAll && matches(key, name))) {
        for (const [pattern, action] of Object.entries(asObject(patterns))) {
          delete rules[pattern];
          // Nobody is there to ask, so this is what `--auto` does in a run with no role.
          rules[pattern] = action === "deny" ? "deny" : "allow";
        }
      }
      delete held[name];
      held[name] = name === "bash" ? narrowed(rules) : rules;
    }
  },
});
