// The scenario that TestClients describes, with node-redis.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createClient, RESP_TYPES } from "redis";

const connect = () => createClient({ url: process.env.REDIS_URL, RESP: Number(process.env.RESP), name: "app" }).connect();
const redis = await connect();
const other = await connect();
const entry = (n) => ({ n: String(n) });

for (let n = 0; n < 50; n++) {
  await redis.xAdd("orders:single", "*", entry(n));
  await redis.xAdd("orders:capped", "*", entry(n), { TRIM: { strategy: "MAXLEN", strategyModifier: "~", threshold: 100000 } });
  await redis.xAdd("uncovered", "*", entry(n));
}
for (const [key, send] of [["orders:pipeline", "execAsPipeline"], ["orders:multi", "exec"]]) {
  const batch = redis.multi();
  for (let n = 0; n < 50; n++) batch.xAdd(key, "*", entry(n));
  const ids = await batch[send]();
  assert.deepEqual((await redis.xRange(key, "-", "+")).map(({ id }) => id), ids.slice(-10));
}

const blob = randomBytes(1 << 20);
for (let n = 0; n < 12; n++) await redis.xAdd("orders:large", "*", { blob });
const [stored] = await redis.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer }).xRevRange("orders:large", "+", "-", { COUNT: 1 });
assert.ok(blob.equals(stored.message.blob));

await redis.xGroupCreate("orders:claimed", "billing", "0", { MKSTREAM: true });
const blocked = other.xReadGroup("billing", "doomed", { key: "orders:claimed", id: ">" }, { BLOCK: 0 });
while (!(await redis.info("clients")).includes("blocked_clients:1"));
const five = redis.multi();
for (let n = 0; n < 5; n++) five.xAdd("orders:claimed", "*", entry(n));
await five.exec();
assert.equal((await blocked)[0].messages.length, 5);
for (let n = 5; n < 13; n++) await redis.xAdd("orders:claimed", "*", entry(n));
const { messages, deletedMessages = [] } = await redis.xAutoClaim("orders:claimed", "billing", "rescuer", 0, "0");
assert.deepEqual(messages.filter(Boolean).map(({ message }) => message.n), ["3", "4"]);
assert.equal(messages.length + deletedMessages.length, 5);

let hear;
const heard = new Promise((resolve) => (hear = resolve));
await other.subscribe("news", hear);
await redis.publish("news", "hello");
assert.equal(await heard, "hello");

await Promise.all([redis.close(), other.close()]);
