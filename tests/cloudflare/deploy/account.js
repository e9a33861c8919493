// A stand-in for one Cloudflare account: the part of the API that the pinned wrangler calls to
// deploy, with the error codes that it looks for, and the deployed Workers' public addresses.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { buffer } from "node:stream/consumers";

export class Refusal {
  constructor(status, code, message) {
    Object.assign(this, { status, code, message });
  }
}

const refuse = (...refusal) => {
  throw new Refusal(...refusal);
};

export class Account {
  id = randomUUID().replaceAll("-", "");
  others = [];
  subdomain = "example";
  /** Each Worker's bindings, by its name and then theirs. */
  workers = {};
  databases = [];
  namespaces = [];
  /** The bindings that each accepted upload carried. */
  uploads = [];
  /** The settings of the last upload. */
  metadata;
  /** A request whose method and path match `route` gets `answer()` instead. */
  faults = [];
  /** `[status, body]` for the next calls of /healthz. Status 0 drops the connection. */
  ailments = [];
  unknown = [];

  static async start(t) {
    const account = new Account();
    const server = http.createServer((request, response) => account.serve(request, response)).listen(0, "127.0.0.1");
    await once(server, "listening");
    t.after(() => {
      server.close();
      assert.deepEqual(account.unknown, [], "wrangler made calls that the stand-in does not know");
    });
    return Object.assign(account, { url: `http://127.0.0.1:${server.address().port}` });
  }

  async serve(request, response) {
    const { pathname, searchParams } = new URL(request.url, this.url);
    const body = new Response(await buffer(request), { headers: request.headers });
    const [status, answer] = pathname.startsWith("/api/")
      ? await this.api(`${request.method} ${pathname.slice(4).replace(`/accounts/${this.id}`, "")}`, body)
      : this.site(pathname, request.headers.authorization);
    if (status === 0) return response.destroy();
    // Every list fits one page, and wrangler reads some until a page is empty.
    if (searchParams.get("page") > 1) answer.result &&= [];
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(answer));
  }

  /** `/HOST/PATH` stands for `https://HOST/PATH`. */
  site(pathname, authorization) {
    const [, name, route] = pathname.match(/^\/([^.]+)[^/]*(.*)/);
    const { HOOKWAKE_TOKEN: token, HOOKWAKE_VAULT_KEY, DB, BLOBS } = this.workers[name] ?? {};
    if (!(token && HOOKWAKE_VAULT_KEY && DB && BLOBS)) return [503, { error: { code: "NOT_CONFIGURED" } }];
    if (route === "/healthz") return this.ailments.shift() ?? [200, { status: "ok", active_channels: 0 }];
    if (route !== "/runner/v1/whoami") return [404, {}];
    return authorization === `Bearer ${token.text}` ? [200, { scope: "admin" }] : [401, {}];
  }

  async api(call, body) {
    try {
      const fault = this.faults.find(({ route }) => route.test(call));
      return [200, { success: true, errors: [], result: await (fault ? fault.answer() : this.answer(call, body)) }];
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return [error.status, { success: false, errors: [{ code: error.code, message: error.message }], result: null }];
    }
  }

  async answer(call, body) {
    const [, method, name, rest] = call.match(/^(\w+) \/workers\/(?:scripts|services|workers)\/([^/]+)(.*)/) ?? [];
    if (name) return this.answerForWorker(call, name, method + rest, body);
    const accounts = [{ id: this.id, name: "Home" }, ...this.others];
    switch (call) {
      case "GET /user/tokens/verify":
      case "GET /user":
        return { email: "someone@example.com" };
      case "GET /accounts":
        return accounts;
      case "GET /memberships":
        return accounts.map((account) => ({ account }));
      case "GET /workers/subdomain":
        return { subdomain: this.subdomain ?? refuse(404, 10007, "no subdomain") };
      case "GET /workers/scripts":
        return Object.keys(this.workers).map((id) => ({ id, migration_tag: "v1" }));
      case "GET /d1/database":
        return this.databases;
      case "POST /d1/database": {
        const { name } = await body.json();
        if (this.databases.some((one) => one.name === name)) refuse(409, 7502, "that name is taken");
        this.databases.push({ name, uuid: randomUUID() });
        return this.databases.at(-1);
      }
      case "GET /storage/kv/namespaces":
        return this.namespaces;
      case "POST /storage/kv/namespaces": {
        const { title } = await body.json();
        if (this.namespaces.some((one) => one.title === title)) refuse(400, 10014, "that title is taken");
        this.namespaces.push({ title, id: randomUUID() });
        return this.namespaces.at(-1);
      }
    }
    return this.unheardOf(call);
  }

  async answerForWorker(call, name, action, body) {
    if (action === "PUT") return this.upload(name, body);
    const bindings = Object.values(this.workers[name] ?? refuse(404, 10007, "This Worker does not exist."));
    const withoutValues = bindings.map((binding) => ({ ...binding, text: undefined }));
    const subdomain = { enabled: true, previews_enabled: false };
    switch (action) {
      case "GET":
        return { subdomain, default_environment: { script: { tag: name, migration_tag: "v1" } } };
      case "GET/secrets":
        return withoutValues.filter(({ type }) => type === "secret_text");
      case "GET/settings":
        return { bindings: withoutValues };
      case "GET/deployments":
        return { deployments: [] };
      case "POST/versions":
        return this.upload(name, body);
      case "POST/subdomain":
        return subdomain;
      case "POST/deployments":
      case "PATCH/script-settings":
      case "PUT/schedules":
        return {};
    }
    return this.unheardOf(call);
  }

  async upload(name, body) {
    this.metadata = JSON.parse((await body.formData()).get("metadata"));
    const { bindings, keep_bindings: keptTypes = [] } = this.metadata;
    const before = this.workers[name] ?? {};
    const kept = Object.values(before).filter(({ type }) => keptTypes.includes(type));
    const resolve = (binding) =>
      binding.type === "inherit" ? (before[binding.name] ?? refuse(400, 10057, "nothing to inherit")) : binding;
    this.workers[name] = Object.fromEntries([...kept, ...bindings.map(resolve)].map((one) => [one.name, one]));
    this.uploads.push(bindings);
    return { id: randomUUID(), deployment_id: randomUUID(), resources: { script: {} } };
  }

  unheardOf(call) {
    this.unknown.push(call);
    refuse(400, 7003, "no route for that");
  }
}
