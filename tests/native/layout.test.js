// The boundaries of docs/architecture.md that the compiler does not hold.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { root } from "../support/system.js";

/** The product's Rust files under `pattern`, by path, without comments and unit tests. */
function sources(pattern) {
  const read = (file) => fs.readFileSync(path.join(root, file), "utf8").split("#[cfg(test)]\nmod ")[0];
  const files = fs.globSync(pattern, { cwd: root }).sort();
  assert.notDeepEqual(files, []);
  return files.map((file) => [file, read(file).replace(/^\s*\/\/.*$/gm, "")]);
}

const filesWith = (text, pattern) => sources(pattern).flatMap(([file, code]) => (text.test(code) ? file : []));
const FUNCTIONS = "functions/{*,hosts/*}/src/**/*.rs";

test("only the store holds SQL on the gateway's tables", () => {
  const migrations = fs.globSync(path.join(root, "functions/store/migrations/*.sql"));
  const schema = migrations.map((file) => fs.readFileSync(file, "utf8")).join("");
  const tables = Array.from(schema.matchAll(/CREATE TABLE (\w+)/g), ([, name]) => name);
  const files = filesWith(RegExp(`\\b(FROM|INTO|UPDATE|JOIN) (${tables.join("|")})\\b`), FUNCTIONS);

  assert.notDeepEqual(files, []);
  assert.deepEqual(
    files.filter((file) => !file.startsWith("functions/store/")),
    [],
  );
});

test("one file inserts messages, and one knows how keys and ids derive from each other", () => {
  assert.equal(filesWith(/INTO messages\b/, FUNCTIONS).length, 1);
  assert.deepEqual(filesWith(/(seq|key) [*/] 64\b|'(dlv|msg)_' \|\|/, FUNCTIONS), ["functions/store/src/keys.rs"]);
});
