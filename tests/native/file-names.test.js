// The names that an agent finds its message's files under.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "../support/chats/connector.js";
import { Telegram } from "../support/chats/telegram.js";
import { Gateway } from "../support/gateway.js";
import { shell, startRunner } from "../support/runner.js";

const gateway = await Gateway.start();

test("a file with no name gets the usual extension of its type", async (t) => {
  const telegram = await Telegram.start(t);
  const chat = await connect(gateway, telegram);
  await chat.allow(telegram.person.id);
  await startRunner(t, gateway, { agents: { [chat.agent]: shell('ls "$HOOKWAKE_ATTACHMENTS_DIR"') } });
  const expected = {
    "image/png": "png",
    "text/plain; charset=utf-8": "txt",
    "audio/ogg": "ogg",
    "audio/mpeg": "mp3",
    "video/mp4": "mp4",
    "text/html": "html",
    "application/octet-stream": "bin",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/x-unheard-of": "bin",
  };

  const found = {};
  for (const mime_type of Object.keys(expected)) {
    await telegram.say(telegram.direct(), undefined, { document: telegram.file(Buffer.from("x"), { mime_type }) });
    const { answer } = await gateway.finished((await chat.received()).at(-1).id);
    found[mime_type] = answer.trim().replace("1-file.", "");
  }
  assert.deepEqual(found, expected);
});
