// A stand-in for AMC's adapter, pushing as its documents say.
import { randomUUID } from "node:crypto";
import { request } from "./gateway.js";
import { hmac } from "./senders.js";

export const envelope = (channel, text) => ({
  id: "msg_01HXYZABCDEFGHJKMNPQRSTVWX",
  source: "imessage",
  channel_id: channel,
  channel_type: "dm",
  sender: { id: channel, display_name: "Sender", person_id: null },
  text,
  attachments: [],
  reply_to: null,
  timestamp: "2026-04-25T15:32:11.123Z",
  direction: "inbound",
  raw: {},
});

export function push(url, secret, message, id = randomUUID()) {
  const body = typeof message === "string" ? message : JSON.stringify(message);
  const headers = {
    "content-type": "application/json",
    "x-amc-signature": `sha256=${hmac(secret, body)}`,
    "x-amc-attempt": "1",
    ...(id && { "x-amc-delivery-id": id }),
  };
  return request(`${url}/webhook`, { body, headers });
}
