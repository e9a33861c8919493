// The built Worker with its stores in another process, as they are at Cloudflare. Like the real
// bindings, these send D1 its statements as JSON and KV its bytes. `worker` knows them by class name.
let memory;
WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
  construct(Instance, given) {
    const instance = new Instance(...given);
    memory = instance.exports.memory;
    return instance;
  },
});
const { default: Gateway } = await import("./index.js");

class D1Database {
  constructor(stores) {
    this.stores = stores;
  }

  prepare(sql) {
    return { bind: (...values) => ({ sql, values }) };
  }

  async batch(statements) {
    const answer = await this.stores.fetch("http://stores/sql", { method: "POST", body: JSON.stringify(statements) });
    return answer.json();
  }
}

class DurableObjectNamespace {
  constructor(stores) {
    this.getByName = () => ({ fetch: () => stores.fetch("http://stores/bell") });
  }
}

const kv = (stores) => ({
  put: (key, body) => stores.fetch(`http://stores/blobs/${key}`, { method: "PUT", body }),
  get: async (key) => (await stores.fetch(`http://stores/blobs/${key}`)).arrayBuffer(),
});

export default {
  async fetch(request, { STORES, ...secrets }, ctx) {
    if (request.url.endsWith("/discard")) return new Response(String((await request.arrayBuffer()).byteLength));
    if (request.url.endsWith("/wasm-bytes")) return Response.json(memory.buffer.byteLength);
    const bindings = { DB: new D1Database(STORES), BLOBS: kv(STORES), BELL: new DurableObjectNamespace(STORES) };
    return new Gateway(ctx, { ...secrets, ...bindings }).fetch(request);
  },
};
