// The packed package under users' tools: esbuild, Jest, and a grpc-js of their own. The programs are in fixtures/apps.
import { once } from 'node:events';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { envoyCaller } from '../rig/envoy.js';
import { INSTALL_MS, install, run, tarball } from '../rig/package.js';
import { freePort, Program, scratchFolder } from '../rig/processes.js';
import { rulesFile, startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const OTHER_GRPC = '1.14.0';
const app = scratchFolder();
const stage = new Stage();
const same = (bytes) => bytes;

beforeAll(async () => {
  cpSync('test/fixtures/apps', app, { recursive: true });
  await install(app, await tarball(), `@grpc/grpc-js@${OTHER_GRPC}`);
}, INSTALL_MS);
afterAll(() => stage.close());

test('embed, connect and startNode work in Jest as it comes', async () => {
  cpSync(join(app, 'jest.cjs'), join(app, 'weir.test.js'));
  const report = JSON.parse(await run(app, resolve('node_modules/.bin/jest'), '--json'));
  expect(report).toMatchObject({ success: true, numPendingTests: 0 });
  expect(report.numPassedTests).toBeGreaterThan(3);
});

test("weir/grpc works with the application's own version of grpc-js", async () => {
  const version = (folder) => JSON.parse(readFileSync(join(app, folder, '@grpc/grpc-js/package.json'), 'utf8')).version;
  expect(version('node_modules/weir/node_modules')).not.toBe(version('node_modules'));
  const flags = ['--strict', '--module', 'node16', '--target', 'es2022', '--types', 'node'];
  const nodeTypes = ['--typeRoots', resolve('node_modules/@types')];
  await run(app, resolve('node_modules/.bin/tsc'), ...flags, ...nodeTypes, 'own-grpc.mts');
  expect(await run(app, process.execPath, 'own-grpc.mjs')).toBe('ann,bob,RESOURCE_EXHAUSTED,UNAVAILABLE');
});

describe.each([
  ['an ES module', { format: 'esm' }, 'mjs'],
  ['minified CommonJS', { format: 'cjs', minify: true }, 'cjs'],
] as const)('bundled as %s, away from any node_modules', (_, options, extension) => {
  const away = scratchFolder();
  const bundled = (name) => join(away, `${name}.${extension}`);
  const rules = { limits: { pair: { limit: 2, per: '1h', mode: 'exact' } } };
  const config = (limit) =>
    `{ domain: shop, descriptors: [{ key: user, rate_limit: { unit: year, requests_per_unit: ${limit} } }] }`;
  const [file, envoyFile] = [rulesFile(JSON.stringify(rules)), rulesFile(config(5))];
  const nodes: { listen: string; http: string }[] = [];

  beforeAll(async () => {
    const { warnings } = await build({
      entryPoints: ['node.mjs', 'client.cjs', 'embedded.mjs'].map((name) => join(app, name)),
      outdir: away,
      outExtension: { '.js': `.${extension}` },
      bundle: true,
      platform: 'node',
      ...options,
    });
    expect(warnings).toEqual([]);
    const [etcd, redis] = await Promise.all([startEtcd(), startRedis()]);
    const shared = { etcd: etcd.url, redis: redis.url, storeTimeoutMs: 10_000 };
    const programs = [etcd, redis] as Program[];
    stage.keep({ close: () => Promise.all(programs.map((program) => program.stop())) });
    for (const own of [{ rules: file, envoyConfig: dirname(envoyFile) }, {}]) {
      const addresses = { listen: `127.0.0.1:${await freePort()}`, http: `127.0.0.1:${await freePort()}` };
      const args = [bundled('node'), JSON.stringify({ ...shared, ...own, ...addresses })];
      programs.push(await new Program(process.execPath, args, /started/).start());
      nodes.push(addresses);
    }
  });

  test('embed decides', async () => {
    expect(await run(away, process.execPath, bundled('embedded'))).toBe('allowed over-limit');
  });

  test('the SDK and its middleware decide on nodes that share rules in etcd and counters in Redis', async () => {
    const ask = async ({ listen }) => JSON.parse(await run(away, process.execPath, bundled('client'), listen, 'ann'));
    const rest = { code: 'unknown-rule', entries: Array(4).fill('function') };
    expect(await ask(nodes[1]!)).toEqual({ statuses: [200, 200, 429], ...rest });
    expect(await ask(nodes[0]!)).toEqual({ statuses: [429, 429, 429], ...rest });
  });

  test('a node serves its dashboard, its JSON API and its metrics', async () => {
    const get = async (path) => (await fetch(`http://${nodes[0]!.http}/${path}`)).text();
    for (const name of ['main.js', 'style.css', 'icon.svg']) {
      const built = readFileSync(join(app, 'node_modules/weir/dist/server/dashboard/page', name), 'utf8');
      expect(await get(`dashboard/${name}`)).toBe(built);
    }
    expect(await get('')).toContain('dashboard/main.js');
    expect(await get('metrics')).toContain('weir_');
    const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' };
    expect(await (await fetch(`http://${nodes[0]!.http}/v1/admin/getRules`, post)).text()).toContain('pair');
  });

  test('a node answers health checks and reflection', async () => {
    const { raw } = stage.plain(nodes[0]!.listen);
    const answer = async (path, request) => {
      const call = raw.makeBidiStreamRequest(path, same, same);
      return (await once(call.end(request), 'data'))[0].toString('latin1');
    };
    const [SERVING, LIST_SERVICES] = ['\x08\x01', Buffer.from('\x3a\x01*')];
    expect(await answer('/grpc.health.v1.Health/Check', Buffer.alloc(0))).toBe(SERVING);
    for (const version of ['v1', 'v1alpha']) {
      const path = `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`;
      expect(await answer(path, LIST_SERVICES)).toContain('weir.v1.LimiterService');
    }
  });

  test('a node refuses a bad rules file by its line, and reloads a good one', async () => {
    const admin = stage.keep(adminClient(nodes[0]!.listen));
    writeFileSync(file, 'limits:\n  pair: { limit: 2, per: soon }\n');
    await until('the fault shows', async () =>
      /weir\.yaml:2.*soon/.test(JSON.stringify(await admin.call('getStatus'))),
    );
    writeFileSync(file, JSON.stringify({ limits: { ...rules.limits, added: { limit: 1, per: '1h' } } }));
    const { acquire } = stage.plain(nodes[1]!.listen);
    await until('the other node has the rule', () =>
      acquire({ checks: [{ rule: 'added' }] }).then(Boolean, () => false),
    );
  });

  test('a node serves an Envoy config, and reloads it', async () => {
    const envoy = stage.keep(envoyCaller(nodes[0]!.listen, nodes[0]!.http));
    const request = { domain: 'shop', descriptors: [{ entries: [{ key: 'user', value: 'ann' }] }] };
    const limit = async () => (await envoy.json(request)).statuses?.[0]?.currentLimit?.requestsPerUnit;
    expect(await limit()).toBe(5);
    writeFileSync(envoyFile, config(7));
    await until('the new limit is in force', async () => (await limit()) === 7);
  });

  test("a bundle carries its libraries' notices, and the SDK's holds neither etcd3 nor ioredis", () => {
    const noticed = (name) =>
      ['@grpc/grpc-js', 'ms', 'etcd3', 'ioredis'].filter((library) =>
        new RegExp(`^\\W*([@\\w/.-]+, )*${library}(, [@\\w/.-]+)*: `, 'm').test(readFileSync(bundled(name), 'utf8')),
      );
    expect(noticed('node')).toEqual(['@grpc/grpc-js', 'ms', 'etcd3', 'ioredis']);
    expect(noticed('client')).toEqual(['@grpc/grpc-js', 'ms']);
    expect(readFileSync(bundled('client'), 'utf8')).not.toMatch(/etcdserverpb|ioredis:/);
  });
});
