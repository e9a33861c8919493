// Every relative link in the manual leads to a file, and to a heading that the file has.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { folder, root } from "../support/system.js";

const prose = (file) => fs.readFileSync(file, "utf8").replace(/^ *```[^]*?^ *```$/gm, "");

/** As GitHub makes an anchor of a heading. */
const anchorOf = (heading) =>
  heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N}_ -]/gu, "")
    .replaceAll(" ", "-");

function isAlive(page, link) {
  const [name, anchor] = link.split("#");
  const file = name ? path.resolve(path.dirname(page), name) : page;
  if (!fs.existsSync(file)) return false;
  return !anchor || [...prose(file).matchAll(/^#+ (.*)$/gm)].some(([, heading]) => anchorOf(heading) === anchor);
}

function deadLinks(base, patterns) {
  return fs.globSync(patterns, { cwd: base }).flatMap((name) => {
    const page = path.join(base, name);
    const links = Array.from(prose(page).matchAll(/\]\(([^)\s]+)\)/g), ([, link]) => link);
    return links.filter((link) => !/^https?:/.test(link) && !isAlive(page, link)).map((link) => `${name}: ${link}`);
  });
}

test("the manual has no dead link or anchor", () => {
  assert.deepEqual(deadLinks(root, ["README.md", "docs/**/*.md"]), []);
});

test("a missing file and a missing heading are both found", () => {
  const base = folder({ "a.md": "# What's `here`\n\n[1](#whats-here) [2](b.md) [3](a.md#gone)" });
  assert.deepEqual(deadLinks(base, ["*.md"]), ["a.md: b.md", "a.md: a.md#gone"]);
});
