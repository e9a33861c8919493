// The reporter with which `tests/run` fails a skipped test under CI.
import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";
import { Program, bareEnvironment, folder, root } from "../support/system.js";

for (const [what, source, status] of [
  ["a test that runs", 'test("a", { skip: false }, () => {})', 0],
  ["a skipped test", 'test("a", { skip: "no disk" }, () => {})', 1],
  ["a test that skips itself", 'test("a", (t) => t.skip())', 1],
  ["a skipped group", 'describe.skip("a", () => {})', 1],
  ["a todo", 'test.todo("a")', 1],
]) {
  test(`${what} gives the status ${status}`, async () => {
    const cwd = folder({ "a.test.mjs": `import { describe, test } from "node:test";\n${source};\n` });
    const reporter = `--test-reporter=${path.join(root, "tests/support/no-skips.js")}`;
    const program = new Program(process.execPath, ["--test", reporter], { cwd, env: bareEnvironment() });
    assert.equal(await program.exited, status, program.output);
  });
}
