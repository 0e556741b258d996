// The scenario that TestClientsAtAFullStream describes, with ioredis.
import assert from "node:assert/strict";
import Redis from "ioredis";

const redis = new Redis(process.env.REDIS_URL, { protocol: Number(process.env.RESP) });
const full = /^OOM command not allowed .* hard_maxlen of rule "payments"$/;
const id = await redis.client("ID");

for (let n = 0; n < 2; n++) await redis.xadd("payments", "*", "n", n);
await assert.rejects(redis.xadd("payments", "*", "n", 2), { name: "ReplyError", message: full });

const results = await redis.pipeline().xadd("other", "*", "n", 0).xadd("payments", "*", "n", 3).xadd("other", "*", "n", 1).exec();
assert.deepEqual(results.map(([error]) => error === null), [true, false, true]);
assert.match(results[1][0].message, full);

await assert.rejects(redis.multi().xadd("other", "*", "n", 2).xadd("payments", "*", "n", 4).exec(), (error) => {
  assert.match(error.message, /^EXECABORT/);
  assert.match(error.previousErrors[0].message, full);
  return true;
});

assert.equal(await redis.client("ID"), id);
await redis.quit();
