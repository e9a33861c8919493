// Calls as GitHub makes them, signed by GitHub's own library.
import { randomUUID } from "node:crypto";
import { sign } from "@octokit/webhooks-methods";
import { request } from "./gateway.js";

export async function deliver(hook, event, payload, { id = randomUUID(), sent = payload, type, query = "" } = {}) {
  const headers = {
    "content-type": type ?? "application/json",
    "x-github-event": event,
    "x-github-delivery": id,
    "x-hub-signature-256": await sign(hook.secret, payload),
  };
  return request(hook.url + query, { headers, body: sent });
}
