// Ordinary, correct use of the NATS JavaScript client against $NATS_URL, about which there is
// nothing to say. Near its end it asks on standard error for the server to be restarted, and
// waits for that.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

// Unlike `import`, this finds the packages through NODE_PATH.
const require = createRequire(import.meta.url);
const { connect, createInbox, nanos } = require("@nats-io/transport-node");
const { jetstream, jetstreamManager } = require("@nats-io/jetstream");
const { Kvm } = require("@nats-io/kv");
const { Objm } = require("@nats-io/obj");
const { Svcm } = require("@nats-io/services");

const ORDERS = 120;
const PATIENT = { timeout: 30_000 };
/** Longer than the proxy waits for a reply, or for a create to follow a probe. */
const AFTERMATH = 6000;

const open = (name) => connect({ servers: process.env.NATS_URL, name, reconnectTimeWait: 500, maxReconnectAttempts: 60 });
const consumer = (client, name) => jetstream(client, { ...PATIENT }).consumers.get("ORDERS", name);

async function until(condition) {
  const deadline = Date.now() + PATIENT.timeout;
  while (!condition()) {
    assert(Date.now() < deadline, `never: ${condition}`);
    await sleep(20);
  }
}

/** The first `count` items, or all of them. */
async function take(source, count = Infinity) {
  const items = [];
  for await (const item of await source) {
    if (items.push(item) === count) break;
  }
  return items;
}

async function requests(app, workers) {
  const callback = (_error, message) => message.respond(message.data);
  for (const worker of workers) {
    worker.subscribe("quote.one", { queue: "quoters", callback });
    worker.subscribe("quote.all", { callback });
    await worker.flush();
  }
  await Promise.all(Array.from({ length: 50 }, () => app.request("quote.one", "7", { ...PATIENT })));
  await app.request("quote.one", "7", { ...PATIENT, noMux: true });
  const gathering = { strategy: "count", maxMessages: workers.length, maxWait: PATIENT.timeout };
  assert.equal((await take(app.requestMany("quote.all", "7", gathering))).length, workers.length);
}

async function services(app, workers) {
  const add = (_error, request) => (request.data.length ? request.respond("3") : request.respondError(400, "no numbers"));
  const running = [];
  for (const worker of workers) {
    const service = await new Svcm(worker).add({ name: "calc", version: "1.0.0" });
    service.addGroup("calc").addEndpoint("add", add);
    await worker.flush();
    running.push(service);
  }
  assert.equal((await app.request("calc.add", "1 2", { ...PATIENT })).string(), "3");
  await app.request("calc.add", "", { ...PATIENT });
  const discovery = new Svcm(app).client({ strategy: "count", maxMessages: workers.length, maxWait: PATIENT.timeout });
  for (const verb of ["ping", "info", "stats"]) {
    assert.equal((await take(discovery[verb]("calc"))).length, workers.length);
  }
  await Promise.all(running.map((service) => service.stop()));
}

async function startUp({ streams, consumers }) {
  const orders = { name: "ORDERS", subjects: ["orders.*"] };
  await assert.rejects(streams.delete("ORDERS"));
  await assert.rejects(streams.info("ORDERS"));
  await streams.add(orders);
  await streams.add(orders);
  await streams.update("ORDERS", { max_msgs: 10_000 });
  assert.equal(await streams.getMessage("ORDERS", { last_by_subj: "orders.new" }), null);

  await assert.rejects(consumers.delete("ORDERS", "packers"));
  await assert.rejects(consumers.info("ORDERS", "packers"));
  for (const durable_name of ["packers", "packers", "variants"]) {
    await consumers.add("ORDERS", { durable_name, ack_policy: "explicit" });
  }
  await consumers.update("ORDERS", "packers", { description: "packs orders" });
  await take(streams.list());
  await take(consumers.list("ORDERS"));
}

async function publishing(js) {
  const first = await js.publish("orders.new", "0", { msgID: "0", expect: { streamName: "ORDERS" } });
  assert((await js.publish("orders.new", "0", { msgID: "0" })).duplicate);
  await js.publish("orders.new", "1", { expect: { lastSequence: first.seq, lastMsgID: "0" } });
  const rest = Array.from({ length: ORDERS - 2 }, (_, n) => `${n + 2}`);
  await Promise.all(rest.map((id) => js.publish("orders.new", id, { msgID: id, retries: 3 })));
}

/** Leaves the workers consuming, and returns the sequences that they have handled. */
async function pullWorkers(workers) {
  const done = new Set();
  const callback = (message) => {
    done.add(message.seq);
    message.ack();
  };
  const buffers = [{ max_messages: 10 }, { max_bytes: 2000 }, { expires: 2000, idle_heartbeat: 1000 }];
  for (const [n, worker] of workers.entries()) {
    await (await consumer(worker, "packers")).consume({ ...buffers[n], callback });
  }
  await until(() => done.size === ORDERS);
  return done;
}

async function ackVariants(app) {
  const variants = await consumer(app, "variants");
  const [plain, confirmed, slow, poison, postponed] = await take(variants.fetch({ max_messages: 5 }));
  plain.ack();
  await confirmed.ackAck({ ...PATIENT });
  slow.working();
  slow.ack();
  poison.term();
  postponed.nak(200);
  for (let left = ORDERS - 4; left > 0; left--) {
    (await variants.next()).ack();
  }
  assert.equal(await variants.next({ expires: 1000 }), null);
  assert.deepEqual(await take(variants.fetch({ max_messages: 50, expires: 1000 })), []);
}

async function pushConsumers(manager, workers) {
  let handled = 0;
  const callback = (message) => {
    handled++;
    message.ack();
  };
  const push = (durable_name, settings) =>
    manager.consumers.add("ORDERS", { durable_name, ack_policy: "explicit", deliver_subject: createInbox(), ...settings });
  await push("mailers", { deliver_group: "mailers" });
  await push("paced", { flow_control: true, idle_heartbeat: nanos(1000) });
  for (const [worker, name] of [[workers[0], "paced"], ...workers.map((worker) => [worker, "mailers"])]) {
    await (await jetstream(worker).consumers.getPushConsumer("ORDERS", name)).consume({ callback });
  }
  await until(() => handled === 2 * ORDERS);
}

/** Every `next` and `fetch` of an ordered consumer may replace the server's consumer. */
async function orderedConsumers(app) {
  const reader = await consumer(app);
  for (let seq = 1; seq <= 30; seq++) {
    assert.equal((await reader.next()).seq, seq);
  }
  assert.equal((await take(reader.fetch({ max_messages: 10 }))).at(-1).seq, 40);
  await take((await consumer(app)).consume(), ORDERS / 2);
}

async function keyValue(app) {
  const buckets = new Kvm(jetstream(app, { ...PATIENT }));
  await buckets.create("settings", { history: 5 });
  const bucket = await buckets.create("settings", { history: 5 });
  assert.deepEqual(await take(bucket.keys()), []);
  const watcher = await bucket.watch();
  assert.equal(await bucket.get("colour"), null);
  const revision = await bucket.create("colour", "red");
  await bucket.update("colour", "blue", revision);
  assert.equal((await bucket.get("colour", { revision })).string(), "red");
  await bucket.delete("colour");
  await bucket.create("colour", "green");
  assert.equal((await take(bucket.history({ key: "colour" }))).length, 4);
  await bucket.put("size", "9");
  await bucket.purge("size");
  await bucket.create("size", "10");
  assert.deepEqual(await take(bucket.keys()), ["colour", "size"]);
  await bucket.status();
  watcher.stop();
  await bucket.destroy();
}

async function objects(app) {
  const store = await new Objm(jetstream(app, { ...PATIENT })).create("files");
  assert.equal(await store.info("absent"), null);
  for (const content of [randomBytes(5), randomBytes(6_000_000)]) {
    await store.putBlob({ name: "report" }, content);
    assert(content.equals(await store.getBlob("report")));
  }
  await store.link("latest", await store.info("report"));
  await store.getBlob("latest");
  assert.equal((await store.list()).length, 2);
  await store.delete("report");
  await store.destroy();
}

/** A job that leaves with a pull still open. */
async function abruptExit() {
  const job = await open("job");
  await (await consumer(job, "variants")).consume();
  await job.flush();
  await job.close();
}

async function serverRestart(app, workers, done) {
  const reconnected = async (client) => {
    for await (const status of client.status()) {
      if (status.type === "reconnect") return client.flush();
    }
  };
  const tail = await (await consumer(app, { deliver_policy: "new" })).consume({ expires: 2000, idle_heartbeat: 1000 });
  const back = Promise.all([app, ...workers].map(reconnected));
  await app.flush();
  console.error("restart the server now");
  await back;
  const { seq } = await jetstream(app, { ...PATIENT }).publish("orders.new", "after");
  await until(() => done.has(seq));
  await sleep(AFTERMATH);
  tail.stop();
}

const app = await open("app");
const workers = await Promise.all([0, 1, 2].map((n) => open(`worker-${n}`)));
const manager = await jetstreamManager(app, { ...PATIENT });

await requests(app, workers);
await services(app, workers);
await startUp(manager);
await publishing(jetstream(app, { ...PATIENT }));
const done = await pullWorkers(workers);
await ackVariants(app);
await pushConsumers(manager, workers);
await orderedConsumers(app);
await keyValue(app);
await objects(app);
await abruptExit();
await sleep(AFTERMATH);
await serverRestart(app, workers, done);
await Promise.all([app, ...workers].map((client) => client.drain()));
// The heartbeat timers of the drained consumers would keep the process alive.
process.exit();
