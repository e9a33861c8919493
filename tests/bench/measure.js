// What the benchmarks share: a payload, a load, and the arithmetic.
import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import definitions from "@octokit/webhooks-examples" with { type: "json" };
import { sign } from "@octokit/webhooks-methods";
import { Program, folder } from "../support/system.js";

/** For helpers that take a test. Programs end with this process. */
export const t = { after() {} };

/** One of GitHub's examples, of 7.7 KB. */
export const PUSH = JSON.stringify(
  definitions.find(({ name }) => name === "push").examples.find(({ commits }) => commits.length > 0),
);
export const TEMPLATE = "{{event.body.pusher.name}} pushed {{event.body.after}} to {{event.body.ref}}";

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

/** In milliseconds. */
export async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** The results of each of `contenders`, by its name. They take turns, so that a busy spell falls on all alike. */
export async function inTurns(rounds, contenders) {
  const results = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++)
    for (const [name, measure] of Object.entries(contenders)) results[name].push(await measure());
  return results;
}

export async function load({ url, secret }, { seconds, connections = 64 }) {
  const script = path.join(import.meta.dirname, "load.lua");
  const options = ["-t1", `-c${connections}`, `-d${seconds}s`, "--timeout=30s", `-s${script}`];
  const given = ["body", await sign(secret, PUSH), String(randomInt(2 ** 31))];
  const wrk = new Program("wrk", [...options, url, "--", ...given], {
    env: { PATH: process.env.PATH },
    cwd: folder({ body: PUSH }),
  });
  assert.equal(await wrk.exited, 0, wrk.output);
  const result = JSON.parse(wrk.stdout.trimEnd().split("\n").at(-1));
  assert.equal(result.failures, 0, wrk.output);
  return { ...result, rate: result.calls / result.seconds };
}

/** A figure of Linux's for a process, such as VmHWM. */
export function megabytes(program, name) {
  const status = fs.readFileSync(`/proc/${program.child.pid}/status`, "utf8");
  return (status.match(new RegExp(`${name}:\\s+(\\d+) kB`))[1] * 1024) / 1e6;
}

export function table(...rows) {
  const cell = (value) => (typeof value === "number" ? String(Number(value.toPrecision(3))) : value);
  console.log(`${rows.map((row) => `| ${row.map(cell).join(" | ")} |`).join("\n")}\n`);
}
