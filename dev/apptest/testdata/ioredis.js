// The scenario that TestClients describes, with ioredis.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import Redis from "ioredis";

const connect = () => new Redis(process.env.REDIS_URL, { protocol: Number(process.env.RESP), connectionName: "app" });
const redis = connect();
const other = connect();

for (let n = 0; n < 50; n++) {
  await redis.xadd("orders:single", "*", "n", n);
  await redis.xadd("orders:capped", "MAXLEN", "~", 100000, "*", "n", n);
  await redis.xadd("uncovered", "*", "n", n);
}
for (const [key, batch] of [["orders:pipeline", redis.pipeline()], ["orders:multi", redis.multi()]]) {
  for (let n = 0; n < 50; n++) batch.xadd(key, "*", "n", n);
  const ids = (await batch.exec()).map(([, id]) => id);
  assert.deepEqual((await redis.xrange(key, "-", "+")).map(([id]) => id), ids.slice(-10));
}

const blob = randomBytes(1 << 20);
for (let n = 0; n < 12; n++) await redis.xadd("orders:large", "*", "blob", blob);
const [[, [, stored]]] = await redis.xrevrangeBuffer("orders:large", "+", "-", "COUNT", 1);
assert.ok(blob.equals(stored));

await redis.xgroup("CREATE", "orders:claimed", "billing", "0", "MKSTREAM");
const blocked = other.xreadgroup("GROUP", "billing", "doomed", "BLOCK", 0, "STREAMS", "orders:claimed", ">");
while (!(await redis.info("clients")).includes("blocked_clients:1"));
const five = redis.multi();
for (let n = 0; n < 5; n++) five.xadd("orders:claimed", "*", "n", n);
await five.exec();
assert.equal((await blocked)[0][1].length, 5);
for (let n = 5; n < 13; n++) await redis.xadd("orders:claimed", "*", "n", n);
const [, claimed, deleted = []] = await redis.xautoclaim("orders:claimed", "billing", "rescuer", 0, "0");
assert.deepEqual(claimed.filter(Boolean).map(([, [, n]]) => n), ["3", "4"]);
assert.equal(claimed.length + deleted.length, 5);

await other.subscribe("news");
const [message] = await Promise.all([once(other, "message"), redis.publish("news", "hello")]);
assert.deepEqual(message, ["news", "hello"]);

await Promise.all([redis.quit(), other.quit()]);
