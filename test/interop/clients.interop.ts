// The Go example beside a Node client, each on its own node of one cluster. `make test-interop` runs it.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import type { Weir } from '../../client/index.js';
import { fail, reaches, succeed } from '../rig/calls.js';
import { adopt } from '../rig/processes.js';
import { type Cluster, metric, startCluster, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const TOKEN = 'a-token-for-the-clients';
const LANGUAGES = [{ name: 'go', node: 1, program: ['.tools/bin/go-client'] }];
const TIGHT = { limit: 50, per: '1s', burst: 20 };
const BREAKER = { consecutiveFailures: 3, probeTimeout: '1m' };
const forEach = (entries) => Object.assign({}, ...LANGUAGES.map(({ name }) => entries(name)));
const RULES = {
  limits: {
    login: { limit: 5, per: '1h' },
    ...forEach((name) => ({
      [`${name}-roomy`]: { limit: 50_000, per: '1s', burst: 50_000 },
      [`${name}-tight`]: TIGHT,
    })),
  },
  breakers: forEach((name) => ({
    [`${name}-trips`]: { ...BREAKER, openFor: '1h' },
    [`${name}-follows`]: { ...BREAKER, openFor: '1h' },
    [`${name}-probes`]: { ...BREAKER, openFor: '200ms' },
  })),
};

const stage = new Stage();
let cluster: Cluster;
let weir: Weir;

beforeAll(async () => {
  cluster = await startCluster(RULES, 3, '--store-timeout', '4s');
  weir = await stage.client(cluster.nodes[0].address);
});

afterAll(() => stage.close());

/** Answers with `status`, or while that is unset keeps each response in `held`. */
async function dependency(status) {
  const service = { status, calls: 0, held: [], url: '' };
  const server = createServer((_request, response) => {
    service.calls++;
    if (service.status) response.writeHead(service.status).end();
    else service.held.push(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(service, { url: `http://127.0.0.1:${server.address().port}/` });
}

async function tripFromNode(breaker) {
  await until(`${breaker} opens`, async () => !(await reaches(weir, breaker, '', fail)));
}

describe.each(LANGUAGES)('$name', ({ name, node, program: [command, ...first] }) => {
  async function runAt(address, token, ...args) {
    const env = { ...process.env, WEIR_TOKEN: token };
    const running = promisify(execFile)(command, [...first, address, ...args.map(String)], { env });
    adopt(running.child);
    return { allowed: 0, ...JSON.parse((await running).stdout) };
  }
  const run = (...args) => runAt(cluster.nodes[node].address, '', ...args);

  test('shares a limit with Node', async () => {
    expect(await admitted(2, () => weir.acquire('login', name))).toBe(2);
    expect(await run('limit', 'login', name, 5)).toEqual({ allowed: 3, refused: 2 });
    expect(await weir.acquire('login', name)).toMatchObject({ allowed: false, degraded: false });
  });

  test('is told of an unknown rule', async () => {
    await expect(run('limit', 'missing', name, 1)).rejects.toThrow(/not_?found.*unknown rule "missing"/is);
  });

  test('sends its token', async () => {
    const { address } = await stage.node({ rules: RULES, clientToken: TOKEN });
    expect(await runAt(address, TOKEN, 'limit', 'login', name, 1)).toEqual({ allowed: 1 });
    await expect(runAt(address, '', 'limit', 'login', name, 1)).rejects.toThrow(/unauthenticated/i);
  });

  test('spends a lease locally, and reports every decision once', async () => {
    const { allowed, local } = await run('lease', `${name}-roomy`, 'site', 2000);
    expect(allowed).toBe(2000);
    // Far more than one grant holds, so it was renewed.
    expect(local).toBeGreaterThan(1000);
    const series = `weir_decisions_total{rule="${name}-roomy",outcome="allowed"`;
    await until('the node has counted them', async () => (await metric(cluster.nodes[node].http, series)) === 2000);
  });

  test('shares an overloaded lease with Node, within the limit', async () => {
    const startedAt = performance.now();
    let ended = false;
    const running = run('lease', `${name}-tight`, 'site', 2000).finally(() => (ended = true));
    let ours = 0;
    await until('the example ends', async () => {
      ours += await admitted(10, () => weir.acquire(`${name}-tight`, 'site'));
      return ended;
    });
    const { allowed, refused, local } = await running;
    expect(allowed + ours).toBeLessThanOrEqual(TIGHT.burst + (TIGHT.limit * (performance.now() - startedAt)) / 1000);
    expect(Math.min(allowed, ours)).toBeGreaterThan(TIGHT.burst);
    expect(refused).toBeGreaterThan(0);
    expect(local, 'it also refuses locally').toBeGreaterThan(allowed);
  });

  test('trips a breaker for Node', async () => {
    expect(await run('protect', `${name}-trips`, (await dependency(500)).url, 3)).toMatchObject({ failed: 3 });
    await until('Node hears of it', () => weir.breakerState(`${name}-trips`) === 'open');
    expect(await reaches(weir, `${name}-trips`, '', succeed)).toBe(false);
  });

  test('follows a breaker that Node trips', async () => {
    const service = await dependency(200);
    await tripFromNode(`${name}-follows`);
    await until('it is refused', async () => (await run('protect', `${name}-follows`, service.url, 1)).refused === 1);
    service.calls = 0;
    expect(await run('protect', `${name}-follows`, service.url, 5)).toMatchObject({ refused: 5 });
    expect(service.calls).toBe(0);
  });

  test("holds the fleet's one probe, whose failure reopens the breaker and whose success closes it", async () => {
    const breaker = `${name}-probes`;
    const transitions = [];
    onTestFinished(
      weir.onTransition((turn) => turn.breaker === breaker && turn.scope === 'fleet' && transitions.push(turn)),
    );
    const service = await dependency(500);
    await run('protect', breaker, service.url, 3);
    await until('it opens', () => transitions.some(({ to }) => to === 'open'));
    service.status = undefined;

    async function probe(status) {
      let running: Promise<unknown> | undefined;
      await until('a probe arrives', () => {
        running ??= run('protect', breaker, service.url, 1).finally(() => (running = undefined));
        return service.held.length > 0;
      });
      await until('Node hears of it', () => weir.breakerState(breaker) === 'half-open');
      expect(await reaches(weir, breaker, '', succeed)).toBe(false);
      service.held.pop().writeHead(status).end();
      return running;
    }

    expect(await probe(500)).toMatchObject({ failed: 1 });
    await until('it reopens', () => transitions.some(({ cause }) => cause === 'probe-failed'));
    expect(await probe(200)).toMatchObject({ succeeded: 1 });
    await until('it closes', () => weir.breakerState(breaker) === 'closed');
    expect(await reaches(weir, breaker, '', succeed)).toBe(true);
  });
});
