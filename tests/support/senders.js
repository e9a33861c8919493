// How each sender proves and names a call. Where it has a library that signs, that library signs.
import { createHmac, randomBytes, randomUUID } from "node:crypto";
import { sign as signAsGitHub } from "@octokit/webhooks-methods";
import { Webhook as StandardWebhook } from "standardwebhooks";
import Stripe from "stripe";
import { Webhook as SvixWebhook } from "svix";
import { request } from "./gateway.js";

export const hmac = (secret, text, encoding = "hex", hash = "sha256") =>
  createHmac(hash, secret).update(text).digest(encoding);
export const newSecret = () => `whsec_${randomBytes(24).toString("base64")}`;
export const now = () => Math.floor(Date.now() / 1000);

const standard =
  (Library, family) =>
  (secret, body, { id, at }) => ({
    [`${family}-id`]: id,
    [`${family}-timestamp`]: String(at),
    [`${family}-signature`]: new Library(secret).sign(id, new Date(at * 1000), body),
  });

/**
 * `headers` and `query` carry the proof, and `fields` go into the body. `signsBody` and `signsTime`
 * say what the proof covers, and `namesDeliveries` that the same `id` means the same delivery.
 */
export const senders = {
  bearer: { headers: (secret) => ({ authorization: `Bearer ${secret}` }) },
  header: { config: { header: "X-Own-Token" }, headers: (secret) => ({ "x-own-token": secret }) },
  query: { query: (secret) => `?token=${encodeURIComponent(secret)}` },
  hmac: {
    config: { header: "x-mac", algorithm: "sha256", encoding: "hex", prefix: "sha256=" },
    signsBody: true,
    headers: (secret, body) => ({ "x-mac": `sha256=${hmac(secret, body)}` }),
  },
  github: {
    signsBody: true,
    namesDeliveries: true,
    headers: async (secret, body, { id }) => ({
      "x-hub-signature-256": await signAsGitHub(secret, body),
      "x-github-delivery": id,
    }),
  },
  gitlab: {
    namesDeliveries: true,
    headers: (secret, _, { id }) => ({ "x-gitlab-token": secret, "idempotency-key": id }),
  },
  "gitlab with a signing token": {
    config: { auth: "gitlab" },
    signsBody: true,
    signsTime: true,
    namesDeliveries: true,
    headers: standard(StandardWebhook, "webhook"),
  },
  stripe: {
    signsBody: true,
    signsTime: true,
    namesDeliveries: true,
    fields: (_, { id }) => ({ id }),
    headers: (secret, payload, { at }) => ({
      "stripe-signature": Stripe.webhooks.generateTestHeaderString({ payload, secret, timestamp: at }),
    }),
  },
  slack: {
    signsBody: true,
    signsTime: true,
    namesDeliveries: true,
    fields: (_, { id }) => ({ event_id: id }),
    headers: (secret, body, { at }) => ({
      "x-slack-request-timestamp": String(at),
      "x-slack-signature": `v0=${hmac(secret, `v0:${at}:${body}`)}`,
    }),
  },
  standard: { signsBody: true, signsTime: true, namesDeliveries: true, headers: standard(StandardWebhook, "webhook") },
  svix: {
    config: { auth: "standard" },
    signsBody: true,
    signsTime: true,
    namesDeliveries: true,
    headers: standard(SvixWebhook, "svix"),
  },
  meta: {
    config: { verifyToken: "agreed-with-meta" },
    status: 200,
    signsBody: true,
    namesDeliveries: true,
    fields: (_, { id }) => ({ entry: [{ changes: [{ value: { messages: [{ id }] } }] }] }),
    headers: async (secret, body) => ({ "x-hub-signature-256": await signAsGitHub(secret, body) }),
  },
  graph: { namesDeliveries: true, fields: (clientState, { id }) => ({ value: [{ id, clientState }] }) },
  shopify: {
    signsBody: true,
    namesDeliveries: true,
    headers: (secret, body, { id }) => ({
      "x-shopify-hmac-sha256": hmac(secret, body, "base64"),
      "x-shopify-webhook-id": id,
    }),
  },
  linear: {
    status: 200,
    signsBody: true,
    signsTime: true,
    maxAge: 8 * 3600,
    namesDeliveries: true,
    fields: (_, { at }) => ({ webhookTimestamp: at * 1000 }),
    headers: (secret, body, { id }) => ({ "linear-signature": hmac(secret, body), "linear-delivery": id }),
  },
  sentry: {
    signsBody: true,
    namesDeliveries: true,
    fields: (_, { id }) => ({ data: { issue: { id } } }),
    headers: (secret, body) => ({ "sentry-hook-signature": hmac(secret, body), "request-id": randomUUID() }),
  },
  pagerduty: {
    signsBody: true,
    namesDeliveries: true,
    fields: (_, { id }) => ({ event: { id } }),
    headers: (secret, body) => ({ "x-pagerduty-signature": `v1=${hmac(secret, body)}` }),
  },
};

/** The `config` of a connector for the sender `name`. */
export const configFor = (name) => ({ auth: name, secret: newSecret(), ...senders[name].config });

/** Sends `fields` as `name` would. `tamper` may change the signed `{ headers, body }`. */
export async function sendAs(name, hook, fields, { id = randomUUID(), at = now(), secret = hook.secret, tamper } = {}) {
  const sender = senders[name];
  const body = JSON.stringify({ ...sender.fields?.(secret, { id, at }), ...fields });
  const call = {
    body,
    headers: { "content-type": "application/json", ...(await sender.headers?.(secret, body, { id, at })) },
  };
  tamper?.(call);
  return { ...(await request(hook.url + (sender.query?.(secret) ?? ""), call)), sent: call };
}
