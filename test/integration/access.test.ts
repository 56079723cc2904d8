import { readdirSync, readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { Client, status } from '@grpc/grpc-js';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { tokenAlarm } from '../../client/connection/alarm.js';
import { Access } from '../../server/access/access.js';
import { serveCommand } from '../../server/cli/serve.js';
import type { WeirNode } from '../../server/index.js';
import { settingsOf } from '../../server/options.js';
import { Credentials } from '../../wire/credentials.js';
import { Authority } from '../rig/certificates.js';
import { runWeir } from '../rig/cli.js';
import { recordedLog } from '../rig/log.js';
import { until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
const rules = { limits: { ten: { limit: 10, per: '1h' } }, breakers: { db: {} } };
const [CLIENT, SPARE, ADMIN, WRONG] = ['client', 'spare', 'admin', 'wrong'].map((name) => `${name}-SECRET-0123456789`);
afterAll(() => stage.close());

describe('starting', () => {
  const openTo = (options) => {
    const access = new Access(settingsOf({ rules, ...options }).access);
    return ['client', 'admin'].filter((role) => access.isOpen(role));
  };

  test.each(['0.0.0.0:1', '[::]:1', '192.0.2.1:1', 'weir.internal:1', '0:1'])('%s needs credentials', (address) => {
    for (const port of ['listen', 'http']) {
      expect(() => openTo({ [port]: address })).toThrow('is open to other machines');
      expect(() => openTo({ [port]: address, tlsCert: 'c', tlsKey: 'k' })).toThrow('is open to other machines');
      expect(openTo({ [port]: address, open: true })).toEqual(['client', 'admin']);
      expect(openTo({ [port]: address, open: true, adminToken: ADMIN })).toEqual(['client']);
      expect(openTo({ [port]: address, adminToken: ADMIN })).toEqual([]);
      expect(openTo({ [port]: address, clientToken: CLIENT })).toEqual([]);
      expect(openTo({ [port]: address, tlsCert: 'c', tlsKey: 'k', tlsClientCa: 'a' })).toEqual([]);
    }
  });

  test.each([undefined, '1', 'localhost:1', '[::1]:1', '127.0.0.2:1'])('%s is loopback', (listen) => {
    expect(openTo({ listen })).toEqual(['client', 'admin']);
  });

  test.each([
    [[], 'false', false],
    [[], '0', false],
    [[], '', false],
    [[], 'TRUE', true],
    [['--open'], 'false', true],
    [['--open=no'], 'true', false],
  ])('%j with WEIR_OPEN=%s', (args, value, open) => {
    process.env.WEIR_OPEN = value;
    const command = serveCommand().action(() => {});
    command.parse(args, { from: 'user' });
    delete process.env.WEIR_OPEN;
    expect(command.opts().open).toBe(open);
  });

  test.each([
    [{ clientToken: '' }, 'is empty'],
    [{ adminToken: 'SECRET' }, '16 or more'],
    [{ clientToken: ADMIN, adminToken: ADMIN }, 'must differ'],
    [{ clientToken: CLIENT, redis: 'redis://127.0.0.1:1', etcd: '127.0.0.1:1' }, 'needs --admin-token'],
    [{ tlsCert: 'c' }, 'go together'],
    [{ tlsClientCa: 'a' }, 'need --tls-cert'],
    [{ redisCa: 'a', redis: 'redis://:SECRET@127.0.0.1:1' }, 'rediss://'],
    [{ redis: 'redis://:SECRET@127.0.0.1:99999' }, 'Redis URL'],
    [{ redis: 'redis://localhost:1/SECRET@127.0.0.1:1' }, 'Redis URL'],
    [{ redis: 'redis://127.0.0.1:1', etcd: 'http://root:SECRET@127.0.0.1' }, 'etcd URL'],
    ...[-1, 0, 1.5, Number.NaN, 1e9].map((maxKeys) => [{ maxKeys }, '--max-keys must be a whole number']),
  ])('%j is refused, and no secret repeated', async (options, cause) => {
    const error = await stage.node({ rules, ...options }).catch((thrown) => thrown);
    expect(error.message).toContain(cause);
    expect(inspect(error)).not.toContain('SECRET');
  });

  test('a key pasted in place of its path is not repeated', async () => {
    const { cert, key } = new Authority('ca').issue();
    const pem = readFileSync(key, 'utf8');
    const error = await stage.node({ rules, tlsCert: cert, tlsKey: pem }).catch((thrown) => thrown);
    expect(error.message).toContain('--tls-key: it must name a PEM file');
    expect(inspect(error)).not.toContain(pem.split('\n')[1]);
  });

  test('help shows no secret', async () => {
    const env = { WEIR_ADMIN_TOKEN: ADMIN, WEIR_TOKEN: ADMIN, WEIR_REDIS: 'redis://:SECRET@127.0.0.1:1' };
    for (const args of [['serve'], ['breakers', 'list']]) {
      const { output } = await runWeir([...args, '--help'], env);
      expect(output).toContain('WEIR_ADMIN_TOKEN');
      expect(output).not.toContain('SECRET');
    }
  });
});

describe('tokens', () => {
  const { log, text } = recordedLog();
  let node: WeirNode;
  beforeAll(async () => {
    node = await stage.node({ rules, clientToken: `${CLIENT}, ${SPARE}`, adminToken: ADMIN, log });
  });

  // From the contracts, so that a new method or service is tested without being listed here.
  const paths = readdirSync('proto/weir/v1').flatMap((file) =>
    [...readFileSync(`proto/weir/v1/${file}`, 'utf8').matchAll(/^service (\w+) \{(.*?)^\}/gms)].flatMap(
      ([, service, body]) => [...body.matchAll(/^\s*rpc (\w+)/gm)].map(([, name]) => `/weir.v1.${service}/${name}`),
    ),
  );

  /** On the wire, a stream of one empty message is a call of any kind. */
  const codeOf = (path, token) =>
    new Promise((resolve) => {
      const identity = new Credentials({ token });
      const client = stage.keep(new Client(node.address, identity.credentials(), identity.channelOptions));
      const call = client.makeBidiStreamRequest(path, Buffer.from, Buffer.from, identity.metadata());
      call.on('data', () => resolve(status.OK)).on('error', ({ code }) => resolve(code));
      call.end(Buffer.alloc(0));
    });

  test('the contracts are found', () => expect(paths).toContain('/weir.v1.PeerService/Forward'));

  test.each(paths)('%s', async (path) => {
    const entered = [status.OK, status.INVALID_ARGUMENT, status.NOT_FOUND];
    for (const token of [undefined, WRONG]) expect(await codeOf(path, token)).toBe(status.UNAUTHENTICATED);
    for (const token of [CLIENT, SPARE]) {
      expect(path.includes('LimiterService') ? entered : [status.PERMISSION_DENIED]).toContain(
        await codeOf(path, token),
      );
    }
    expect(entered).toContain(await codeOf(path, ADMIN));
  });

  test('the SDK', async () => {
    const weir = await stage.client(node.address, { token: `${CLIENT}\n` });
    expect(await weir.acquire('ten', 'a')).toMatchObject({ remaining: 9, degraded: false });
    for (const token of [undefined, WRONG]) {
      const error = await stage.client(node.address, { token }).catch((thrown) => thrown);
      expect(error.code).toBe('unauthenticated');
      expect(inspect(error, { depth: 9 })).not.toContain('SECRET');
    }
  });

  test('a running client whose token is revoked says so, and goes on when it is taken again', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const errors = [];
    const before = await stage.node({ rules, clientToken: CLIENT });
    const weir = await stage.client(before.address, { token: CLIENT, onError: (error) => errors.push(error) });
    await before.close();
    const after = await stage.node({ rules, clientToken: SPARE, listen: before.address });
    await until('the application is told', () => errors.length > 0);
    expect(errors).toMatchObject([{ code: 'unauthenticated' }]);
    expect(warn.mock.calls).toEqual([[expect.stringContaining('not valid'), 'WeirWarning', 'WEIR_UNAUTHENTICATED']]);
    warn.mockRestore();
    expect((await weir.acquire('ten', 'a')).degraded).toBe(true);
    await after.close();
    await stage.node({ rules, clientToken: CLIENT, listen: before.address });
    await until('it is served', async () => !(await weir.peek('ten', 'a')).degraded);
  });

  test('a node counts refused tokens on every API, and calls many a problem', async () => {
    const { address, httpAddress } = await stage.node({ rules, clientToken: CLIENT, adminToken: ADMIN });
    const ask = (path, token, method = 'GET') =>
      fetch(`http://${httpAddress}${path}`, { method, headers: { authorization: `Bearer ${token}` } });
    const metrics = async () => (await ask('/metrics', CLIENT)).text();
    await expect(stage.client(address, { token: WRONG })).rejects.toThrow('not valid');
    expect(await metrics()).toContain('weir_problems{kind="token-refused"} 0');
    await expect(stage.plain(address).acquire({ checks: [{ rule: 'ten' }] })).rejects.toThrow('needs a bearer token');
    await runWeir(['status', '--address', address], { WEIR_TOKEN: WRONG });
    for (const answer of [await ask('/metrics', WRONG), await ask('/json', WRONG, 'POST')]) {
      expect(answer.status).toBe(401);
    }
    expect(await metrics()).toMatch(/^weir_refused_tokens_total 5$/m);
    expect(await metrics()).toContain('weir_problems{kind="token-refused"} 1');
    const { output } = await runWeir(['status', '--address', address], { WEIR_TOKEN: ADMIN });
    expect(output).toContain('a wrong token or none');
  });

  test('the warning of a refused token comes again every 30 s', () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const now = vi.spyOn(performance, 'now');
    const alarm = tokenAlarm(undefined);
    for (let seconds = 0; seconds < 100; seconds++) {
      now.mockReturnValue(1000 * seconds);
      alarm(new Error('refused'));
    }
    expect(warn).toHaveBeenCalledTimes(4);
    vi.restoreAllMocks();
  });

  test('the CLI', async () => {
    const open = (env) => runWeir(['breakers', 'open', 'db', '--address', node.address], env);
    expect(await open({ WEIR_TOKEN: CLIENT })).toEqual({ code: 1, output: 'this needs an admin token\n' });
    expect(await open({ WEIR_ADMIN_TOKEN: ADMIN })).toMatchObject({
      code: 0,
      output: expect.stringContaining('forced'),
    });
  });

  test('metrics need a token, probes do not, and neither they nor the log hold one', async () => {
    const get = (path, token) =>
      fetch(`http://${node.httpAddress}${path}`, { headers: token ? { authorization: `Bearer ${token}` } : {} });
    const codes = await Promise.all([get('/healthz'), get('/readyz'), get('/metrics'), get('/metrics', WRONG)]);
    expect(codes.map((response) => response.status)).toEqual([200, 200, 401, 401]);
    const metrics = await (await get('/metrics', CLIENT)).text();
    expect(metrics).toContain('weir_clients');
    expect(metrics + text()).not.toContain('SECRET');
  });
});
