import { once } from 'node:events';
import { promisify } from 'node:util';
import { credentials, makeGenericClientConstructor } from '@grpc/grpc-js';
import { service as healthService } from 'grpc-health-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freePort, Program } from '../rig/processes.js';
import { rulesFile, spawnNode, until, WEIR } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const stage = new Stage();
const file = rulesFile({ limits: { api: { limit: 2, per: '1h' } } });
let program: Program;
let address: string;
let http: string;

beforeAll(async () => {
  [address, http] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const env = { WEIR_RULES: file, WEIR_HTTP: http, WEIR_LISTEN: 'the flag wins', WEIR_DRAIN: '30s' };
  program = await new Program(process.execPath, [WEIR, 'serve', '--listen', address], /Weir is listening/, env).start();
});
afterAll(() => stage.close());

test('WEIR_* variables stand in for flags', async () => {
  const plain = stage.plain(address);
  expect(await admitted(5, () => plain.acquire({ checks: [{ rule: 'api', key: 'a' }] }))).toBe(2);
  for (const path of ['readyz', 'healthz']) expect((await fetch(`http://${http}/${path}`)).status).toBe(200);
});

test('metrics are labelled by rule, never by key', async () => {
  const weir = await stage.client(address);
  await admitted(500, (i) => weir.acquire('api', `customer-${i}`));
  await weir.close();
  const text = await (await fetch(`http://${http}/metrics`)).text();
  expect(text).toMatch(/weir_decisions_total\{rule="api",outcome="allowed"\} 50\d/);
  expect(text).not.toContain('customer');
});

test('reflection lists the service and describes it', async () => {
  const same = (bytes) => bytes;
  const call = stage
    .plain(address)
    .raw.makeBidiStreamRequest('/grpc.reflection.v1.ServerReflection/ServerReflectionInfo', same, same);
  const ask = async (field, text) => {
    call.write(Buffer.from([(field << 3) | 2, text.length, ...Buffer.from(text)]));
    return (await once(call, 'data'))[0].toString('latin1');
  };
  const [LIST_SERVICES, FILE_CONTAINING_SYMBOL] = [7, 4];
  expect(await ask(LIST_SERVICES, '*')).toContain('weir.v1.LimiterService');
  expect(await ask(FILE_CONTAINING_SYMBOL, 'weir.v1.LimiterService')).toContain('max_wait_ms');
  call.end();
});

test.each([
  [['--rules', file, '--etcd', 'http://127.0.0.1:1'], /exited with 1\n--etcd needs --redis/],
  [['--rules', `${file}.absent`], /exited with 1\n.*weir\.yaml\.absent/],
  [['--rules', file, '--redis', '127.0.0.1:1'], /exited with 1\n.*redis:\/\/HOST:PORT/],
])('a node with bad flags exits and says why (%#)', async (flags, cause) => {
  await expect(spawnNode(...flags)).rejects.toThrow(cause);
});

test('a port that is taken is named', async () => {
  await expect(stage.node({ rules: file, listen: address })).rejects.toThrow(address);
});

test('health is SERVING until SIGTERM, which also fails readiness', async () => {
  const health = stage.keep(
    new (makeGenericClientConstructor(healthService, 'Health'))(address, credentials.createInsecure()),
  );
  expect(await promisify(health.check).call(health, { service: 'weir.v1.LimiterService' })).toEqual({
    status: 'SERVING',
  });
  const seen = [];
  const watch = health.watch({ service: '' }).on('error', () => {});
  watch.on('data', ({ status }) => seen.push(status));
  await until('the watch is open', () => seen.length === 1);
  const exit = program.stop('SIGTERM');
  await until('health changes', () => seen.length === 2);
  expect(seen).toEqual(['SERVING', 'NOT_SERVING']);
  expect((await fetch(`http://${http}/readyz`)).status).toBe(503);
  watch.cancel();
  expect(await exit).toBe(0);
});
