// A native gateway whose home is a disk of 16 MiB.
import { execFileSync, spawnSync } from "node:child_process";
import path from "node:path";
import { Gateway } from "./gateway.js";
import { folder } from "./system.js";

const OWN_MOUNTS = ["--mount", "--map-root-user"];
const isMac = process.platform === "darwin";
const canMount = isMac || spawnSync("unshare", [...OWN_MOUNTS, "mount", "-t", "tmpfs", "small", "/mnt"]).status === 0;

/** For a test's `skip`. Under CI the test runs regardless, and fails. */
export const noSmallDisk = !canMount && !process.env.CI && "this system lets no test mount a small disk";

/** `disk` is where this process sees that home. */
export function startOnSmallDisk(t) {
  return isMac ? startOnDiskImage(t) : startOnTmpfs(t);
}

async function startOnTmpfs(t) {
  const script = `mount -t tmpfs -o size=16m small "$HOOKWAKE_HOME" && PATH=$1 && shift && exec "$@"`;
  const under = ({ PATH }) => [
    "env",
    `PATH=${process.env.PATH}`,
    "unshare",
    ...OWN_MOUNTS,
    "sh",
    "-c",
    script,
    "sh",
    PATH,
  ];
  const gateway = await Gateway.start({ t, on: "native", under });
  return { gateway, disk: `/proc/${gateway.program.child.pid}/root${gateway.home}` };
}

async function startOnDiskImage(t) {
  const [image, disk] = [path.join(folder(), "small.dmg"), folder()];
  execFileSync("hdiutil", ["create", "-size", "16m", "-fs", "HFS+", image]);
  execFileSync("hdiutil", ["attach", "-nobrowse", "-mountpoint", disk, image]);
  const gateway = await Gateway.start({ t, on: "native", env: { HOOKWAKE_HOME: disk } });
  t.after(() => execFileSync("hdiutil", ["detach", "-force", disk]));
  return { gateway, disk };
}
