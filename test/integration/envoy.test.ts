import { once } from 'node:events';
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { request as httpRequest } from 'node:http';
import { join } from 'node:path';
import { status } from '@grpc/grpc-js';
import { pino } from 'pino';
import { afterAll, describe, expect, test } from 'vitest';
import { OwnLimits } from '../../server/config/envoy/own-limits.js';
import { startNode } from '../../server/index.js';
import { settingsOf } from '../../server/options.js';
import { assetPath } from '../../server/support/assets.js';
import { runWeir } from '../rig/cli.js';
import { envoyCaller } from '../rig/envoy.js';
import { config, folderWith, users } from '../rig/envoy-config.js';
import { cleanUp, scratchFolder } from '../rig/processes.js';
import { metric, startEtcd, startRedis, until } from '../rig/servers.js';

const SHOP = assetPath('test/fixtures/envoy');
const closers: (() => unknown)[] = [];
afterAll(async () => {
  await Promise.all(closers.map((close) => close()));
  cleanUp();
});

/** 'a=1,b=2' is a descriptor of two entries. */
function descriptor(text: string, more = {}) {
  const entries = text.split(',').map((entry) => ({ key: entry.split('=')[0]!, value: entry.split('=')[1] ?? '' }));
  return { entries, ...more };
}

type Given = string | ReturnType<typeof descriptor>;
const request = (...given: Given[]) => ({
  domain: 'shop',
  descriptors: given.map((each) => (typeof each === 'string' ? descriptor(each) : each)),
});

async function serve(options = {}) {
  const lines: string[] = [];
  const log = pino({}, { write: (line) => lines.push(line) });
  const node = await startNode({
    ...{ envoyConfig: SHOP, listen: '127.0.0.1:0', http: '127.0.0.1:0', drainMs: 0, storeTimeoutMs: 5000, log },
    ...options,
  });
  const caller = envoyCaller(node.address, node.httpAddress!);
  closers.push(caller.close, () => node.close());
  /** The overall code, then each descriptor's remainder or "over". */
  const ask = async (...given: Given[]) => {
    const { overallCode, statuses } = await caller.grpc(request(...given));
    return [overallCode, ...statuses!.map((each) => (each.code === 'OK' ? (each.limitRemaining ?? 0) : 'over'))].join(
      ' ',
    );
  };
  const limit = async () =>
    (await caller.grpc(request(descriptor('user=probe', { hitsAddend: 0 })))).statuses![0]!.currentLimit
      ?.requestsPerUnit;
  return { node, caller, ask, limit, lines, http: node.httpAddress! };
}

describe('answers', async () => {
  const { ask, caller, http, node } = await serve();

  test.each<[string, ...[Given[], string][]]>([
    ['each value has a counter', [['user=a'], 'OK 2'], [['user=a'], 'OK 1'], [['user=b'], 'OK 2']],
    ['values stay as typed', [['user=007'], 'OK 6'], [['user=7'], 'OK 2'], [['user=no'], 'OVER_LIMIT over']],
    ['no limit', [['user=staff', 'user=guest', 'other=a', 'user=a,deeper=b'], 'OK 4294967295 0 0 0']],
    [
      'the first pattern wins',
      [['path=/files/a.zip'], 'OK 1'],
      [['path=/files/b.zip'], 'OK 0'],
      [['path=/files/a', 'path=/files/b'], 'OK 3 3'],
    ],
    ['no backtracking', [['path=/files/a,method=GET'], 'OK 4'], [['path=/files/a.zip,method=GET'], 'OK 0']],
    ['replaces', [['user=c', 'plan=gold'], 'OK 0 49'], [['user=c'], 'OK 2']],
    ['shadow', [['trial=a'], 'OK 0'], [['trial=a', 'user=d'], 'OK 0 2']],
    [
      'quotas refuse only together',
      [['small=a', 'large=a', 'user=e'], 'OK 0 1 2'],
      [['small=a', 'large=a', 'user=e'], 'OK over 0 1'],
      [['small=a', 'large=a', 'user=e'], 'OVER_LIMIT over over 1'],
    ],
    [
      'a refusal charges nothing, and a remembered one still has every status',
      [['user=no', 'user=f'], 'OVER_LIMIT over 3'],
      [['user=no', 'user=f'], 'OVER_LIMIT over 3'],
      [[descriptor('user=f', { hitsAddend: 0 })], 'OK 3'],
      [[descriptor('user=f', { hitsAddend: 2 ** 50 })], 'OVER_LIMIT over'],
      [[descriptor('user=f', { hitsAddend: 0 })], 'OVER_LIMIT over'],
      [[descriptor('user=no', { hitsAddend: 0 })], 'OVER_LIMIT over'],
    ],
    [
      'long values are limited apart',
      [[`user=${'x'.repeat(9000)}a`], 'OK 2'],
      [[`user=${'x'.repeat(9000)}b`], 'OK 2'],
      [[`user=${'x'.repeat(9000)}a`], 'OK 1'],
    ],
  ])('%s', async (_, ...timeline) => {
    for (const [given, expected] of timeline) expect(await ask(...given)).toBe(expected);
  });

  test('a descriptor may carry its own limit, and metrics name no value', async () => {
    const own = (requestsPerUnit: number) => descriptor('secret=secret', { limit: { requestsPerUnit, unit: 'YEAR' } });
    expect([await ask(own(1)), await ask(own(1)), await ask(own(5))]).toEqual(['OK 0', 'OVER_LIMIT over', 'OK 4']);
    await until(
      'they are counted',
      async () => (await metric(http, 'weir_decisions_total{rule="@envoy/shop/@own"')) === 3,
    );
    expect(await (await fetch(`http://${http}/metrics`)).text()).not.toContain('secret');
    expect(node.status().rules).toEqual({});
  });

  test('own limits that are no longer used are forgotten', () => {
    const rule = new OwnLimits('own');
    const first = rule.limitFor('1/1s/');
    expect(rule.limitFor('1/1s/other')).toBe(first);
    for (let limit = 2; limit < 2000; limit++) expect(rule.limitFor(`${limit}/1h/`).limit).toBe(limit);
    expect(rule.limitFor('1/1s/')).not.toBe(first);
    expect(rule.limitFor('1/9z/').limit).toBe(0);
  });

  test('/json refuses a web page at no charge, and serves other callers under any host name', async () => {
    const post = async (headers) => {
      const body = JSON.stringify({ ...request('user=paged'), hitsAddend: 3 });
      const [response] = await once(
        httpRequest(`http://${http}/json`, { method: 'POST', headers }).end(body),
        'response',
      );
      return response.resume().statusCode;
    };
    expect(await post({ origin: 'https://other.example' })).toBe(403);
    expect(await post({ host: 'other.example', origin: 'http://other.example' })).toBe(403);
    expect(await post({ host: 'ratelimit.internal' })).toBe(200);
    expect(await post({})).toBe(429);
  });

  test('/json and /healthcheck', async () => {
    expect(await caller.json({ ...request('user=g'), hitsAddend: 2 })).toEqual({
      status: 200,
      overallCode: 'OK',
      statuses: [
        {
          code: 'OK',
          currentLimit: { requestsPerUnit: 3, unit: 'YEAR', name: 'per-user' },
          limitRemaining: 1,
          durationUntilReset: expect.stringMatching(/^\d+s$/),
        },
      ],
    });
    expect((await caller.json({ ...request('user=g'), hitsAddend: 2 })).status).toBe(429);
    const post = async (body: string) => (await fetch(`http://${http}/json`, { method: 'POST', body })).status;
    const bodies = ['', '{', '{"domian":"shop"}', '{"domain":"shop"}', ' '.repeat(2 ** 20 + 1)];
    expect(await Promise.all(bodies.map(post))).toEqual([400, 400, 400, 400, 413]);
    expect(await (await fetch(`http://${http}/healthcheck`)).text()).toBe('OK');
  });

  test('a malformed request charges nothing', async () => {
    const noUnit = descriptor('a=b', { limit: { requestsPerUnit: 1 } });
    for (const bad of [
      { ...request('user=h'), domain: '' },
      request(),
      request('user=h', noUnit),
      request(...Array(65).fill('user=h')),
    ]) {
      await expect(caller.grpc(bad)).rejects.toMatchObject({ code: status.INVALID_ARGUMENT });
    }
    expect(await ask('user=h')).toBe('OK 2');
  });
});

test('the switches', async () => {
  const { ask, caller } = await serve({
    envoyChargeRefused: true,
    envoyShadow: true,
    envoyHeaders: true,
    envoyMetadata: true,
  });
  expect(await ask(descriptor('user=a', { hitsAddend: 9 }), 'user=b')).toBe('OK over 2');
  expect(await ask(descriptor('user=a', { hitsAddend: 0 }))).toBe('OK over');
  expect([await ask('user=a', 'user=b'), await ask('user=a', 'user=b')]).toEqual(['OK over 1', 'OK over 0']);
  const { responseHeadersToAdd, dynamicMetadata } = await caller.grpc(request('large=a', 'user=c', 'small=a'));
  expect(responseHeadersToAdd!.slice(0, 2)).toEqual([
    { key: 'RateLimit-Limit', value: '1' },
    { key: 'RateLimit-Remaining', value: '0' },
  ]);
  expect(dynamicMetadata!.metadata).toEqual({ backend: 'large', tier: { name: 'free' } });
});

test("only the wait for Redis is cut to fit Envoy's 20 ms, and only by default", () => {
  expect(settingsOf({ envoyConfig: SHOP })).toMatchObject({ redisTimeoutMs: 8, storeTimeoutMs: 100 });
  expect(settingsOf({ envoyConfig: SHOP, storeTimeoutMs: 30 })).toMatchObject({ redisTimeoutMs: 30 });
  expect(settingsOf({ rules: {} })).toMatchObject({ redisTimeoutMs: 100 });
});

test('callers need the client role', async () => {
  const { caller, http } = await serve({ clientToken: 'a-token-for-the-services' });
  await expect(caller.grpc(request('user=a'))).rejects.toMatchObject({ code: status.UNAUTHENTICATED });
  expect((await caller.json(request('user=a'))).status).toBe(401);
  const init = {
    method: 'POST',
    body: JSON.stringify(request('user=a')),
    headers: { authorization: 'Bearer a-token-for-the-services' },
  };
  expect((await fetch(`http://${http}/json`, init)).status).toBe(200);
  expect((await fetch(`http://${http}/healthcheck`)).status).toBe(200);
});

test('a descriptor may take another algorithm and duration', async () => {
  const envoyConfig = folderWith(
    config(
      '{ key: log, rate_limit: { requests_per_unit: 1, weir: { per: 90m, algorithm: sliding-log } } }',
      '{ key: bucket, rate_limit: { unit: day, requests_per_unit: 1, weir: { burst: 3 } } }',
      '{ key: paced, rate_limit: { unit: day, requests_per_unit: 1, weir: { algorithm: leaky-bucket, burst: 2 } } }',
    ),
  );
  const { ask, caller } = await serve({ envoyConfig });
  expect((await caller.grpc(request('log=a'))).statuses![0]!.durationUntilReset).toBe('5400s');
  expect([await ask('log=a'), await ask('bucket=a'), await ask('paced=a')]).toEqual([
    'OVER_LIMIT over',
    'OK 2',
    'OK 1',
  ]);
  const { code, output } = await runWeir(['rules', 'check', '--envoy-config', envoyConfig]);
  expect([code, output]).toEqual([0, expect.stringContaining('@envoy/shop/bucket: 1 per 1d, token-bucket, burst 3')]);
});

test("Kubernetes' link swap reloads the config and keeps usage, and a bad one changes nothing", async () => {
  const envoyConfig = scratchFolder();
  const swap = (version: string, text: string) => {
    mkdirSync(join(envoyConfig, version));
    writeFileSync(join(envoyConfig, version, 'shop.yaml'), text);
    symlinkSync(version, join(envoyConfig, '..next'));
    renameSync(join(envoyConfig, '..next'), join(envoyConfig, '..data'));
  };
  swap('..1', users(2));
  symlinkSync('..data/shop.yaml', join(envoyConfig, 'shop.yaml'));
  const { ask, limit, lines } = await serve({ envoyConfig });
  expect(await ask('user=a')).toBe('OK 1');
  swap('..2', users(10));
  await until('it reloads', async () => (await limit()) === 10);
  swap('..3', 'domain: [');
  await until('it is refused', () => lines.some((line) => line.includes('Envoy config refused')));
  expect(await ask('user=a')).toBe('OK 8');
});

test("every node follows the cluster's config, and owners count while Redis is down", async () => {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  const envoyConfig = folderWith(users(1));
  // The leader has rules and no config, so the other node must publish it.
  const a = await serve({ redis: redis.url, etcd: etcd.url, envoyConfig: undefined, rules: { limits: {} } });
  await expect(a.ask('user=a')).rejects.toMatchObject({ code: status.UNAVAILABLE });
  const b = await serve({ redis: redis.url, etcd: etcd.url, envoyConfig });
  writeFileSync(join(envoyConfig, '0.yaml'), users(2));
  for (const { limit, node } of [a, b]) {
    await until('it has the config', async () => (await limit().catch(() => 0)) === 2);
    await until('shards are spread', () => node.status().members.filter(({ shards }) => shards === 64).length === 2);
  }
  const thrice = async (given: Given) => [await a.ask(given), await b.ask(given), await a.ask(given)];
  expect(await thrice('user=a')).toEqual(['OK 1', 'OK 0', 'OVER_LIMIT over']);
  await redis.stop();
  for (const given of ['user=b', descriptor('own=b', { limit: { requestsPerUnit: 2, unit: 'YEAR' } })]) {
    expect(await thrice(given)).toEqual(['OK 1', 'OK 0', 'OVER_LIMIT over']);
  }
});
