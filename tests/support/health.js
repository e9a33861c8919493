// A gateway's health, as each of the four places that show it has it.
import assert from "node:assert/strict";
import { request } from "./gateway.js";
import { hookwake, until } from "./system.js";

const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"' };
const textOf = (html) => html.replace(/<.*?>/g, "").replace(/&\w+;/g, (entity) => ENTITIES[entity]);

/** Signs in to the console without a browser. Returns a function that gets a page. */
export async function consoleOf(gateway, token = gateway.token) {
  const signedIn = await request(`${gateway.url}/console/sign-in`, { body: new URLSearchParams({ token }) });
  const [cookie] = signedIn.headers.get("set-cookie").split(";");
  return (route, headers) =>
    request(`${gateway.url}/console${route}`, { method: "GET", headers: { cookie, ...headers } });
}

export async function healthOf(gateway) {
  const page = await consoleOf(gateway);
  const command = (name, env) =>
    hookwake(name.split(" "), { HOOKWAKE_URL: gateway.url, HOOKWAKE_TOKEN: gateway.token, ...env });
  const needsALook = async () => textOf((await page("")).text.match(/Needs a look.*?<\/section>/s)?.[0] ?? "");
  const find = async (pattern) => (await gateway.get("/healthz")).problems.find(({ problem }) => pattern.test(problem));

  return {
    command,
    /** The word beside a connector in the console's list. */
    stateOf: async ({ id }) => (await page("/connectors")).text.match(RegExp(`>${id}<.*?badge \\w+">(\\w+)`, "s"))[1],

    /** Waits for a problem, and checks that all four name it with its remedy. Returns it, and doctor's exit status. */
    async shows(severity, pattern, remedyPattern) {
      const found = await until(`a problem like ${pattern}`, () => find(pattern));
      assert.equal(found.severity, severity);
      assert.match(found.remedy, remedyPattern);
      const [status, doctor] = await Promise.all([command("status"), command("doctor")]);
      for (const text of [status.stdout, doctor.stdout, await needsALook()]) {
        for (const part of [pattern, remedyPattern]) assert.match(text, RegExp(part.source, "i"));
      }
      const isDegraded = (await gateway.get("/healthz")).status === "degraded";
      assert.ok(isDegraded || severity === "warning");
      assert.equal(status.status, isDegraded ? 3 : 0, status.output);
      const open = await request(`${gateway.url}/healthz`, { method: "GET" });
      assert.deepEqual([open.status, open.json.status, Object.keys(open.json).length], [200, "ok", 2]);
      return { ...found, doctorStatus: doctor.status };
    },

    /** Waits until the problem is gone, and no error is left. */
    async recovers(pattern) {
      await until(`the end of ${pattern}`, async () => !(await find(pattern)));
      await until("no error", async () => (await gateway.get("/healthz")).status === "ok");
      assert.doesNotMatch(await needsALook(), RegExp(pattern.source, "i"));
      assert.equal((await command("status")).status, 0);
    },
  };
}
