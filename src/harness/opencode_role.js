// An opencode plugin that gives a role its tools. A plain "allow" would beat the user's own denials, as the last
// matching rule wins, and only a plugin sees those rules once opencode has gathered them.
const { agent, allowed, denyAll } = ROLE;

const asObject = (rules) => (typeof rules === "string" ? { "*": rules } : (rules ?? {}));
const matches = (pattern, name) =>
  new RegExp(`^${pattern.replace(/[^\w*?]/g, "\\$&").replaceAll("?", ".").replaceAll("*", ".*")}$`).test(name);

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
      held[name] = rules;
    }
  },
});
