// The manual's pages, for tests that hold them to the program.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { root } from "./system.js";

export const page = (name) => fs.readFileSync(path.join(root, "docs", name), "utf8");

/** The text under `heading`, up to the next heading. */
export function section(name, heading) {
  const found = page(name)
    .split(/^##+ /m)
    .find((text) => text.startsWith(`${heading}\n`));
  assert.ok(found, `docs/${name} has no heading ${heading}`);
  return found;
}

export const codeBlocks = (text, language) =>
  Array.from(text.matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\`$`, "gm")), ([, code]) => code);

/** The cells of each table row that starts with code. */
export const rows = (text) => Array.from(text.matchAll(/^\| (`.*) \|$/gm), ([, row]) => row.split(/ ?\| /));

export const codeSpans = (text) => Array.from(text.matchAll(/`([^`]+)`/g), ([, code]) => code);
