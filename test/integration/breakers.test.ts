// Breakers on a real cluster, through the SDK, plain gRPC and the CLI.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { status } from '@grpc/grpc-js';
import { Etcd3 } from 'etcd3';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { Transition, Weir } from '../../client/index.js';
import { fail, reaches, succeed } from '../rig/calls.js';
import type { PlainClient } from '../rig/grpc.js';
import { freePort } from '../rig/processes.js';
import { runScript } from '../rig/scripts.js';
import { type Cluster, metric, startCluster, until, WEIR } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { elapse } from '../rig/time.js';

const long = { failures: 5, window: '1h', openFor: '1h' };
const quick = { ...long, openFor: '200ms', probeTimeout: '1h' };
const breakers = {
  long,
  quick,
  forced: long,
  removed: long,
  three: { ...quick, probes: 3 },
  expiring: { ...quick, probeTimeout: '300ms' },
  ramped: { ...quick, rampUp: '1h' },
  slow: { slowCall: '5ms', slowCallRate: '100%', minCalls: 2, window: '1h', openFor: '1h' },
};
const limits = { two: { limit: 2, per: '1h' }, none: { limit: 0, per: '1h' } };
const stage = new Stage();
let cluster: Cluster;
let clients: Weir[];
let plain: PlainClient[];

beforeAll(async () => {
  cluster = await startCluster({ limits, breakers }, 3, '--store-timeout', '10s');
  clients = await Promise.all([0, 1, 2, 0, 1, 2].map((i) => stage.client(cluster.nodes[i].address)));
  plain = cluster.nodes.map((node) => stage.plain(node.address));
});
afterAll(() => stage.close());

const tell = (client, name, key, counts, sequence = 0) =>
  plain[0].report({ client, sequence, outcomes: [{ breaker: { name, key }, ...counts }] });
const ask = (name, key, fields = {}, node = 1) => plain[node].acquire({ breaker: { name, key }, ...fields });
const all = (state, name, key) =>
  until(`${name}:${key} is ${state}`, () => clients.every((weir) => weir.breakerState(name, key) === state));

/** Leaves it in `state` at every client. */
async function trip(name, key, state = 'open') {
  for (const client of 'abc') await tell(client, name, key, { failures: 3 });
  await all(state, name, key);
}

/** Keeps every client calling until all are closed. */
const recover = (name, key) =>
  until('it has recovered', async () => {
    await Promise.all(clients.map((weir) => reaches(weir, name, key, succeed)));
    return clients.every((weir) => weir.breakerState(name, key) === 'closed');
  });

async function permit(name, key, client = 'a') {
  let probe = '';
  await until('a probe is free', async () => {
    ({ probe } = await ask(name, key, { client }));
    return probe !== '';
  });
  return probe;
}

function cli(...args): Promise<{ code: unknown; out: string; error: string }> {
  const env = { ...process.env, WEIR_ADDRESS: cluster.nodes[2].address };
  return new Promise((resolve) => {
    execFile(process.execPath, [WEIR, 'breakers', ...args], { env }, (fault, out, error) =>
      resolve({ code: fault?.code ?? 0, out, error }),
    );
  });
}

describe('through the SDK', () => {
  test('one failure in each of six clients is one trip, for that key alone, and a new client knows of it', async () => {
    const heard: Transition[] = [];
    const stop = clients[0].onTransition((transition) => heard.push(transition));
    await Promise.all(clients.map((weir) => reaches(weir, 'long', 'sdk', fail)));
    await all('open', 'long', 'sdk');
    stop();
    expect(heard).toEqual([
      { breaker: 'long', key: 'sdk', from: 'closed', to: 'open', scope: 'fleet', cause: 'failures' },
    ]);
    const late = await stage.client(cluster.addresses);
    expect(await reaches(late, 'long', 'sdk', succeed)).toBe(false);
    expect(await reaches(late, 'long', 'other', succeed)).toBe(true);
    expect(await ask('long', 'sdk')).toMatchObject({ allowed: false, reason: 'breaker-open' });
  });

  test('six failures at once in each client still recover, through each state in turn', async () => {
    const heard: string[] = [];
    const watcher = await stage.client(cluster.addresses);
    watcher.onTransition(({ key, to }) => key === 'six' && heard.push(to));
    await Promise.all(clients.flatMap((weir) => Array.from({ length: 6 }, () => reaches(weir, 'quick', 'six', fail))));
    await all('half-open', 'quick', 'six');
    await recover('quick', 'six');
    await until('the watcher has heard', () => heard.includes('closed'));
    expect(heard).toEqual(['open', 'half-open', 'closed']);
  });

  test('slow calls trip it', async () => {
    // The call itself is what must take time.
    await Promise.all(clients.map((weir) => reaches(weir, 'slow', '', () => elapse(20))));
    await all('open', 'slow', '');
    expect((await ask('slow', '')).allowed).toBe(false);
  });

  test('under heavy traffic of both kinds, only the probes pass', async () => {
    await trip('three', '', 'half-open');
    const held: (() => unknown)[] = [];
    const dependency = () => new Promise<void>((resolve) => held.push(resolve));
    let rounds = 0;
    await until('the probes are out', async () => {
      for (const weir of clients) for (let i = 0; i < 20; i++) reaches(weir, 'three', '', dependency);
      for (const { allowed, probe } of await Promise.all([0, 1, 2].map((node) => ask('three', '', {}, node)))) {
        if (allowed) held.push(() => tell('', 'three', '', { probe, successes: 1 }));
      }
      return held.length >= 3 && ++rounds > 15;
    });
    expect(held).toHaveLength(3);
    for (const end of held) await end();
    await all('closed', 'three', '');
  });

  test('cancelled calls count for nothing, and a cancelled probe gives its permit back', async () => {
    const cancelled = async (weir) => {
      const caller = new AbortController();
      const call = () => {
        caller.abort();
        return fail();
      };
      await weir.protect('quick', call, { key: 'cancel', signal: caller.signal }).catch(() => {});
      return caller.signal.aborted;
    };
    for (let i = 0; i < 10; i++) expect(await Promise.all(clients.map(cancelled))).not.toContain(false);
    await trip('quick', 'cancel', 'half-open');
    for (const weir of clients) await until('it has probed', () => cancelled(weir));
    expect(clients[0].breakerState('quick', 'cancel')).toBe('half-open');
    await recover('quick', 'cancel');
  });

  test('a probe that ends in an ignored error, or that a dead client holds, comes back', async () => {
    await trip('quick', 'ignored', 'half-open');
    const options = { key: 'ignored', isFailure: () => false };
    const probe = () => clients[1].protect('quick', fail, options).catch((error) => error.message === 'down');
    for (let i = 0; i < 3; i++) await until('it has probed', probe);
    await recover('quick', 'ignored');

    await trip('expiring', 'dead', 'half-open');
    const script = `const weir = await connect('${cluster.addresses}', { connectTimeoutMs: 20000, deadlineMs: 20000 });
      await weir.protect('expiring', () => { console.log(true); process.exit(); }, { key: 'dead' });`;
    expect(await runScript(script)).toBe(true);
    await recover('expiring', 'dead');
  });

  test('a sick client trips alone, and cannot keep the others open', async () => {
    const [sick, ...healthy] = clients;
    const round = (key) => Promise.all(healthy.map((weir) => reaches(weir, 'quick', key, succeed)));
    let failed = 0;
    // On a loaded machine, the other nodes' first reports may be late.
    await tell('a', 'quick', 'sick', { successes: 1 });
    await until('it has failed often', async () => {
      expect(await round('sick')).not.toContain(false);
      for (let i = 0; i < 5; i++) failed += Number(await reaches(sick, 'quick', 'sick', fail));
      return failed >= 8;
    });
    expect(sick.breakerState('quick', 'sick')).toBe('open');

    await trip('quick', 'stuck', 'half-open');
    await until('it has had the first probe', () => reaches(sick, 'quick', 'stuck', fail));
    await until('the others have recovered', async () => {
      await reaches(sick, 'quick', 'stuck', fail);
      return !(await round('stuck')).includes(false);
    });
  });

  test('traffic ramps back up', async () => {
    await trip('ramped', '', 'half-open');
    await recover('ramped', '');
    const passed = await Promise.all(Array.from({ length: 200 }, () => reaches(clients[0], 'ramped', '', succeed)));
    expect(passed.filter(Boolean).length).toBeGreaterThan(15);
    expect(passed.filter(Boolean).length).toBeLessThan(30);
    await until('a plain caller is held back', async () => (await ask('ramped', '')).reason === 'ramping-up');
  });

  test('a flood of keys is forgotten, and closes no breaker', async () => {
    const weir = await stage.client(cluster.addresses);
    await trip('long', 'flood');
    for (let i = 0; i < 5; i++) await reaches(weir, 'long', 'own', fail);
    for (let i = 0; i < 200_000; i++) weir.breakerState('long', `${i}`);
    expect((weir as unknown as { breakers: { size: number } }).breakers.size).toBeLessThanOrEqual(50_000);
    expect([weir.breakerState('long', 'flood'), weir.breakerState('long', 'own')]).toEqual(['open', 'open']);
    expect(await (await fetch(`http://${cluster.nodes[0].http}/metrics`)).text()).not.toContain('flood');
  });
});

describe('through Acquire and Report', () => {
  test('a report that arrives twice counts once', async () => {
    await tell('a', 'long', 'twice', { successes: 1 });
    for (let i = 0; i < 3; i++) for (const client of 'bc') await tell(client, 'long', 'twice', { failures: 4 }, 7);
    for (const node of [0, 1, 2]) expect((await ask('long', 'twice', {}, node)).allowed).toBe(true);
    await tell('a', 'long', 'twice', { failures: 1 }, 7);
    await all('open', 'long', 'twice');
  });

  test("an open breaker charges no limit, and a limit's refusal takes no probe", async () => {
    await trip('quick', 'both', 'half-open');
    expect((await ask('quick', 'both', { checks: [{ rule: 'none' }] })).allowed).toBe(false);
    const checks = [{ rule: 'two' }];
    const { probe } = await ask('quick', 'both', { checks });
    expect((await ask('quick', 'both', { checks })).reason).toBe('breaker-open');
    await until('one token is left', async () => (await plain[1].acquire({ checks, peek: true })).allowed === true);
    await tell('', 'quick', 'both', { probe, successes: 1 });
    await all('closed', 'quick', 'both');
  });

  test('the permit of a probe that never reports comes back', async () => {
    await trip('expiring', '', 'half-open');
    const lost = await permit('expiring', '');
    const probe = await permit('expiring', '', 'b');
    expect(probe).not.toBe(lost);
    await tell('b', 'expiring', '', { probe, successes: 1 });
    await all('closed', 'expiring', '');
  });

  test('a sick caller cannot keep the others open, though it always asks first', async () => {
    const id = ['quick', 'turns'] as const;
    await trip(...id, 'half-open');
    // Those who tripped it must have been silent for 2 s. No node shows that, and to ask would take a probe.
    await elapse(2100);
    await until('it has closed', async () => {
      const first = await ask(...id, { client: 'sick' });
      if (first.probe) await tell('sick', ...id, { probe: first.probe, failures: 1 });
      const { allowed, probe } = await ask(...id, { client: 'well' });
      if (probe) await tell('well', ...id, { probe, successes: 1 });
      return allowed === true;
    });
    await all('closed', ...id);
  });

  test('a node keeps a bounded number of states, and a flood of keys closes none', async () => {
    const node = await stage.node({ rules: { breakers: { long } } });
    const caller = stage.plain(node.address);
    const keys = (batch) => Array.from({ length: 1000 }, (_, i) => ({ name: 'long', key: `${batch}/${i}` }));
    for (let batch = 0; batch < 120; batch++) {
      const counts = batch < 11 ? { failures: 5 } : { successes: 1 };
      await caller.report({ outcomes: keys(batch).map((breaker) => ({ breaker, ...counts })) });
    }
    const allowed = async (batch) => (await caller.acquire({ breaker: keys(batch)[0] })).allowed;
    expect(await Promise.all([0, 9, 10].map(allowed))).toEqual([false, false, true]);
  });

  test('with 10,500 keys of one breaker open, another is still shared', async () => {
    const node = await stage.node({ rules: { breakers: { flooded: long, other: long } } });
    const [caller, weir] = [stage.plain(node.address), await stage.client(node.address)];
    const failing = (name, key) => ({ breaker: { name, key }, failures: 5 });
    for (let from = 0; from < 10_500; from += 500) {
      await caller.report({ outcomes: Array.from({ length: 500 }, (_, i) => failing('flooded', `${from + i}`)) });
    }
    await caller.report({ outcomes: [failing('other', 'k')] });
    await until('the client hears of it', () => weir.breakerState('other', 'k') === 'open');
  });

  const outcome = (fields) => () => tell('a', 'long', 'bad', { failures: 9, ...fields });
  test.each([
    ['"nope"', status.NOT_FOUND, () => ask('nope', '')],
    ['"nope"', status.NOT_FOUND, () => tell('a', 'nope', '', { failures: 1 })],
    ['the most is 1024', status.INVALID_ARGUMENT, () => ask('long', 'k'.repeat(1025))],
    ['need a breaker', status.INVALID_ARGUMENT, outcome({ breaker: undefined })],
    ['successes must be a whole number', status.INVALID_ARGUMENT, outcome({ successes: -1 })],
    ['slow must be a whole number', status.INVALID_ARGUMENT, outcome({ slow: 0.5 })],
    ['successAgeMs must be', status.INVALID_ARGUMENT, outcome({ successAgeMs: Number.NaN })],
    ["not a probe's permit", status.INVALID_ARGUMENT, outcome({ probe: 'mine' })],
  ])('bad input is refused: %s', async (cause, code, send) => {
    await expect(send()).rejects.toMatchObject({ code, details: expect.stringContaining(cause) });
    expect((await ask('long', 'bad')).allowed).toBe(true);
  });
});

describe('weir breakers', () => {
  test('forces and resets one key, or all', async () => {
    expect((await cli('open', 'forced', 'a\x1b[0m')).out).toMatch(/forced +"a\\u001b\[0m" +forced-open/);
    await all('forced-open', 'forced', 'a\x1b[0m');
    expect(await ask('forced', 'a\x1b[0m')).toMatchObject({ allowed: false, retryAfterMs: undefined });
    await trip('forced', 'b');
    expect(JSON.parse((await cli('list', '--json')).out)).toContainEqual(
      expect.objectContaining({ name: 'forced', key: 'b', state: 'open', trips: 1, cause: 'failures' }),
    );

    expect(JSON.parse((await cli('close', 'forced', '--json')).out)).toMatchObject({ stored: true });
    await all('forced-closed', 'forced', 'b');
    for (let i = 0; i < 10; i++) expect(await reaches(clients[0], 'forced', 'b', fail)).toBe(true);
    expect(await cli('open', 'forced', 'b')).toMatchObject({ code: 1, error: expect.stringContaining('every key') });

    await cli('reset', 'forced');
    await all('closed', 'forced', 'a\x1b[0m');
    await all('closed', 'forced', 'b');
    await trip('forced', 'b');
  });

  test('a reset with no key forgets the failures of every key', async () => {
    for (const client of 'abc') await tell(client, 'forced', 'c', { failures: 2 });
    await cli('reset', 'forced');
    await all('closed', 'forced', 'b');
    for (const client of 'abc') await tell(client, 'forced', 'c', { failures: 1 });
    for (const node of [0, 1, 2]) expect((await ask('forced', 'c', {}, node)).allowed).toBe(true);
  });

  test('exits with 1 if refused and with 2 if no node answers', async () => {
    const gone = `127.0.0.1:${await freePort()}`;
    expect(await cli('open', 'nope')).toMatchObject({ code: 1, error: expect.stringContaining('"nope"') });
    expect(await cli('list', '--address', gone)).toMatchObject({ code: 2, error: expect.stringContaining(gone) });
    expect((await cli('list', '--address', `${gone},${cluster.addresses}`)).out).toMatch(/^NAME +KEY +STATE/);
  });
});

describe('when things change or fail', () => {
  const stored = (key) =>
    until('etcd has it', async () => {
      const etcd = new Etcd3({ hosts: cluster.etcd.url });
      const keys = await etcd
        .getAll()
        .keys()
        .finally(() => etcd.close());
      return keys.some((each) => each.endsWith(key));
    });

  /** Waits out the move of shards, which would split a trip's reports between two owners. */
  async function restart(node) {
    await node.start();
    await until('its clients are back', async () => (await metric(node.http, 'weir_clients')) >= 2);
    await until('it has a third of the shards', async () => (await metric(node.http, 'weir_shards')) >= 42);
  }

  test('a rule that is removed by mistake and put back has kept its state', async () => {
    await trip('removed', '');
    writeFileSync(cluster.file, JSON.stringify({ limits, breakers: { ...breakers, removed: undefined } }));
    const known = () => Promise.allSettled(clients.map((weir) => reaches(weir, 'removed', '', succeed)));
    await until('it is unknown', async () => (await known()).every((call) => call.status === 'rejected'));
    writeFileSync(cluster.file, JSON.stringify({ limits, breakers }));
    await until('it is known', async () => (await known()).every((call) => call.status === 'fulfilled'));
    expect(await known()).toEqual(clients.map(() => ({ status: 'fulfilled', value: false })));
  });

  test('nodes that stand in for a dead owner send no more probes than it would', async () => {
    await cluster.nodes[2].stop();
    const keys = Array.from({ length: 30 }, (_, i) => `stand-in-${i}`);
    const outcomes = keys.map((key) => ({ breaker: { name: 'quick', key }, failures: 3 }));
    for (const client of 'abc') await plain[0].report({ client, outcomes });
    const probes = outcomes.map(({ breaker }) => breaker);
    const permitted: string[] = [];
    let rounds = 0;
    await until('each has been probed', async () => {
      for (const answer of await Promise.all([0, 1].map((node) => plain[node].report({ probes })))) {
        permitted.push(...keys.filter((_, i) => answer.probes[i].permit !== ''));
      }
      return new Set(permitted).size === keys.length && ++rounds > 5;
    });
    await restart(cluster.nodes[2]);
    expect(permitted).toHaveLength(keys.length);
  });

  test('without etcd breakers trip and recover, and it catches up', async () => {
    await cluster.etcd.stop();
    await trip('quick', 'no-etcd', 'half-open');
    await recover('quick', 'no-etcd');
    await trip('long', 'no-etcd-long');
    await cluster.etcd.start();
    await stored('no-etcd-long');
  });

  test('with its owner dead and no etcd to name another, an open breaker still turns half-open', async () => {
    await cluster.etcd.stop();
    await cluster.nodes[2].stop();
    const keys = Array.from({ length: 30 }, (_, i) => `orphan-${i}`);
    const outcomes = keys.map((key) => ({ breaker: { name: 'quick', key }, failures: 3 }));
    for (const client of 'abc') await plain[0].report({ client, outcomes });
    await until('all are half-open', () => keys.every((key) => clients[1].breakerState('quick', key) === 'half-open'));
    await cluster.etcd.start();
    await restart(cluster.nodes[2]);
  });

  test('without Redis they recover too', async () => {
    await cluster.redis.stop();
    await trip('quick', 'no-redis', 'half-open');
    await recover('quick', 'no-redis');
    await cluster.redis.start();
  });

  test('with every node killed a client trips and recovers alone, and the states outlive the nodes', async () => {
    await trip('long', 'killed');
    await trip('quick', 'was-half', 'half-open');
    await Promise.all([stored('killed'), stored('was-half')]);
    await Promise.all(cluster.nodes.map((node) => node.stop()));
    const [weir] = clients;
    expect(await reaches(weir, 'long', 'killed', succeed)).toBe(false);
    for (let i = 0; i < 5; i++) await reaches(weir, 'quick', 'alone', fail);
    expect(weir.breakerState('quick', 'alone')).toBe('open');
    await until('it has probed', () => reaches(weir, 'quick', 'alone', succeed));
    expect(weir.breakerState('quick', 'alone')).toBe('closed');

    await Promise.all(cluster.nodes.map((node) => node.start()));
    for (const node of cluster.nodes) {
      expect(await reaches(await stage.client(node.address), 'long', 'killed', succeed)).toBe(false);
      await until('its clients are back', async () => (await metric(node.http, 'weir_clients')) >= 3);
    }
    await all('open', 'long', 'killed');
    await recover('quick', 'was-half');
  });
});
