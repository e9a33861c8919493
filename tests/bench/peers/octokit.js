// GitHub's own receiver, which verifies and parses a call, and stores nothing.
import http from "node:http";
import { Webhooks, createNodeMiddleware } from "@octokit/webhooks";

const webhooks = new Webhooks({ secret: process.env.SECRET });
webhooks.on("push", () => {});
http.createServer(createNodeMiddleware(webhooks, { path: "/hooks/push" })).listen(process.argv[2], "127.0.0.1");
