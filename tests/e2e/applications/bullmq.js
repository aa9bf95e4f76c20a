// Plain, retried, delayed, prioritized and failing jobs, and a flow, through BullMQ.
const assert = require("node:assert/strict");
const { FlowProducer, Queue, QueueEvents, Worker } = require("bullmq");

async function main(connection) {
  const queue = new Queue("sums", { connection });
  const events = new QueueEvents("sums", { connection });
  const flows = new FlowProducer({ connection });
  queue.setMaxListeners(0); // Each job that is waited for adds one.
  await events.waitUntilReady();

  const plain = await queue.addBulk(
    Array.from({ length: 50 }, (_, n) => ({ name: "double", data: { n, note: "算盘" } })));
  const retried = await queue.add("flaky", {}, { attempts: 3, backoff: { type: "fixed", delay: 5 } });
  const delayed = await queue.add("double", { n: 100 }, { delay: 50 });
  const urgent = await queue.add("double", { n: 200 }, { priority: 1 });
  const doomed = await queue.add("doomed", {});
  const flow = await flows.add({
    name: "total", queueName: "sums",
    children: [1, 2, 3].map((n) => ({ name: "double", queueName: "sums", data: { n } })),
  });
  const results = [...plain, retried, delayed, urgent, doomed, flow.job].map(
    (job) => job.waitUntilFinished(events).catch((error) => error.message));

  const worker = new Worker("sums", async (job) => {
    await job.updateProgress(50);
    if (job.name === "doomed" || (job.name === "flaky" && job.attemptsMade < 2)) throw new Error("no luck");
    if (job.name === "total") return Object.values(await job.getChildrenValues()).reduce((a, b) => a + b);
    return job.name === "flaky" ? job.attemptsMade : 2 * job.data.n;
  }, { connection, concurrency: 4 });

  assert.deepEqual(await Promise.all(results), [...plain.map((_, n) => 2 * n), 2, 200, 400, "no luck", 12]);
  assert.equal((await queue.getJob(plain[0].id)).data.note, "算盘");
  assert.equal((await queue.getWorkers()).length, 1);
  console.log(JSON.stringify(await queue.getJobCounts("completed", "failed", "waiting", "active")));
  await worker.close();
  await queue.obliterate();
  await Promise.all([queue, events, flows].map((each) => each.close()));
}

main({ host: process.argv[2], port: Number(process.argv[3]) });
