// ioredis and node-redis in cluster mode. They count until standard input ends, and then print their totals.
const assert = require("node:assert/strict");
const { once } = require("node:events");
const IORedis = require("ioredis");
const { createCluster } = require("redis");

const [host, port] = [process.argv[2], Number(process.argv[3])];
let stopping = false;
process.stdin.resume().on("end", () => (stopping = true));

async function count(client, prefix) {
  const keys = Array.from({ length: 40 }, (_, id) => `${prefix}:${id}`);
  let laps = 0;
  for (let last = false; !last; ) {
    last = stopping;
    laps++;
    assert.deepEqual(await Promise.all(keys.map((key) => client.incr(key))), keys.map(() => laps));
  }
  return laps;
}

async function withIORedis() {
  const client = new IORedis.Cluster([{ host, port }]), listener = client.duplicate();
  assert.deepEqual(await client.multi().set("{a}.x", 1).incr("{a}.y").exec(), [[null, "OK"], [null, 1]]);
  await listener.subscribe("news");
  const [heard] = await Promise.all([once(listener, "message"), client.publish("news", "hello")]);
  assert.deepEqual(heard, ["news", "hello"]);
  const laps = await count(client, "io");
  await Promise.all([client.quit(), listener.quit()]);
  return laps;
}

async function withNodeRedis() {
  const client = createCluster({ rootNodes: [{ socket: { host, port } }] });
  await client.connect();
  assert.deepEqual(await client.multi().set("{b}.x", "1").incr("{b}.y").exec(), ["OK", 1]);
  const laps = await count(client, "node");
  await client.close();
  return laps;
}

(async () => console.log(JSON.stringify(await Promise.all([withIORedis(), withNodeRedis()]))))();
