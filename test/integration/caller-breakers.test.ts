// Callers with no SDK get the breaker on their own calls that an SDK client runs for itself.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Cluster, startCluster, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const long = { failures: 5, window: '1h', openFor: '1h' };
const breakers = {
  long,
  quick: { ...long, openFor: '200ms', probeTimeout: '1h' },
  rate: { failureRate: '50%', window: '10 calls', openFor: '1h' },
};
const limits = { none: { limit: 0, per: '1h' }, five: { limit: 5, per: '1h' } };
const stage = new Stage();
let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ limits, breakers }, 2, '--store-timeout', '10s');
});
afterAll(() => stage.close());

const TRANSPORTS = {
  grpc(node) {
    const plain = stage.plain(node.address);
    return (method, message) => plain[method](message);
  },
  http: (node) => async (method, message) =>
    (await fetch(`http://${node.http}/v1/${method}`, { method: 'POST', body: JSON.stringify(message) })).json(),
};

describe.each(Object.keys(TRANSPORTS))('%s', (key) => {
  let nodes = [];
  beforeAll(() => {
    nodes = cluster.nodes.map(TRANSPORTS[key]);
  });
  let turn = 0;
  const ask = (name, client, fields = {}, node = turn++ % 2) =>
    nodes[node]('acquire', { client, breaker: { name, key }, ...fields });
  const tell = (name, client, counts) =>
    nodes[turn++ % 2]('report', { client, outcomes: [{ breaker: { name, key }, ...counts }] });
  async function call(name, client, fails) {
    const { allowed, probe } = await ask(name, client);
    if (allowed) await tell(name, client, { probe, [fails ? 'failures' : 'successes']: 1 });
    return allowed === true;
  }
  const sicken = (name) =>
    until('the sick one is refused', async () => {
      expect([await call(name, 'a', false), await call(name, 'b', false)]).toEqual([true, true]);
      return !(await call(name, 'sick', true));
    });

  test.each(['long', 'rate'])(
    'of three, the one that always fails is refused alone, by every node: %s',
    async (name) => {
      await sicken(name);
      for (const node of [0, 1]) {
        await until('this node refuses it', async () => !(await ask(name, 'sick', {}, node)).allowed);
        const checks = [{ rule: 'five', key }];
        const { reason, retryAfterMs } = await ask(name, 'sick', { checks }, node);
        expect([reason, retryAfterMs > 3_000_000]).toEqual(['breaker-open', true]);
        expect((await ask(name, 'a', { checks: [{ ...checks[0], cost: 5 }], peek: true }, node)).allowed).toBe(true);
      }
    },
  );

  test('it recovers by a probe, which neither a peek nor a refused check uses up', async () => {
    for (const client of 'ab') await tell('quick', client, { successes: 1 });
    await tell('quick', 'sick', { failures: 5 });
    await until('it is half-open', async () => (await ask('quick', 'sick', { peek: true })).allowed === true);
    expect((await ask('quick', 'sick', { checks: [{ rule: 'none' }] })).reason).toBe('exceeds-capacity');
    const { probe } = await ask('quick', 'sick');
    expect([probe.length > 0, (await ask('quick', 'sick')).reason]).toEqual([true, 'breaker-open']);
    await tell('quick', 'sick', { probe, successes: 1 });
    for (const node of [0, 1]) expect(await ask('quick', 'sick', {}, node)).toMatchObject({ allowed: true });
  });

  test("a caller's earlier successes count for it", async () => {
    for (const client of ['a', 'b', 'late']) await tell('rate', client, { successes: 5 });
    await tell('rate', 'late', { failures: 4 });
    expect((await ask('rate', 'late', { peek: true })).allowed).toBe(true);
    await tell('rate', 'late', { failures: 1 });
    await until('it is refused', async () => !(await ask('rate', 'late')).allowed);
  });
});
