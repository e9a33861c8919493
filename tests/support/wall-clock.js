// Moves one process's wall clock with libfaketime. The monotonic clock stays, as it does in sleep.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { folder } from "./system.js";

/** With `awake`, the monotonic clock moves too. With `speed`, it runs that many times as fast until a jump. */
export function wallClock({ awake, speed = 1 } = {}) {
  const [library] = fs.globSync(
    "/{usr,usr/local,opt/homebrew}/{lib,lib64,lib/*-gnu}/faketime/libfaketime{MT.so.1,.1.dylib}",
  );
  assert.ok(library, "libfaketime is not installed");
  const file = path.join(folder({ offset: speed === 1 ? "+0" : `+0 x${speed}` }), "offset");
  return {
    env: {
      [process.platform === "darwin" ? "DYLD_INSERT_LIBRARIES" : "LD_PRELOAD"]: library,
      FAKETIME_TIMESTAMP_FILE: file,
      FAKETIME_NO_CACHE: "1",
      FAKETIME_DONT_FAKE_MONOTONIC: awake ? "0" : "1",
      FAKETIME_DISABLE_SHM: "1",
    },
    jump(offset) {
      fs.writeFileSync(`${file}.next`, offset);
      fs.renameSync(`${file}.next`, file);
    },
  };
}
