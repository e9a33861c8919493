// Files that released versions exported, which every later one must import. Never change one.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { succeeds } from "../support/exports.js";
import { Gateway, expect, request } from "../support/gateway.js";
import { folder } from "../support/system.js";

test("an export of store format 5 with runs under way imports, and its work goes on", async (t) => {
  const [gateway, file] = [await Gateway.start({ t }), path.join(folder(), "backup.gz")];
  fs.writeFileSync(file, gzipSync(fs.readFileSync(path.join(import.meta.dirname, "fixtures/export-of-store-5.jsonl"))));

  await succeeds(gateway, ["import", file], { HOOKWAKE_BACKUP_KEY: "the-key-of-the-fixtures" });

  assert.deepEqual(await gateway.prompts("helper"), ["one", "two", "three", "behind one"]);
  const [first] = await gateway.messages({ id: "hook" });
  assert.equal((await gateway.run(first.id)).answer, "done");
  const body = { thread: "t", text: "x" };
  expect(202, await request(`${gateway.url}/hooks/hook`, { token: "fixture-secret", body }));
});
