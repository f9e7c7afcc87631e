// Node loads this before kimi, which takes a prompt only as an argument. Other users can read the arguments that a
// process was started with, but not the list that it goes on to use, so the prompt is put there.
const { pointer, promptFile, theirOptions } = SETTINGS;

const place = process.argv.indexOf(pointer);
// A launcher such as npx would only pass the prompt on as an argument.
if (place > 0 && /kimi/i.test(process.argv[1])) {
  process.argv[place] = `--prompt=${require("node:fs").readFileSync(promptFile, "utf8")}`;
  if (theirOptions === null) delete process.env.NODE_OPTIONS;
  else process.env.NODE_OPTIONS = theirOptions;
}
