// Run these through clients/test, which starts the demo server and compiles the docs' snippet.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { after, test } from "node:test";

import { AgentRuntime } from "@elizaos/core";
import { guardrailsPlugin, permitIn } from "trading-guardrails-elizaos";

const { url } = JSON.parse(readFileSync(`${process.env.GUARDRAILS_DATA_DIR}/demo.json`, "utf8"));

const [command, ...words] = JSON.parse(process.env.BACKSTAGE);
const stage = spawn(command, words, { stdio: ["pipe", "pipe", "inherit"] });
const answers = createInterface(stage.stdout)[Symbol.asyncIterator]();
after(() => stage.stdin.end());

async function backstage(name, given = {}) {
  stage.stdin.write(`${JSON.stringify([name, given])}\n`);
  return JSON.parse((await answers.next()).value);
}

function api(agent, path, body) {
  const headers = { Authorization: `Bearer ${agent.key}`, "Content-Type": "application/json" };
  const request = { method: body ? "POST" : "GET", headers, body };
  return fetch(`${url}/api/v1${path}`, request).then((reply) => reply.json());
}

/** The real runtime, with a database that keeps nothing. */
function runtimeFor(agent, server = url) {
  const secrets = { GUARDRAILS_URL: server, GUARDRAILS_API_KEY: agent.key };
  const adapter = { createMemory: async () => randomUUID(), log: async () => {} };
  return new AgentRuntime({ character: { name: "Trader", bio: [], secrets }, adapter });
}

/** One turn in which the model chose BUY. */
async function turn(runtime, text) {
  const message = {
    id: randomUUID(),
    entityId: randomUUID(),
    roomId: randomUUID(),
    content: { text },
  };
  const said = [];
  const hear = async (content) => said.push(content.text);
  await runtime.processActions(message, [{ content: { actions: ["BUY"] } }], undefined, hear);
  return { ...runtime.getActionResults(message.id)[0], said };
}

async function trader({ account = "paper", server = () => url, result, ...options } = {}) {
  const agent = await backstage("new_agent", { account });
  const sizes = [];
  const action = {
    name: "BUY",
    description: "Buys a stock.",
    validate: async () => true,
    async handler(_runtime, _message, _state, given) {
      const { intent, brokerClientOrderId: wire_id } = permitIn(given);
      sizes.push(intent.size);
      const orderId = await backstage("place_at_broker", { account, ...intent, wire_id });
      return { success: true, text: "Bought.", data: { orderId } };
    },
  };
  if (result) action.handler = async () => result;
  const order = { symbol: agent.stock, side: "buy", order_type: "limit", limit_price: 200 };
  const intent = (_, message) => ({ ...order, size: message.content.text });
  const runtime = runtimeFor(agent, await server(agent));
  await runtime.registerPlugin(guardrailsPlugin([{ action, intent, ...options }]));
  const orders = async () => (await api(agent, "/orders")).results;
  return { sizes, orders, buy: (size) => turn(runtime, String(size)) };
}

/** A server that passes on the real decision after `change`, or hangs up if that gives nothing. */
const relay = (t, change) => async (agent) => {
  const server = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    const changed = change(await api(agent, "/authorize", body));
    changed ? response.end(JSON.stringify(changed)) : response.destroy();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
};

test("a block is recorded as a failure, and the size that it names is placed and reported", async () => {
  const { buy, sizes, orders } = await trader();

  const blocked = await buy(80);
  const placed = await buy(blocked.text.match(/max_size=(\d+)/)[1]);

  assert.equal(blocked.success, false);
  assert.deepEqual(blocked.data.reasonCodes, ["ORDER_OVER_CAP"]);
  assert.deepEqual(blocked.said, [blocked.text]);
  assert.deepEqual(sizes, ["50"]);
  assert.equal((await orders())[0].broker_order_id, placed.data.orderId);
});

test("an order is resized only for a handler that opted in", async () => {
  const asked = { symbol: "AAPL", side: "buy", size: 80, order_type: "market", allow_resize: true };
  const [optedIn, plain] = [
    await trader({ allowResize: true }),
    await trader({ intent: () => asked }),
  ];

  assert.match((await optedIn.buy(80)).text, /cut the size to 50\. Bought\./);
  assert.match((await plain.buy(80)).text, /ORDER_OVER_CAP/);
  assert.deepEqual([optedIn.sizes, plain.sizes], [["50"], []]);
});

test("shadow mode places nothing", async () => {
  const { buy, sizes } = await trader({ account: "shadow" });

  assert.match((await buy(1)).text, /SHADOW_MODE/);
  assert.deepEqual(sizes, []);
});

test("a held order runs once, and only after approval", async () => {
  const { buy, sizes, orders } = await trader({ account: "reviewed" });

  assert.match((await buy(30)).text, /REVIEW_REQUIRED/);
  await backstage("review", { order_id: (await orders())[0].id, approve: true });

  assert.equal((await buy(30)).success, true);
  assert.match((await buy(30)).text, /REVIEW_REQUIRED/);
  assert.deepEqual(sizes, ["30"]);
});

test("a result with no id is not reported", async () => {
  const { buy, orders } = await trader({ result: { success: true, text: "Order 12 placed." } });

  assert.equal((await buy(1)).success, true);
  assert.equal((await orders())[0].broker_order_id, null);
});

test("an order that cannot be worked out is refused", async () => {
  const order = { symbol: "AAPL", side: "buy", size: 1, order_type: "market", stop_loss: NaN };
  const [broken, vague] = [
    await trader({ intent: () => JSON.parse("") }),
    await trader({ intent: () => order }),
  ];

  assert.match((await broken.buy(1)).text, /UNREADABLE_CALL/);
  assert.match((await vague.buy(1)).text, /INVALID_INTENT.*stop_loss/);
  assert.deepEqual([broken.sizes, vague.sizes], [[], []]);
});

test("with the server down the action does not run", async (t) => {
  const { buy, sizes } = await trader({ server: relay(t, () => null) });

  const result = await buy(1);

  assert.deepEqual(
    [result.success, result.data.reasonCodes, sizes],
    [false, ["GATE_UNREACHABLE"], []],
  );
});

test("a reply that is not exactly a yes to this order is a refusal", async (t) => {
  const changes = [
    () => "<html>",
    () => ({ allowed: true }),
    (real) => ({ ...real, allowed: "true" }),
    (real) => ({ ...real, outcome: "review" }),
    (real) => ({ ...real, order: null }),
    (real) => ({ ...real, order: { ...real.order, state: "shadow" } }),
    (real) => ({ ...real, order: { ...real.order, side: "sell" } }),
    (real) => ({ ...real, order: { ...real.order, size: "1" } }),
    (real) => ({ ...real, order: { ...real.order, size: "1" }, modified_intent: { size: "1" } }),
  ];
  const { buy, sizes } = await trader({ server: relay(t, (real) => changes.shift()(real)) });

  while (changes.length) assert.match((await buy(2)).text, /GATE_NOT_UNDERSTOOD/);
  assert.deepEqual(sizes, []);
});

test("it will not start behind an unguarded action of the same name, or with a broken key", async () => {
  const action = {
    name: "BUY",
    description: "",
    validate: async () => true,
    handler: async () => {},
  };
  const plugin = guardrailsPlugin([{ action, intent: () => ({}) }]);
  const runtime = runtimeFor({ key: "key" });
  runtime.registerAction(action);

  await assert.rejects(runtime.registerPlugin(plugin), /already registered/);
  await assert.rejects(
    runtimeFor({ key: "secret\nvalue" }).registerPlugin(plugin),
    ({ message }) => message.includes("GUARDRAILS_API_KEY") && !message.includes("secret"),
  );
});

test("the docs' set-up", async () => {
  const agent = await backstage("new_agent");
  const { plugin } = await import("../build/docs.js");
  const runtime = runtimeFor(agent);
  await runtime.registerPlugin(plugin);

  const [blocked, placed] = [
    await turn(runtime, `buy 80 ${agent.stock}`),
    await turn(runtime, `buy 5 ${agent.stock}`),
  ];

  assert.deepEqual([blocked.data.reasonCodes, placed.success], [["ORDER_OVER_CAP"], true]);
  assert.equal((await api(agent, "/orders")).results[0].broker_order_id, placed.data.orderId);
});
