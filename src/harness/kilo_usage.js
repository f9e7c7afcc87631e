// A kilo plugin that tells what each request to the model used. Over ACP, kilo itself tells only of the last.
export default async () => ({
  async event({ event: { type, properties } }) {
    if (type !== "message.part.updated" || properties.part.type !== "step-finish") return;
    const { input, output, reasoning, cache } = properties.part.tokens;
    const usage = {
      costUsd: properties.part.cost,
      inputTokens: input,
      outputTokens: output,
      thoughtTokens: reasoning,
      cachedReadTokens: cache.read,
      cachedWriteTokens: cache.write,
      totalTokens: input + output + reasoning + cache.read + cache.write,
    };
    const params = { update: { sessionUpdate: "usage_update", _meta: { usage } } };
    process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", method: "session/update", params })}\n`);
  },
});
