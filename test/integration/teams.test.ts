// The shop's tokens must get all of their own, and nothing of the bank's.
import { writeFileSync } from 'node:fs';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { SyncRequest } from '../../proto/gen/weir/v1/limiter.js';
import { METHODS } from '../../server/access/methods.js';
import { CHANGES_HEADER } from '../../wire/transport.js';
import { runWeir } from '../rig/cli.js';
import { folderWith, users } from '../rig/envoy-config.js';
import { recordedLog } from '../rig/log.js';
import { rulesFile, spawnNode, startEtcd, startRedis, until } from '../rig/servers.js';
import { leased, Stage } from '../rig/stage.js';
import { accessFile, bearer, CALLERS, describeMethod, secretOf, sha256Of } from '../rig/teams.js';

const stage = new Stage();
afterAll(() => stage.close());

const TEN = { limit: 10, per: '100h', mode: 'exact' };
const site = (rule) => ({
  trustedProxies: 'none',
  limits: [{ rule, by: 'ip', ban: { after: 1, within: '1m', for: '1h' } }],
});
const RULES = {
  limits: {
    'shop/api': TEN,
    'shop/login': TEN,
    'shop/busy': { limit: 100_000, per: '1s', burst: 100_000 },
    'bank/api': TEN,
    'bank/login': TEN,
    shared: TEN,
  },
  breakers: { 'shop/db': { consecutiveFailures: 2 }, 'bank/db': { consecutiveFailures: 2, limit: 'shared' } },
  policies: { 'shop/site': site('shop/login'), 'bank/site': site('bank/login') },
  system: { inFlight: 1 },
};
const TOKENS = {
  shop: { use: ['shop/*', '@envoy/shop/*'] },
  ops: { edit: 'shop/*', read: 'shared', use: 'shared' },
  viewer: { read: 'shop/*' },
  scraper: { read: '*' },
  rival: { use: ['bank/*', 'shop/busy'] },
};
const [BANK, BANK_DB] = [{ rule: 'bank/api', key: 'k' }, { name: 'bank/db' }];
const ADDRESS = '192.0.2.1';

async function open(options = {}) {
  const [access, { log, text }] = [accessFile(TOKENS), recordedLog()];
  const tokens = { adminToken: secretOf('admin'), clientToken: secretOf('client') };
  const node = await stage.node({ rules: RULES, access, log, ...tokens, ...options });
  const admin = (name, request?) => CALLERS.HTTP(node, 'admin', name, request);
  const remaining = async (rule, key = 'k') => (await admin('inspectKey', { rule, key })).remaining;
  return { node, access, logged: text, admin, remaining };
}

/** Gives each team a ban, an open breaker, traffic and an edit. */
async function stir(admin) {
  for (const team of ['shop', 'bank']) {
    await admin('report', { strikes: [{ rule: `${team}/login`, key: ADDRESS, count: 5 }] });
    await admin('setBreaker', { breaker: { name: `${team}/db` }, state: 'forced-open' });
    await admin('setOverride', { rule: `${team}/api`, key: 'vip', text: 'limit: 99' });
    await admin('resetKey', { rule: `${team}/api`, key: 'other' });
    const calls = team === 'shop' ? 3 : 500;
    const keys = { allowedKeys: [team], refusedKeys: [team] };
    await admin('report', { usage: [{ rule: `${team}/api`, allowed: calls, refused: calls, ...keys }] });
  }
}

/** For each RPC that names something, every way to name what is the bank's. */
const FOREIGN = {
  acquire: [
    { checks: [BANK] },
    { checks: [BANK], peek: true },
    { checks: [{ rule: 'shop/api', key: 'k' }, BANK] },
    { checks: [{ rule: 'shop/api', key: 'k' }], breaker: BANK_DB },
  ],
  report: [
    { settlements: [{ ...BANK, charged: 1, cost: 5 }] },
    { client: 'c', renewals: [{ ...BANK, demand: 100, cost: 1 }] },
    { usage: [{ rule: BANK.rule, allowed: 5 }] },
    { outcomes: [{ breaker: BANK_DB, failures: 50 }] },
    { probes: [BANK_DB] },
    { resets: [BANK] },
    { pauses: [{ ...BANK, ms: 60_000 }] },
    { strikes: [{ rule: 'bank/login', key: ADDRESS, count: 5 }] },
    { writeBack: { id: 'w', admitted: [{ ...BANK, tokens: [5], ageMs: [0] }] } },
  ],
  shouldRateLimit: [{ domain: 'bank', descriptors: [{ entries: [{ key: 'user', value: 'k' }] }] }],
  inspectKey: [BANK, { rule: 'bank/none' }],
  resetKey: [BANK],
  pauseKey: [{ ...BANK, ms: 60_000 }],
  listUsage: [{ rule: BANK.rule }],
  getStats: [{ rule: BANK.rule }, { rule: BANK.rule, local: true }],
  getHistory: [{ rule: BANK.rule }],
  setBreaker: [{ breaker: BANK_DB, state: 'forced-open' }],
  liftBan: [{ rule: 'bank/login', key: ADDRESS }],
  setOverride: [{ ...BANK, text: 'limit: 1' }],
  importOverrides: [{ rule: BANK.rule, text: 'key,limit\nk,1' }],
  editRule: [
    { section: 'limits', name: BANK.rule, text: '' },
    { section: 'limits', name: 'bank/new', text: JSON.stringify(TEN) },
    { section: 'breakers', name: 'shop/db', text: 'LIMIT: bank/api' },
    { section: 'breakers', name: 'shop/db', text: 'concurrency: bank/none' },
    { section: 'policies', name: 'shop/site', text: 'limits: [{ Rule: bank/api }]' },
  ],
  applyRules: [
    { text: JSON.stringify({ limits: { 'bank/api': TEN } }) },
    { text: JSON.stringify({ limits: { 'bank/new': TEN } }) },
  ],
  diffRules: [{ text: JSON.stringify({ limits: { 'bank/api': TEN } }) }],
};

describe.each(Object.entries(CALLERS))('over %s', (_, call) => {
  test("a token is refused whatever names another team's, and nothing changes", async () => {
    const { node, admin, remaining } = await open({
      envoyConfig: folderWith(users(5), users(5).replace('shop', 'bank')),
    });
    for (const [name, requests] of Object.entries(FOREIGN)) {
      const token = ['acquire', 'report', 'shouldRateLimit'].includes(name) ? 'shop' : 'ops';
      for (const request of requests) {
        const refusal = new RegExp(`^permission-denied: the token ${token} may not \\w+ \\S*bank/`);
        await expect(call(node, token, name, request), JSON.stringify(request)).rejects.toThrow(refusal);
      }
    }
    expect([await remaining('bank/api'), await remaining('shop/api')]).toEqual([10, 10]);
    expect((await admin('getRules')).version).toBe(1);
    expect((await admin('listBans')).bans).toEqual([]);
    expect((await admin('listBreakers')).breakers.map(({ state }) => state)).toEqual(['closed', 'closed']);
    const own = { ...FOREIGN.shouldRateLimit[0], domain: 'shop' };
    expect((await call(node, 'shop', 'shouldRateLimit', own)).statuses[0].limitRemaining).toBe(4);
  });

  test('each right gives only its own calls, and the old tokens keep theirs', async () => {
    const { node, remaining } = await open();
    const own = { rule: 'shop/api', key: 'k' };
    const { chargedAt } = await call(node, 'shop', 'acquire', { checks: [own], breaker: { name: 'shop/db' } });
    await call(node, 'shop', 'report', { settlements: [{ ...own, charged: 1, chargedAt, cost: 4 }] });
    expect((await call(node, 'viewer', 'inspectKey', own)).remaining).toBe(6);
    expect((await call(node, 'viewer', 'listUsage', { rule: own.rule })).usage).toMatchObject([{ key: 'k', used: 4 }]);
    for (const [token, name, request] of [
      ['shop', 'inspectKey', own],
      ['shop', 'getStatus', {}],
      ['shop', 'listUsage', { rule: own.rule }],
      ['viewer', 'acquire', { checks: [own] }],
      ['viewer', 'resetKey', own],
      ['viewer', 'rollBackRules', {}],
      ['ops', 'acquire', { checks: [own] }],
      ['ops', 'resetKey', { rule: 'shared' }],
      ['ops', 'editRule', { section: 'system', name: 'shop/api', text: 'inFlight: 0' }],
      ['ops', 'applyRules', { text: 'system: { inFlight: 0 }' }],
      ['ops', 'editRule', { section: 'policies', name: 'shop/site', text: 'limits: [{ rule: shared }]' }],
      ['ops', 'dismissNode', { node: 'a' }],
      ['client', 'getStatus', {}],
    ])
      await expect(call(node, token, name, request), `${token} ${name}`).rejects.toThrow(/^permission-denied/);
    await expect(call(node, 'nobody', 'acquire', { checks: [own] })).rejects.toThrow(/^unauthenticated/);
    await call(node, 'ops', 'resetKey', own);
    for (const token of ['client', 'admin']) await call(node, token, 'acquire', { checks: [own, BANK] });
    expect([await remaining('shop/api'), await remaining('bank/api')]).toEqual([8, 8]);
  });

  test("lists hold all of a team's own, and nothing of another's", async () => {
    const { node, admin } = await open();
    await stir(admin);
    const stats = { rules: 1, keys: 1, patterns: ['*'] };
    await until('the second is over', async () => (await admin('getStats')).rules.length === 2);
    for (const [name, request] of Object.entries({
      getRules: {},
      listRuleVersions: {},
      listBreakers: {},
      listBans: {},
      getStats: stats,
      diffRules: { text: 'limits: {}' },
    })) {
      expect(JSON.stringify(await admin(name, request)), name).toContain('bank/');
      const text = JSON.stringify(await call(node, 'viewer', name, request));
      expect(text, name).toContain('shop/');
      expect(text, name).not.toMatch(/bank|shared|inFlight/);
    }
    expect(JSON.stringify(await call(node, 'viewer', 'getRules', { version: 1 }))).not.toContain('bank');
    const { total, rules, busiestKeys, mostRefusedKeys } = await call(node, 'viewer', 'getStats', stats);
    expect(total.allowed.reduce((a, b) => a + b)).toBe(3);
    expect([...rules, ...busiestKeys, ...mostRefusedKeys].map(({ rule }) => rule)).toEqual(Array(3).fill('shop/api'));

    expect((await call(node, 'ops', 'liftBan', { key: ADDRESS })).lifted).toMatchObject([{ rule: 'shop/login' }]);
    expect((await admin('listBans')).bans).toMatchObject([{ rule: 'bank/login' }]);
  });

  test("applying and rolling back change a team's part alone, under its name", async () => {
    const { node, admin, logged } = await open();
    const ops = (name, request?) => call(node, 'ops', name, request);
    const inForce = async () => JSON.parse((await admin('getRules')).rules);
    const first = await inForce();
    const text = JSON.stringify({
      limits: { 'shop/new': TEN, shared: TEN },
      breakers: { 'shop/db': { limit: 'shared' } },
    });
    const { changes } = await ops('diffRules', { text });
    expect((await ops('applyRules', { text })).result.changes).toEqual(changes);
    expect(Object.keys((await inForce()).limits).sort()).toEqual(['bank/api', 'bank/login', 'shared', 'shop/new']);
    await admin('editRule', { section: 'limits', name: 'bank/api', text: JSON.stringify({ ...TEN, limit: 7 }) });

    const stale = ops('setOverride', { rule: 'shop/new', key: 'k', text: 'limit: 1', ifVersion: 2 });
    await expect(stale).rejects.toThrow(/The rules are at version 3$/);
    await ops('rollBackRules');
    expect(await inForce()).toEqual({ ...first, limits: { ...first.limits, 'bank/api': { ...TEN, limit: 7 } } });
    const { versions } = await ops('listRuleVersions');
    expect(versions.map(({ version }) => version)).toEqual([4, 2, 1]);
    expect(versions[0].who).toMatch(/^token ops /);
    expect(logged()).toContain('"action":"apply rules","caller":"token ops"');
    expect(logged()).not.toContain('SECRET');

    await admin('editRule', { section: 'breakers', name: 'bank/x.y', text: 'limit: shop/api' });
    const removal = ops('editRule', { section: 'limits', name: 'shop/api', text: '', ifVersion: 5 });
    await expect(removal).rejects.toThrow(/: this would break a rule that the token ops may not read; ask an admin$/);
    const typo = ops('editRule', { section: 'limits', name: 'shop/x', text: 'limit: many' });
    await expect(typo).rejects.toThrow('limits.shop/x.limit must be');
  });

  test("a token cannot act under another's client name or write-back id", async () => {
    const { node, admin, remaining } = await open();
    const renewal = { rule: 'shop/busy', key: 'k', demand: 100, cost: 1 };
    const written = (rule) => ({ id: 'w', admitted: [{ rule, key: 'k', tokens: [5], ageMs: [0] }] });
    const report = (token, sequence, rest) => call(node, token, 'report', { client: 'pod', sequence, ...rest });
    await report('shop', 1, { renewals: [renewal] });
    await report('rival', 1e9, {
      renewals: [{ ...renewal, release: true }],
      usage: [{ rule: 'bank/api', allowed: 1 }],
      writeBack: written('bank/api'),
    });
    const { leases } = await admin('inspectKey', { rule: 'shop/busy', key: 'k' });
    expect(leases.map(({ client }) => client)).toContain('pod (token shop)');
    await report('shop', 2, {
      strikes: [{ rule: 'shop/login', key: ADDRESS, count: 5 }],
      writeBack: written('shop/api'),
    });
    expect((await admin('listBans')).bans).toHaveLength(1);
    expect(await remaining('shop/api')).toBe(5);
    await report('shop', 3, { client: 'c'.repeat(1024), renewals: [renewal] });
  });

  test('a bad file keeps the tokens and is a problem, whose text a team is not told', async () => {
    const file = rulesFile(RULES);
    const { node, admin, access, logged } = await open({ rules: file });
    writeFileSync(access, 'tokens:\n  bank: { use: a }');
    writeFileSync(file, 'limits:\n  bank/api: { limit: many }');
    await until('both show', async () => (await admin('getStatus')).problems.length === 2);
    expect((await admin('getStatus')).problems.join()).toContain(`${access}:2: tokens.bank.sha256 is missing`);
    const status = await call(node, 'viewer', 'getStatus');
    expect(status.nodes[0].problems.map(({ kind }) => kind).sort()).toEqual(['access-file', 'rules-file']);
    expect(JSON.stringify(status)).not.toContain('bank');

    accessFile({ ...TOKENS, viewer: { sha256: [sha256Of('viewer'), sha256Of('next')], read: 'a' } }, access);
    await until('it is read', async () => (await admin('getStatus')).problems.length === 1);
    for (const token of ['viewer', 'next']) expect((await call(node, token, 'getRules')).rules).toBe('{}');
    expect(logged()).toMatch(/"action":"change tokens".*"tokens":\["viewer"\]/);
  });
});

test('no token of the file can pose as a node', async () => {
  const { node } = await open({ access: accessFile({ all: { use: '*', edit: '*' } }) });
  const closed = [...METHODS].filter(([, check]) => !check).map(([path]) => describeMethod(path).localName);
  expect(closed).toEqual(expect.arrayContaining(['forward', 'forget', 'describe', 'listLeases']));
  for (const name of closed) await expect(CALLERS.gRPC(node, 'all', name)).rejects.toThrow(/^permission-denied/);
});

test('forward-auth applies only its own policies, and the metrics need every name', async () => {
  const { node, remaining } = await open();
  const get = async (token, path) => {
    const proxied = { 'x-forwarded-uri': '/', 'x-forwarded-method': 'GET', 'x-forwarded-for': ADDRESS };
    const headers = { authorization: `Bearer ${secretOf(token)}`, ...proxied };
    return (await fetch(`http://${node.httpAddress}/${path}`, { headers })).status;
  };
  expect(await get('shop', 'v1/forward-auth')).toBe(204);
  expect(await get('shop', 'v1/forward-auth?policy=shop/site')).toBe(204);
  expect(await get('shop', 'v1/forward-auth?policy=shop/site,bank/site')).toBe(403);
  expect([await remaining('shop/login', ADDRESS), await remaining('bank/login', ADDRESS)]).toEqual([8, 10]);
  const metrics = ['shop', 'ops', 'scraper', 'client'].map((token) => get(token, 'metrics'));
  expect(await Promise.all(metrics)).toEqual([403, 403, 200, 200]);
});

describe('on a stream', () => {
  function sync(node, token, takesChanges = false) {
    const metadata = bearer(token);
    if (takesChanges) metadata.set(CHANGES_HEADER, '1');
    const stream = stage.plain(node.address).raw.sync(metadata);
    const heard: { id: number }[] = [];
    stream.on('data', (message) => heard.push(message)).on('error', () => {});
    let id = 0;
    const ask = async (request) => {
      stream.write(SyncRequest.fromPartial({ id: ++id, ...request }));
      await until('it is answered', () => heard.some((message) => message.id === id));
      return heard.find((message) => message.id === id);
    };
    return { heard, ask };
  }

  test("another team's names do nothing and spoil nothing, and no push tells of them", async () => {
    const { node, admin, remaining } = await open();
    const { heard, ask } = sync(node, 'shop');
    const batch = { rules: ['bank/api', 'shop/api'], ruleIndexes: [0, 1, 1, 0], keys: ['k', 'k', 'k', 'k'] };
    expect((await ask({ batch: { ...batch, joined: [false, false, true, false] } })).verdicts.flags).toEqual([
      4, 1, 4, 4,
    ]);
    const report = Object.assign({}, ...FOREIGN.report, { resets: [], pauses: [] });
    report.settlements = [...report.settlements, { rule: 'shop/api', key: 'k', charged: 1, cost: 3 }];
    const answer = (await ask({ report })).report;
    expect(answer).toMatchObject({
      unsettled: [expect.stringContaining('not for this token'), ''],
      grants: [{ tokens: 0 }],
    });
    expect([await remaining('bank/api'), await remaining('shop/api')]).toEqual([10, 7]);
    expect((await admin('listBans')).bans).toEqual([]);
    expect((await admin('listBreakers')).breakers.map(({ state }) => state)).toEqual(['closed', 'closed']);

    await admin('acquire', { checks: [BANK] });
    expect((await ask({ report: { resets: [BANK] } })).fault.message).toContain('not for this token');
    expect((await ask({ report: { pauses: [{ ...BANK, ms: 60_000 }] } })).fault.message).toContain(
      'not for this token',
    );
    expect(await remaining('bank/api')).toBe(9);

    await stir(admin);
    for (const team of ['bank', 'shop']) await admin('pauseKey', { rule: `${team}/api`, key: 'held', ms: 60_000 });
    await admin('resetKey', { rule: 'shop/api', key: 'last' });
    const late = sync(node, 'shop');
    await until('all is pushed', () => JSON.stringify(heard).includes('"last"') && late.heard.length > 0);
    for (const pushes of [heard.filter(({ id }) => id === 0), late.heard]) {
      for (const own of ['vip', ADDRESS, 'forced-open', 'held']) expect(JSON.stringify(pushes)).toContain(own);
      expect(JSON.stringify(pushes)).not.toMatch(/bank|shared/);
    }
  });

  test('the SDK does all for its own rules, and says why not for others', async () => {
    const { node, admin, remaining } = await open();
    const weir = await stage.client(node.address, { token: secretOf('shop') });
    await leased(weir, 'shop/busy', 'k');
    expect(await weir.settle(await weir.acquire('shop/api', 'k'), 4)).toBe(true);
    expect(await remaining('shop/api')).toBe(6);
    for (let i = 0; i < 2; i++) await weir.protect('shop/db', () => Promise.reject(new Error('down'))).catch(() => {});
    await until('it trips', async () => (await admin('listBreakers')).breakers.some(({ state }) => state === 'open'));
    const request = { method: 'GET', path: '/', address: ADDRESS, header: () => undefined };
    expect((await weir.gate(request)).decision).toMatchObject({ rule: 'shop/login', degraded: false });
    expect([weir.admit().allowed, weir.admit().allowed]).toEqual([true, false]);

    for (const [name, attempt] of Object.entries({
      'bank/api': () => weir.acquire('bank/api', 'k'),
      'bank/site': () => weir.gate(request, { policy: 'bank/site' }),
      'bank/login': () => weir.reset('bank/login', 'k'),
      'bank/db': () => weir.protect('bank/db', () => 1),
    })) {
      const message = `the token shop may not use "${name}"`;
      await expect(attempt()).rejects.toMatchObject({ code: 'permission-denied', message });
    }
    await expect(weir.acquire('shop/none')).rejects.toMatchObject({ code: 'unknown-rule' });
    const rival = await stage.client(node.address, { token: secretOf('rival') });
    await expect(rival.protect('bank/db', () => 1)).rejects.toThrow('the token rival may not use "shared"');
  });

  test("overrides, plans, lockouts and resets work for a team, and its changes tell of no other's", async () => {
    const locking = { ...TEN, limit: 1, lockout: { for: '1h' }, plans: { pro: { limit: 2 } } };
    const limits = { ...RULES.limits, 'shop/lock': locking, 'bank/lock': locking };
    const { node, admin } = await open({ rules: { ...RULES, limits } });
    const weir = await stage.client(node.address, { token: secretOf('shop') });
    const { heard } = sync(node, 'shop', true);
    await until('it is open', () => heard.length > 0);
    for (let i = 0; i < 2; i++) await admin('acquire', { checks: [{ rule: 'bank/lock', key: 'k' }] });
    await admin('importOverrides', { rule: 'bank/api', text: 'key,limit\nbank-vip,50' });
    await admin('editRule', { section: 'limits', name: 'bank/new', text: JSON.stringify(TEN) });

    const pro = async () => (await weir.acquire('shop/lock', 'k', { plan: 'pro' })).allowed;
    expect([await pro(), await pro(), await pro()]).toEqual([true, true, false]);
    await until('both are locked out', async () => (await admin('listBans')).bans.length === 2);
    await weir.reset('shop/lock', 'k');
    expect(await pro()).toBe(true);

    const ops = (name, request) => CALLERS.gRPC(node, 'ops', name, request);
    const { upload } = await ops('uploadText', { text: 'key,limit\n' });
    await ops('importOverrides', { rule: 'shop/api', upload, text: 'vip,70' });
    await until('it is pushed', async () => (await weir.peek('shop/api', 'vip')).limit === 70);
    await until('as a change', () => heard.some((push) => push.ruleChanges?.overrides[0]?.rule === 'shop/api'));
    const read = [await ops('getRules', { mostOverrides: 0 }), await ops('listRuleVersions', {})];
    expect(JSON.stringify([heard, read])).not.toContain('bank');

    await ops('applyRules', { text: JSON.stringify({ limits: { 'shop/api': TEN } }), ifVersion: 4 });
    await ops('rollBackRules', {});
    const after = JSON.parse((await admin('getRules')).rules).limits;
    expect([after['shop/api'].overrides, after['bank/api'].overrides]).toEqual([
      { vip: { limit: 70 } },
      { 'bank-vip': { limit: 50 } },
    ]);
  });

  test('a token that is widened, narrowed or removed is so on its open streams', async () => {
    const { node, admin, access, remaining } = await open();
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const errors: string[] = [];
    const weir = await stage.client(node.address, {
      token: secretOf('shop'),
      onError: ({ code }) => errors.push(code),
    });
    const { ask } = sync(node, 'shop');
    const may = (rule) => weir.peek(rule).then(Boolean, () => false);
    await admin('setBreaker', { breaker: BANK_DB, state: 'forced-open' });

    accessFile({ shop: { use: 'bank/*' } }, access);
    await until('it has changed', async () => (await may('bank/api')) && !(await may('shop/api')));
    expect(weir.breakerState('bank/db')).toBe('forced-open');
    const batch = { rules: ['bank/api', 'shop/api'], ruleIndexes: [0, 1], keys: ['k', 'k'] };
    expect((await ask({ batch })).verdicts.flags).toEqual([1, 4]);

    accessFile({}, access);
    await until('it is cut off', () => errors.includes('unauthenticated'));
    expect(await weir.acquire('bank/api', 'k')).toMatchObject({ degraded: true });
    expect([await remaining('bank/api'), (await admin('getStatus')).clients]).toEqual([9, 0]);
    await weir.close();
    warn.mockRestore();
  });
});

test('a token from `weir token` works with `weir serve --access`', async () => {
  const { output } = await runWeir(['token', 'shop', '--use', 'shop/*,shared', '--read', '*']);
  const secret = /weir_\w+/.exec(output)![0];
  const entry = output.slice(0, output.indexOf('The token'));
  expect(entry).not.toContain(secret);
  const node = await spawnNode('--rules', rulesFile(RULES), '--access', rulesFile(`tokens:\n${entry}`));
  stage.keep({ close: () => node.stop() });
  const acquire = (rule) => runWeir(['acquire', rule, '--address', node.address, '--token', secret]);
  expect((await acquire('shared')).code).toBe(0);
  expect(await acquire('bank/api')).toEqual({ code: 1, output: expect.stringContaining('may not use "bank/api"') });
  expect(await runWeir(['token', 'shop'])).toEqual({ code: 1, output: expect.stringContaining('needs patterns') });
});

test("in a cluster, a team's leases and statistics cross the nodes", async () => {
  const stores = await Promise.all([startRedis(), startEtcd()]);
  for (const store of stores) stage.keep({ close: () => store.stop() });
  const shared = { redis: stores[0].url, etcd: stores[1].url };
  const [one, two] = [await open(shared), await open(shared)];
  await until('they have met', () => [one, two].every(({ node }) => node.status().members.length === 2));
  const weir = await stage.client(two.node.address, { token: secretOf('shop') });
  for (const key of 'abcdefgh') await leased(weir, 'shop/busy', key);
  await two.admin('report', { usage: [{ rule: 'bank/api', allowed: 1e9 }] });
  await until('the second is over', async () => (await one.admin('getStats')).rules.length === 2);
  const { nodes, rules, total } = await CALLERS.gRPC(one.node, 'viewer', 'getStats', { rules: 1 });
  expect({ nodes, rules }).toEqual({ nodes: 2, rules: [{ ...total, rule: 'shop/busy' }] });
});
