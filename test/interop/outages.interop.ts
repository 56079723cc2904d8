// Each SDK, with its real network stack, while real nodes die, hang and come back.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Authority } from '../rig/certificates.js';
import { cleanUp } from '../rig/processes.js';
import { type Cluster, rulesFile, spawnNode, startCluster, until } from '../rig/servers.js';
import { PATIENCE_MS } from '../rig/stage.js';
import { liveApplication, SDKS } from './driver.js';

const RULES = {
  limits: {
    login: { limit: 3, per: '1h' },
    search: { limit: 1, per: '1h', onFailure: 'allow' },
    payout: { limit: 1000, per: '1h', onFailure: 'deny' },
    exports: { concurrency: 1, expiresAfter: '1h' },
  },
  breakers: { payments: { consecutiveFailures: 2, openFor: '1h' } },
  policies: { site: { trustedProxies: 'none', limits: [{ rule: 'login', by: 'ip', match: { route: '/login' } }] } },
};
const TOKEN = 'a-token-for-the-clients';
const HANG_DEADLINE_MS = 2000;

let cluster: Cluster;

beforeAll(async () => {
  cluster = await startCluster(RULES, 2, '--store-timeout', '4s');
});

afterAll(cleanUp);

describe.for(SDKS)('the %s SDK', (sdk) => {
  const address = `192.0.2.${SDKS.indexOf(sdk) + 1}`;

  function start() {
    const application = liveApplication(sdk);
    onTestFinished(() => void application.close());
    const on =
      (method: string) =>
      (rule: string, key: string, more = {}) =>
        application.call({ [method]: { rule, key: `${sdk}-${key}`, ...more } });
    return {
      call: application.call.bind(application),
      connect: (addresses: string[], options = {}) =>
        application.call({ connect: { addresses, deadlineMs: PATIENCE_MS, ...options } }),
      acquire: on('acquire'),
      peek: on('peek'),
      answered: () => until('a node answers', async () => !(await on('peek')('payout', 'any')).degraded),
    };
  }

  async function open(addresses: string[], options = {}) {
    const client = start();
    expect(await client.connect(addresses, options)).toEqual({ connected: true });
    await client.answered();
    return client;
  }

  test('keeps to what it knew while its node is dead, and charges what it admitted', async () => {
    const [node, other] = cluster.nodes;
    const client = await open([node.address]);
    const protect = (fails: boolean) => client.call({ protect: { name: 'payments', key: sdk, fails } });
    const visit = () => client.call({ gate: { method: 'POST', path: '/login', address } });
    await client.acquire('login', 'spent', { cost: 3 });
    await until('the breaker opens', async () => (await protect(true)).outcome === 'breaker-open');
    const witness = await open([other.address]);
    const isOpenElsewhere = async () =>
      (await witness.call({ protect: { name: 'payments', key: sdk, fails: true } })).outcome === 'breaker-open';
    // A node that is killed takes with it what it has yet to tell the others.
    await until('the other node knows', isOpenElsewhere);
    await until('the visitor is limited', async () => (await visit()).status === 429);

    await node.stop();
    await until('it decides alone', async () => (await client.peek('payout', 'any')).degraded);
    expect(await client.acquire('login', 'spent')).toMatchObject({ allowed: false, degraded: true });
    expect(await client.acquire('login', 'new')).toMatchObject({ allowed: true, degraded: true });
    expect(await client.acquire('payout', 'new')).toMatchObject({ allowed: false, reason: 'unavailable' });
    for (let i = 0; i < 3; i++) expect(await client.acquire('search', 'new')).toMatchObject({ allowed: true });
    expect(await protect(false)).toEqual({ outcome: 'breaker-open' });
    expect(await visit()).toMatchObject({ status: 429 });
    expect(await client.call({ gate: { method: 'GET', path: '/', address } })).toMatchObject({ status: 200 });
    expect(await client.acquire('absent', 'new')).toEqual({ error: 'unknown-rule' });

    await node.start();
    await client.answered();
    await until('the call is written back', async () => (await witness.peek('login', 'new')).used === 1);
    expect(await protect(false)).toEqual({ outcome: 'breaker-open' });
  });

  test('does not wait on each call while its node hangs', async () => {
    const [node] = cluster.nodes;
    const client = await open([node.address], { deadlineMs: HANG_DEADLINE_MS });
    onTestFinished(() => node.signal('SIGCONT'));
    node.signal('SIGSTOP');
    // A wait on each would outlast the test.
    for (let i = 0; i < 100; i++) {
      expect(await client.acquire('login', `hang-${i}`)).toMatchObject({ allowed: true, degraded: true });
    }
    node.signal('SIGCONT');
    await client.answered();
    await until('each call counts once', async () => {
      const peeks = await Promise.all([0, 1, 99].map((i) => client.peek('login', `hang-${i}`)));
      return peeks.every(({ used, degraded }) => used === 1 && !degraded);
    });
  });

  test('moves off nodes that shut down, with no degraded decision and its permit still held', async () => {
    const client = await open(cluster.nodes.map((node) => node.address));
    expect(await client.call({ permit: { rule: 'exports', key: sdk } }, 'held')).toMatchObject({ allowed: true });
    for (const node of cluster.nodes) {
      await node.stop('SIGTERM');
      const decision = await client.acquire('payout', 'moving');
      expect([decision.allowed, Boolean(decision.degraded)]).toEqual([true, false]);
      await node.start();
    }
    expect(await client.call({ permit: { rule: 'exports', key: sdk } })).toMatchObject({ allowed: false });
    for (let i = 0; i < 100; i++) {
      await client.call({ release: { decision: 'held' } });
      expect(await client.call({ permit: { rule: 'exports', key: sdk } }, 'held')).toMatchObject({ allowed: true });
    }
  });

  test('follows its own setting until a node first answers', async () => {
    const node = await spawnNode('--rules', rulesFile(RULES));
    await node.stop();
    const [allowing, denying] = [start(), start()];
    await Promise.all([allowing.connect([node.address]), denying.connect([node.address], { onFailure: 'deny' })]);
    expect(await allowing.acquire('login', 'early')).toMatchObject({ allowed: true, degraded: true });
    expect(await denying.acquire('login', 'early')).toMatchObject({ allowed: false, reason: 'unavailable' });
    expect(await denying.call({ gate: { method: 'GET', path: '/', address } })).toMatchObject({ status: 503 });
    await node.start();
    await denying.answered();
    expect(await denying.acquire('login', 'late')).toMatchObject({ allowed: true, remaining: 2 });
    await node.stop();
  });

  test('connects with a token over mutual TLS, and is told if the token is wrong', async () => {
    const authority = new Authority('fleet');
    const [server, own] = [authority.issue(), authority.issue()];
    const secure = ['--tls-cert', server.cert, '--tls-key', server.key, '--tls-client-ca', authority.ca];
    const node = await spawnNode('--rules', rulesFile(RULES), '--client-token', TOKEN, ...secure);
    const tls = { ca: authority.ca, ...own };
    expect(await start().connect([node.address], { tls, token: `not-${TOKEN}` })).toEqual({ error: 'unauthenticated' });
    const client = await open([node.address], { tls, token: TOKEN });
    expect(await client.acquire('login', 'secure')).toMatchObject({ allowed: true, remaining: 2 });
    await node.stop();
  });
});
