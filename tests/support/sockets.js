// Callers that stall, as bare sockets.
import { once } from "node:events";
import net from "node:net";

/** A connection that has sent `start`, and sends no more. `heard` is all that came back. */
export async function stall(t, gateway, start) {
  const socket = net.connect(gateway.port, "127.0.0.1").on("error", () => {});
  const caller = { socket, heard: "" };
  socket.on("data", (bytes) => (caller.heard += bytes));
  t.after(() => socket.destroy());
  await once(socket, "connect");
  socket.write(start);
  return caller;
}

/** The head of a call to a GitHub connector, with a wrong signature. */
export function unprovedHead(hook, length = 25 * 1024 * 1024) {
  const proof = `x-hub-signature-256: sha256=${"0".repeat(64)}`;
  return `POST /hooks/${hook.id} HTTP/1.1\r\nhost: localhost\r\n${proof}\r\ncontent-length: ${length}\r\n\r\n`;
}
