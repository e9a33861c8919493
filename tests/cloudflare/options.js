// What wrangler.toml means, as wrangler reads it. Loading wrangler takes longer than most test
// files run, so its answer is kept until that file or wrangler changes.
import { hash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";

export const root = path.resolve(import.meta.dirname, "../..");

export async function readOptions() {
  const settings = path.join(root, "wrangler.toml");
  // `npm ci` empties this folder.
  const kept = path.join(root, "node_modules/.cache", `options-${hash("sha256", root + fs.readFileSync(settings))}`);
  if (!fs.existsSync(kept)) {
    const { unstable_getMiniflareWorkerOptions: read } = await import("wrangler");
    fs.mkdirSync(path.dirname(kept), { recursive: true });
    fs.writeFileSync(`${kept}.${process.pid}`, JSON.stringify(read(settings)));
    fs.renameSync(`${kept}.${process.pid}`, kept);
  }
  return JSON.parse(fs.readFileSync(kept, "utf8"));
}
