// A client of the inbox, as one written for AMC would call it.
import { randomBytes } from "node:crypto";
import { envelope, push } from "./amc.js";
import { expect, request, unique } from "./gateway.js";

export const AMC_SECRET = "shared";
export const phoneNumber = () => `+1555${randomBytes(4).readUInt32BE()}`;

export function inboxOf(gateway, token, agent = unique("reader")) {
  const call = (method, route, body, headers) =>
    request(gateway.url + route, {
      method,
      token,
      body,
      headers: { ...(agent && { "x-agent-id": agent }), ...headers },
    });
  const get = (route, query = {}) => call("GET", `${route}?${new URLSearchParams(query)}`);
  return {
    token,
    agent,
    call,
    get,
    unread: async (query) => expect(200, await get("/messages/unread", query)).messages,
    mark: (ids) => call("POST", "/messages/mark_read", { message_ids: ids }),
    send: (body, key) => call("POST", "/messages/send", body, key && { "idempotency-key": key }),
    upload: (bytes, type, name = "") => call("POST", `/attachments?name=${name}`, bytes, { "content-type": type }),
  };
}

export const newInbox = async (gateway) => inboxOf(gateway, (await gateway.newToken("inbox")).token);

/** A channel with one message in it. */
export async function newChannel(gateway, text = "hello") {
  const bot = await gateway.bot();
  return { ...bot, first: await bot.say(text), channel_id: `webhook:${bot.id}:t` };
}

/** Chat messages come as AMC's adapter pushes them. */
export async function openChats(gateway, config) {
  const record = { adapter: "amc", config: { secret: AMC_SECRET, bot: "bot://chat", ...config } };
  expect(200, await gateway.call("PUT", "/admin/connectors/amc", record));
  return async (channel, text, more) =>
    expect(204, await push(gateway.url, AMC_SECRET, { ...envelope(channel, text), ...more }));
}

export const codeOf = (status, answer) => expect(status, answer).error.code;
export const texts = (messages) => messages.map(({ text }) => text);
