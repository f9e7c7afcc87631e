// An opencode plugin that keeps our agent on the user's model, and prints what the stream leaves out: which model
// answers, what sub-agents use, and that a request is being retried.
const { heldAgent, reports, ourVariables } = SETTINGS;

for (const name of ourVariables) delete process.env[name];

const print = (type, fields) => process.stdout.write(`${JSON.stringify({ type, ...fields })}\n`);
let mainSession;

export default async () => ({
  async config(config) {
    const held = config.agent?.[heldAgent];
    const theirs = config.agent?.[config.default_agent ?? "build"];
    if (held && theirs?.model) Object.assign(held, { model: theirs.model, variant: theirs.variant });
  },
  async "chat.message"({ sessionID }) {
    mainSession ??= sessionID;
  },
  async event({ event: { type, properties } }) {
    if (!reports) return;
    const { info, part, status, sessionID } = properties ?? {};
    if (type === "message.updated" && info.sessionID === mainSession && info.finish && !info.summary) {
      print("delegate_model", { model: `${info.providerID}/${info.modelID}` });
    } else if (type === "message.part.updated" && part.type === "step-finish" && part.sessionID !== mainSession) {
      print("delegate_usage", { part });
    } else if (type === "session.status" && status.type === "retry" && sessionID === mainSession) {
      print("delegate_retry", { sessionID, message: status.message, delayMs: status.next - Date.now() });
    }
  },
});
