// The two recipes of docs/chats/github.md, with the real Claude Code, scripted.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { connect } from "../support/chats/connector.js";
import { GitHub } from "../support/chats/github.js";
import { Slack } from "../support/chats/slack.js";
import { claude, startApi } from "../support/claude.js";
import { Gateway, expect, unique } from "../support/gateway.js";
import { startGitHub as startContent } from "../support/github-content.js";
import { startRunner } from "../support/runner.js";

const gateway = await Gateway.start();
const read = (file_path) => ({ tool: "Read", input: { file_path } });

/** The recipes' agent, an automation for it, and a GitHub connector that starts that on a `match`. */
async function cook(t, { content, turns, frontMatter = "", prompt, match }) {
  const [github, api] = [await GitHub.start(t), await startApi(t, turns)];
  const { env: prepare_env, token } = await startContent(t, { repository: github.repository, ...content });
  const [agent, automation] = [unique("reviewer"), unique("recipe")];
  const prepare = ["hookwake", "prepare", "github", "--repo", github.repository];
  const reviewer = { claude, env: api.env, tools: ["Read", "Grep", "Glob"], prepare, prepare_env };
  await startRunner(t, gateway, { agents: { [agent]: reviewer } });
  const file = `---\nagent: ${agent}\n${frontMatter}---\n${prompt}\n`;
  expect(200, await gateway.call("PUT", `/admin/automations/${automation}`, file));
  const chat = await connect(gateway, github, { bot: undefined, automation, match });

  /** What each of Claude's reads gave it, once the run has ended well. */
  const reads = async () => {
    const run = await gateway.finished((await chat.received()).at(-1).id);
    assert.equal(run.state, "complete", run.error);
    assert.ok(![token, github.token].some((secret) => api.everything().includes(secret)));
    return api.toolResults().map(({ content }) => JSON.stringify(content));
  };
  return { github, api, reads };
}

describe("recipes", { concurrency: true }, () => {
  test("an opened pull request is reviewed from its diff and its code, in a comment", async (t) => {
    const { github, api, reads } = await cook(t, {
      content: { diff: "--- a/total.js\n+++ b/total.js\n+const rate = 0.2;\n", files: { "total.js": "sum * rate\n" } },
      turns: [read("changes.diff"), read("repo/total.js"), { text: "The rate is fixed in the code." }],
      prompt:
        "Review the pull request {{event.body.pull_request.title}}. Its diff is in changes.diff, and its code in repo/.",
      match: { "headers.x-github-event": "pull_request", "body.action": "opened" },
    });
    assert.deepEqual((await github.send("pull_request", "closed")).answer.json, { skipped: true });
    await github.send("pull_request", "opened", { number: 42, title: "Add the tax" });

    const [diff, code] = await reads();
    assert.match(diff, /\+const rate = 0\.2;/);
    assert.match(code, /sum \* rate/);
    assert.match(api.prompt(), /Review the pull request \S*Add the tax/);
    assert.partialDeepStrictEqual(await github.posted(1), [{ channel: 42, text: "The rate is fixed in the code." }]);
  });

  test("a failed workflow is explained in Slack from its job's log", async (t) => {
    const slack = await Slack.start(t);
    const [{ id }, channel] = [await connect(gateway, slack), slack.channel()];
    const jobs = [
      { id: 11, name: "lint", conclusion: "success", log: "clean" },
      { id: 12, name: "test", conclusion: "failure", log: "expected 3, got 4" },
    ];
    const { github, api, reads } = await cook(t, {
      content: { jobs },
      turns: [{ tool: "Glob", input: { pattern: "logs/*" } }, read("logs/12-test.log"), { text: "A sum is off." }],
      frontMatter: `deliverTo: { connector: ${id}, channel: ${channel} }\n`,
      prompt:
        "The workflow {{event.body.workflow_run.name}} failed. Read the logs in logs/, and say why in three lines.",
      match: { "headers.x-github-event": "workflow_run", "body.workflow_run.conclusion": "failure" },
    });
    const ended = (conclusion) => github.send("workflow_run", "completed", { name: "CI", event: "push", conclusion });
    assert.deepEqual((await ended("success")).answer.json, { skipped: true });
    await ended("failure");

    const [found, log] = await reads();
    assert.deepEqual(found.match(/[\w-]+\.log/g), ["12-test.log"]);
    assert.match(log, /expected 3, got 4/);
    assert.match(api.prompt(), /The workflow \S*CI\S* failed/);
    assert.partialDeepStrictEqual(await slack.posted(1), [{ channel, text: "A sum is off." }]);
    assert.deepEqual(github.calls, []);
  });
});
