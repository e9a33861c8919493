// The receivers that Hookwake is compared with. Each gives `{ url, secret, program }`.
import { randomUUID } from "node:crypto";
import path from "node:path";
import { request } from "../../support/gateway.js";
import { Program, binary, folder, freePort, until } from "../../support/system.js";

async function start(commandAt, files = () => ({})) {
  const [port, secret] = [await freePort(), randomUUID()];
  const [command, ...args] = commandAt(port);
  const program = new Program(command, args, {
    env: { PATH: process.env.PATH, SECRET: secret },
    cwd: folder(files(secret)),
  });
  const url = `http://127.0.0.1:${port}/hooks/push`;
  await until(
    () => `${command}:\n${program.output}`,
    () => request(url).catch(() => false),
  );
  return { url, secret, program };
}

export const limit = () => start((port) => [`${binary}-limit`, `127.0.0.1:${port}`, "calls.db"]);

export const octokit = () => start((port) => [process.execPath, path.join(import.meta.dirname, "octokit.js"), port]);

/** Without a `command`, it verifies and parses each call, and then a rule keeps it from starting anything. */
export function webhook(command) {
  const header = (name) => ({ source: "header", name });
  const hook = (secret) => ({
    id: "push",
    "execute-command": command?.[0] ?? "true",
    "pass-arguments-to-command": command?.slice(1).map((name) => ({ source: "string", name })),
    "trigger-rule": {
      and: [
        { match: { type: "payload-hmac-sha256", secret, parameter: header("X-Hub-Signature-256") } },
        { match: { type: "value", value: command ? "push" : "none", parameter: header("X-GitHub-Event") } },
      ],
    },
  });
  return start(
    (port) => ["webhook", "-ip", "127.0.0.1", "-port", port, "-hooks", "hooks.json"],
    (secret) => ({ "hooks.json": JSON.stringify([hook(secret)]) }),
  );
}
