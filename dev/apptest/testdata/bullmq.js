// Works through 200 jobs, and then follows one more on the queue's event stream.
import assert from "node:assert/strict";
import { Queue, QueueEvents, Worker } from "bullmq";

const connection = { url: process.env.REDIS_URL, protocol: Number(process.env.RESP) };
const queue = new Queue("mail", { connection });
const worker = new Worker("mail", async (job) => job.data.n * 2, { connection, concurrency: 8 });

const results = new Set();
const finished = new Promise((resolve, reject) => {
  worker.on("completed", (_, result) => results.add(result).size === 200 && resolve());
  worker.on("failed", (_, error) => reject(error));
  worker.on("error", reject);
});
await queue.addBulk(Array.from({ length: 200 }, (_, n) => ({ name: "send", data: { n } })));
await finished;

// From "0", not "$": the job may finish before the first read.
const events = new QueueEvents("mail", { connection, lastEventId: "0" });
const last = await queue.add("send", { n: 500 }, { delay: 50 });
assert.equal(await last.waitUntilFinished(events), 1000);
assert.equal(await queue.getCompletedCount(), 201);

await Promise.all([worker.close(), events.close(), queue.close()]);
