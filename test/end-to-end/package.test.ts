// The package, installed as a user would install it.
import { readdirSync, renameSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { gitUrl, INSTALL_MS, install, run, tarball } from '../rig/package.js';
import { freePort, Program, scratchFolder } from '../rig/processes.js';

// Recent versions of Node can require an ES module, which would hide a missing CommonJS build.
const NO_REQUIRE_ESM = process.features.require_module ? ['--no-experimental-require-module'] : [];

/** Valid as an ES module and as CommonJS. */
const CONSUMER = `
import { connect, type Decision, WeirError } from 'weir';
import { limit as grpcLimit, protectCalls } from 'weir/grpc';
import { limitFetch } from 'weir/hono';
import { limit as httpLimit } from 'weir/http';
import { embed, startNode } from 'weir/server';

async function main(): Promise<void> {
  const node = await startNode({ rules: { limits: { once: { limit: 1, per: '1h' } } }, listen: '127.0.0.1:0' });
  const weir = await connect(node.address, {
    deadlineMs: 30_000,
    connectTimeoutMs: 30_000,
    rules: { limits: { once: { limit: 1, per: '1 hour' } } },
  });
  const decisions: Decision[] = [await weir.acquire('once', 'alice'), await weir.acquire('once', 'alice')];
  const code = await weir.acquire('missing').catch((error) => error instanceof WeirError && error.code);
  const embedded = await embed({ limits: { none: { limit: 0, per: '1h' } } });
  const handler = limitFetch(embedded, () => new Response('hello'), { rule: 'none', key: (request) => request.url });
  const { status } = await handler(new Request('http://app.test/'));
  const misuses = [
    () => embedded.acquire('missing'),
    () => httpLimit(weir, () => {}, { key: (request) => request.url }),
    () => grpcLimit(weir, { key: (call) => call.path }),
    () => protectCalls(weir, 'x', { idempotent: ['Get'] }),
  ];
  const errors = await Promise.all(misuses.map((misuse) => (async () => misuse())().catch((error) => error)));
  const ours = errors.every((error) => error instanceof WeirError);
  console.log(JSON.stringify([...decisions.map((decision) => decision.reason), code, status, ours]));
  await weir.close();
  await node.close();
}
main();

export function misuse(): void {
  // @ts-expect-error: the SDK's types are not any
  connect(50051);
  // @ts-expect-error: nor are the node's
  startNode({ listen: 50051 });
}
`;

describe.each([
  ['a tarball', tarball],
  ['a git URL', gitUrl],
])('installed from %s', (_name, source) => {
  const app = scratchFolder();
  const weir = join(app, 'node_modules/.bin/weir');
  const node = (...args) => run(app, process.execPath, ...NO_REQUIRE_ESM, ...args);
  let server: Program | undefined;

  beforeAll(async () => {
    writeFileSync(join(app, 'weir.yaml'), 'limits:\n  login: { limit: 5, per: 1h }\n');
    await install(app, await source());
  }, INSTALL_MS);

  afterAll(() => server?.stop());

  test('weir rules check accepts a good file and names the line of a bad one', async () => {
    expect(await run(app, weir, 'rules', 'check', 'weir.yaml')).toContain('OK: 1 rule');
    writeFileSync(join(app, 'bad.yaml'), 'limits:\n  login: { limit: 5, per: soon }\n');
    await expect(run(app, weir, 'rules', 'check', 'bad.yaml')).rejects.toThrow(/bad\.yaml:2.*soon/);
  });

  test('weir serve answers a client that requires the SDK, and serves the dashboard', async () => {
    const address = `127.0.0.1:${await freePort()}`;
    const http = `127.0.0.1:${await freePort()}`;
    const args = ['serve', '--rules', join(app, 'weir.yaml'), '--listen', address, '--http', http];
    server = await new Program(weir, args, /Weir is listening/).start();
    const script = `require('weir').connect('${address}', { deadlineMs: 30000, connectTimeoutMs: 30000 })
      .then((weir) => weir.acquire('login', 'alice')).then((decision) => console.log(JSON.stringify(decision)))`;
    expect(JSON.parse(await node('-e', script))).toMatchObject({ allowed: true, remaining: 4, degraded: false });
    for (const path of ['', 'dashboard/main.js', 'dashboard/style.css', 'dashboard/icon.svg']) {
      expect((await fetch(`http://${http}/${path}`)).status).toBe(200);
    }
    expect(await server.stop('SIGTERM')).toBe(0);
  });

  test.each([
    ['an ES module', 'mts', 'mjs'],
    ['CommonJS', 'cts', 'cjs'],
  ])('a TypeScript consumer compiles and runs as %s', async (_form, written, built) => {
    writeFileSync(join(app, `consumer.${written}`), CONSUMER);
    // Under node16, the compiler too refuses to require an ES module.
    const flags = ['--strict', '--module', 'node16', '--target', 'es2022', '--types', 'node'];
    const nodeTypes = ['--typeRoots', resolve('node_modules/@types')];
    await run(app, resolve('node_modules/.bin/tsc'), ...flags, ...nodeTypes, `consumer.${written}`);
    expect(JSON.parse(await node(`consumer.${built}`))).toEqual(['allowed', 'over-limit', 'unknown-rule', 429, true]);
  });

  test.each(['express', 'fastify'])('weir/%s loads without its framework, which is not installed', async (name) => {
    expect(readdirSync(join(app, 'node_modules'))).not.toContain(name);
    const script = `import('weir/${name}').then((esm) => console.log(typeof esm.limit, typeof require('weir/${name}').limit))`;
    expect(await node('-e', script)).toBe('function function');
  });

  test.each([
    ['an ES module', "import('weir')", []],
    ['CommonJS', "require('weir')", []],
    ['the form for bundlers', "import('weir')", ['--conditions=module']],
  ])('as %s, the SDK works without OpenTelemetry', async (_form, load, flags) => {
    // The node's metrics library brings it along.
    const folder = join(app, 'node_modules/@opentelemetry');
    renameSync(folder, `${folder}-away`);
    onTestFinished(() => renameSync(`${folder}-away`, folder));
    const script = `Promise.resolve(${load})
      .then(({ connect }) => connect('127.0.0.1:${await freePort()}', { connectTimeoutMs: 0 }))
      .then((weir) => weir.protect('db', () => console.log('called')).then(() => weir.close()))`;
    expect(await node(...flags, '-e', script)).toBe('called');
  });

  test.each([
    ["import('weir')", []],
    ["require('weir')", []],
    ["import('weir/server')", []],
    ["require('weir/server')", []],
  ])('of etcd3 and ioredis, %s loads %j', async (load, expected) => {
    const script = `Promise.resolve(${load}).then(() => console.log(JSON.stringify(Object.keys(require.cache))))`;
    const loaded = await node('-e', script);
    expect(['etcd3', 'ioredis'].filter((name) => loaded.includes(`/node_modules/${name}/`))).toEqual(expected);
  });
});
