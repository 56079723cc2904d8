import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../client/index.js';
import { embed } from '../../server/index.js';
import { request } from '../rig/gate.js';

const RULES = {
  limits: {
    once: { limit: 1, per: '1s' },
    busy: { limit: 100_000, per: '1s' },
    tokens: { limit: 100, per: '1h', mode: 'exact' },
    door: { limit: 1, per: '1h' },
  },
  breakers: { db: { consecutiveFailures: 1 }, paced: { limit: 'once' }, model: { limit: 'tokens' } },
  policies: {
    site: {
      trustedProxies: 'none',
      deny: ['198.51.100.0/24'],
      limits: [{ rule: 'door', by: 'ip', ban: { after: 1, within: '1m', for: '1h' } }],
    },
  },
  system: { inFlight: 1 },
};

async function listening(onDecision?) {
  const told = [];
  const note = ({ rule, key, reason }) => told.push(`${rule} ${key} ${reason}`);
  const weir = await embed(RULES, { clock: 'manual', onDecision: onDecision ?? note });
  onTestFinished(() => weir.close());
  return { weir, told };
}

test('each call is told once, whether the store, a remembered refusal or a wait decides it, and no peek is', async () => {
  const { weir, told } = await listening();
  await weir.acquire('once', 'a');
  await weir.acquireAll([
    { rule: 'tokens', key: 'a' },
    { rule: 'once', key: 'a' },
  ]);
  weir.tryLocal('once', 'a');
  expect(weir.tryLocal('tokens', 'b')).toBeUndefined();
  await weir.peek('once', 'a');
  const waiting = weir.acquire('once', 'a', { maxWaitMs: 5000 });
  await weir.advance('2s');
  await waiting;
  expect(told).toEqual(['once a allowed', 'once a over-limit', 'once a over-limit', 'once a allowed']);
});

test('decisions from a lease are told', async () => {
  const { weir, told } = await listening();
  for (let i = 0; i < 100; i++) await weir.acquire('busy', 'a');
  await weir.advance(100);
  for (let i = 0; i < 10; i++) expect(weir.tryLocal('busy', 'a').allowed).toBe(true);
  expect(told).toEqual(Array(110).fill('busy a allowed'));
});

test("the gate's limits, bans and deny lists are told, and shedding", async () => {
  const { weir, told } = await listening();
  await weir.gate(request('/'));
  await weir.gate(request('/'));
  await weir.advance('1s');
  await weir.gate(request('/'));
  await weir.gate(request('/', { address: '198.51.100.7' }));
  weir.admit();
  weir.admit();
  expect(told).toEqual([
    'door 192.0.2.1 allowed',
    'door 192.0.2.1 over-limit',
    'door 192.0.2.1 banned',
    'site 198.51.100.7 denied',
    'system  in-flight',
  ]);
});

test("protect's limit and its breaker's refusals are told", async () => {
  const { weir, told } = await listening();
  const fallback = () => {};
  for (let i = 0; i < 2; i++) await weir.protect('paced', () => 1, { key: 'a', fallback });
  for (let i = 0; i < 2; i++) await weir.protect('db', () => Promise.reject(new Error('down')), { key: 'h', fallback });
  expect(told).toEqual(['once a allowed', 'once a over-limit', 'db h breaker-open']);
});

test("the listener runs in its caller's context, and hears only its own client", async () => {
  const storage = new AsyncLocalStorage();
  const seen = [];
  const { weir } = await listening(() => seen.push(storage.getStore()));
  await Promise.all(['a', 'b'].map((id) => storage.run(id, () => weir.acquire('tokens', id))));
  await weir.connect().acquire('tokens');
  expect(seen).toEqual(['a', 'b']);
});

test.each([
  ['throws', () => JSON.parse('{')],
  ['rejects', () => Promise.reject(Object.create(null))],
])('a listener that %s harms no call, and is warned of once', async (_, listener) => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const { weir } = await listening(listener);
  expect((await weir.acquire('once')).allowed).toBe(true);
  expect((await weir.acquire('once')).allowed).toBe(false);
  expect(weir.tryLocal('once').allowed).toBe(false);
  expect((await weir.gate(request('/', { address: '198.51.100.7' }))).status).toBe(403);
  expect(warn).toHaveBeenCalledTimes(1);
});

test.each([
  [{ name: '' }, 'name must be text of 1 to 128 characters'],
  [{ name: 'n'.repeat(129) }, 'name must be text'],
  [{ name: 7 }, 'name must be text'],
  [{ onDecision: 'log' }, 'onDecision'],
  [{ onDecison() {} }, 'onDecison'],
])('the options %j are refused', async (options, message) => {
  await expect(connect('127.0.0.1:1', options)).rejects.toThrow(message);
  await expect(embed(RULES, options)).rejects.toThrow(message);
  const { weir } = await listening();
  expect(() => weir.connect(options)).toThrow(message);
});

test('a protected function can settle the true cost of its limit', async () => {
  const { weir } = await listening();
  expect(await weir.protect('model', ({ decision }) => weir.settle(decision, 10), { cost: 80 })).toBe(true);
  expect((await weir.peek('tokens', '', { cost: 0 })).remaining).toBe(90);
  expect(await weir.protect('db', ({ decision }) => decision)).toBeUndefined();
});
