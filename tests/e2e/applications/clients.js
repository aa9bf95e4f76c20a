// ioredis and node-redis on their defaults, and rate-limiter-flexible on each.
const assert = require("node:assert/strict");
const { once } = require("node:events");
const IORedis = require("ioredis");
const { RateLimiterRedis } = require("rate-limiter-flexible");
const { createClient } = require("redis");

const [host, port] = [process.argv[2], Number(process.argv[3])];

async function admitted(options) {
  const limiter = new RateLimiterRedis({ points: 5, duration: 600, ...options });
  const tries = await Promise.allSettled(Array.from({ length: 20 }, () => limiter.consume(42)));
  assert.ok(tries.every((each) => (each.value ?? each.reason).msBeforeNext > 0));
  return tries.filter((each) => each.status === "fulfilled").length;
}

async function withIORedis() {
  const client = new IORedis(port, host), listener = client.duplicate();
  client.defineCommand("twice", { numberOfKeys: 1, lua: "return 2 * redis.call('INCR', KEYS[1])" });
  assert.equal(await client.twice("n"), 2);
  await client.script("FLUSH");
  assert.equal(await client.twice("n"), 4);
  assert.deepEqual(await client.multi().hincrby("post:1", "likes", 3).hgetall("post:1").exec(),
    [[null, 3], [null, { likes: "3" }]]);
  assert.deepEqual((await client.scanStream().toArray()).flat().sort(), ["n", "post:1"]);
  await listener.subscribe("news");
  const [heard] = await Promise.all([once(listener, "message"), client.publish("news", "hello")]);
  assert.deepEqual(heard, ["news", "hello"]);
  const count = await admitted({ storeClient: client, keyPrefix: "io" });
  await Promise.all([client.quit(), listener.quit()]);
  return count;
}

async function withNodeRedis() {
  const client = await createClient({ socket: { host, port } }).connect();
  assert.deepEqual(await client.multi().zAdd("top", { score: 1.5, value: "a" }).zScore("top", "a").exec(), [1, 1.5]);
  await client.functionLoad("#!lua name=lib\nredis.register_function('first', function(_, args) return args[1] end)");
  assert.equal(await client.fCall("first", { arguments: ["x"] }), "x");

  const caching = await createClient({ socket: { host, port }, RESP: 3, clientSideCache: {} }).connect();
  assert.deepEqual([await caching.get("n"), await caching.get("n")], ["2", "2"]);
  assert.equal(caching.clientSideCache.stats().hitCount, 1);
  await client.incr("n");
  await caching.ping();
  assert.equal(await caching.get("n"), "3");

  const count = await admitted({ storeClient: client, keyPrefix: "node", useRedisPackage: true });
  await Promise.all([client.close(), caching.close()]);
  return count;
}

(async () => console.log(JSON.stringify([await withIORedis(), await withNodeRedis()])))();
