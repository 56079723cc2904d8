import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { afterEach, describe, expect, test } from 'vitest';
import { parseRules } from '../../server/config/parse.js';
import { embed } from '../../server/index.js';
import { request } from '../rig/gate.js';
import { until } from '../rig/servers.js';
import { leased, Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

const wide = { limit: 1_000_000, per: '1h' };
const sha = (key) => `sha256:${createHash('sha256').update(key).digest('hex')}`;
const open = async (policy, limits = {}) =>
  stage.keep(await embed({ limits: { r: wide, ...limits }, policies: { p: policy } }));
const keyer = async (by, policy = {}) => {
  const weir = await open({ trustedProxies: 'none', limits: [{ rule: 'r', by }], ...policy });
  return async (...given) => (await weir.gate(request(...given))).decision?.key;
};

describe('the reference case', () => {
  const reference = async () => stage.keep(await embed('examples/gateway/weir.yaml'));
  const many = (weir, count, make) => Promise.all(Array.from({ length: count }, (_, i) => weir.gate(make(i))));

  test.each([
    ['/', 10_000, 'site', { status: 503, message: 'The service is busy.' }],
    ['/search', 5000, 'search', { status: 429, message: 'Search is busy.' }],
  ])('all callers of %s share %i a second', async (path, limit, rule, refusal) => {
    const weir = await reference();
    const { headers, decision } = await weir.gate(request(path));
    expect(headers['ratelimit-policy']).toBe('"per-ip";q=200;w=60');
    expect(decision.checks.find((check) => check.rule === rule).remaining).toBe(limit - 1);
    // A debt keeps the bucket empty however slow this machine is.
    await weir.settle(await weir.acquire(rule), 600 * limit);
    expect(await weir.gate(request(path, { address: '192.0.2.2' }))).toMatchObject(refusal);
    expect((await weir.gate(request('/other'))).allowed).toBe(rule === 'search');
  });

  test('a user gets 100 a minute, and their refusals cost their address nothing', async () => {
    const weir = await reference();
    const answers = await many(weir, 150, () => request('/', { headers: { 'x-user-id': 'alice' } }));
    expect(answers.filter((answer) => answer.allowed)).toHaveLength(100);
    const refusal = answers.find((answer) => !answer.allowed);
    expect(refusal).toMatchObject({ status: 429, message: 'You have made too many requests.' });
    expect(refusal.headers['retry-after']).toBe(`${Math.ceil(refusal.retryAfterMs / 1000)}`);
    expect(await weir.peek('per-ip', '192.0.2.1', { cost: 0 })).toMatchObject({ remaining: 100 });
  });

  test('an anonymous address gets 200 a minute and is then banned, but a proxy never is', async () => {
    const weir = await reference();
    for (const address of ['10.0.0.1', '192.0.2.1']) {
      expect((await many(weir, 220, () => request('/', { address }))).filter((a) => a.allowed)).toHaveLength(200);
    }
    const other = weir.connect();
    await until('it is banned', () => other.gate(request('/')).retryAfterMs > 500_000);
    const viaProxy = request('/', { address: '10.0.0.1', headers: { 'x-forwarded-for': '192.0.2.1' } });
    expect(other.gate(viaProxy)).toMatchObject({ status: 429, decision: undefined });
    expect(await other.gate(request('/', { address: '10.0.0.1' }))).toMatchObject({ decision: { rule: 'per-ip' } });
  });
});

describe('matching', () => {
  test('no spelling of a path gets round its route, or has a key of its own', async () => {
    const [routed, unrouted] = [await keyer('endpoint', { match: { route: '/search' } }), await keyer('endpoint')];
    const spellings = `/search /SEARCH /search/ /search?q=/x /search#x /%73earch /%53EARCH //search /./search /a/../search
      /a/%2e%2E/search /../search /search;v=1 /a/..;/search /a\\..\\search /a%2f..%2fsearch http://host:80/search?x`;
    for (const path of spellings.split(/\s+/)) {
      expect([path, await routed(path), await unrouted(path, { method: 'HEAD' })]).toEqual([
        path,
        'GET /search',
        'GET /search',
      ]);
    }
    for (const path of ['/search;a/b', '//host/search', `/${'a/../'.repeat(3000)};/%2f\\//search`]) {
      expect(await routed(path)).toBe('GET /search');
    }
    for (const path of [
      '/',
      '*',
      '/searches',
      '/search/x',
      '/x?/search',
      '/%2573earch',
      '/%',
      `/${'%41'.repeat(5000)}`,
    ]) {
      expect(await routed(path)).toBeUndefined();
    }
  });

  test('a parameter is any one segment, and * is all that follows', async () => {
    const key = await keyer('endpoint', { match: { route: ['/users/:id/posts', '/files/*', '/café'] } });
    for (const id of ['1', 'a%2Fb', '..', '', 'a;b'])
      expect(await key(`/users/${id}/posts`)).toBe('GET /users/:id/posts');
    expect(await key('/files/a/B')).toBe('GET /files/a/b');
    expect(await key('/files/../x')).toBeDefined();
    expect(await key('/CAF%C3%89')).toBe('GET /café');
    expect(await key('/users/1')).toBeUndefined();
  });

  test.each([
    [{ method: 'get' }, { method: 'HEAD' }, { method: 'POST' }],
    [{ header: { 'X-Plan': 'Free' } }, { headers: { 'x-plan': ['paid', 'FREE'] } }, { headers: { 'x-plan': 'paid' } }],
    [{ header: { 'X-Plan': '*' } }, { headers: { 'x-plan': '' } }, {}],
    [{ grpc: 'shop.Orders/*' }, { grpc: true }, {}],
    [{ grpc: '/shop.Orders/Create' }, { grpc: true }, { grpc: true, path: '/shop.Orders/List' }],
  ])('%j', async (match, hit, miss) => {
    const key = await keyer(undefined, { match });
    expect([await key('/shop.Orders/Create', hit), await key('/shop.Orders/Create', miss)]).toEqual(['', undefined]);
  });
});

describe('keys', () => {
  test.each([
    ['192.0.2.1', ['::ffff:192.0.2.1', '::FFFF:c000:201', '192.0.2.1:443', '[::ffff:192.0.2.1]:443']],
    [
      '2001:db8:0:100::/56',
      ['2001:db8:0:100::1', '2001:DB8:0:1ff:ffff::9', '[2001:db8:0:1aa::1]:80', '2001:db8:0:100::1%eth0'],
    ],
    ['unknown', [undefined, '', 'unix:', '1', 'x'.repeat(5000)]],
  ])('%s is one key', async (expected, addresses) => {
    const key = await keyer('ip');
    for (const address of addresses) expect(await key('/', { address })).toBe(expected);
  });

  test.each([
    ['192.0.2.1', '198.51.100.1', '192.0.2.1'],
    ['10.0.0.1', '203.0.113.9, 198.51.100.1', '198.51.100.1'],
    ['::ffff:10.0.0.1', 'forged, 198.51.100.1:5555,, 10.2.2.2', '198.51.100.1'],
    ['fd00::1', ['203.0.113.9', '[2001:db8::1]:1'], '2001:db8::/56'],
    ['10.0.0.1', '198.51.100.1, junk', 'unknown'],
    ['10.0.0.1', undefined, '10.0.0.1'],
  ])('from %s with X-Forwarded-For %s, the caller is %s', async (address, hops, expected) => {
    const key = await keyer('ip', { trustedProxies: ['10.0.0.0/8', 'fd00::/8'] });
    expect(await key('/', { address, headers: { 'x-forwarded-for': hops } })).toBe(expected);
  });

  test('an API key is known by its digest alone, in overrides too', async () => {
    const policy = { apiKey: { header: 'Authorization' }, limits: [{ rule: 'r', by: 'apiKey' }] };
    const weir = await open(policy, { r: { ...wide, overrides: { [sha('s3cret')]: { limit: 7 } } } });
    const answer = await weir.gate(request('/', { headers: { authorization: 'bEaReR  s3cret' } }));
    expect(answer.decision).toMatchObject({ key: sha('s3cret'), remaining: 6 });
    expect(JSON.stringify(answer)).not.toContain('s3cret');
  });

  test('whatever is sent, a limit applies, and two users never share a key', async () => {
    const [single, joined] = [await keyer('user'), await keyer(['user', 'endpoint', 'ip'])];
    const text = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.string({ unit: fc.constantFrom(...'|%/;.\\27cGET '), size: 'large' }),
    );
    const property = fc.asyncProperty(text, text, text, async (name, path, address) => {
      const user = `u${name}`;
      expect(await joined(path, { user, address })).not.toBe(await joined(path, { user: `${user}|`, address }));
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
    expect(await joined('/b|get /c', { user: 'a' })).not.toBe(await joined('/c', { user: 'a|GET /b' }));
    const long = await single('/', { user: 'x'.repeat(20_000) });
    expect(long).toHaveLength(71);
    expect(await single('/', { user: long })).not.toBe(long);
  });
});

test('a listed caller skips the limits or is refused, and deny comes first', async () => {
  const lists = { allow: ['198.51.100.0/24', 'user: Root', sha('k')], deny: ['198.51.100.7', '::/0', { user: 'eve' }] };
  const weir = await open(
    { trustedProxies: 'none', ...lists, limits: [{ rule: 'r' }] },
    { r: { limit: 0, per: '1s' } },
  );
  const cases = [
    [{}, 429],
    [{ address: '198.51.100.1' }, 200],
    [{ user: 'Root' }, 200],
    [{ apiKey: 'k' }, 200],
    [{ apiKey: sha('k') }, 429],
    [{ address: '::ffff:198.51.100.7' }, 403],
    [{ address: '2001:db8::1' }, 403],
    [{ user: 'eve', apiKey: 'k' }, 403],
  ];
  for (const [fields, status] of cases) {
    const answer = await weir.gate(request('/', fields));
    expect([fields, answer.status, answer.headers['retry-after']]).toEqual([fields, status, undefined]);
  }
});

test('headers tell of the tightest limit that is no shadow, in whole seconds', async () => {
  const limits = { slow: { limit: 1, per: '1700s', burst: 1, mode: 'exact' }, fast: { limit: 5, per: '250ms' } };
  const policy = { limits: [{ rule: 'r' }, { rule: 'dark' }, { rule: 'slow' }] };
  const weir = await open(policy, { ...limits, dark: { limit: 0, per: '1s', shadow: true } });
  const ietf = { ratelimit: '"slow";r=0;t=1700', 'ratelimit-policy': '"slow";q=1;w=1700' };
  expect((await weir.gate(request('/'))).headers).toEqual(ietf);
  const { headers, retryAfterMs } = await weir.gate(request('/'), { headers: 'legacy' });
  expect(headers).toEqual({
    'retry-after': `${Math.ceil(retryAfterMs / 1000)}`,
    'x-ratelimit-limit': '1',
    'x-ratelimit-remaining': '0',
    'x-ratelimit-reset': expect.stringMatching(/^\d{10}$/),
  });
  const direct = await weir.gate(request('/'), { checks: [{ rule: 'fast', key: 'k'.repeat(5000) }] });
  expect(direct.headers['ratelimit-policy']).toBe('"fast";q=20;w=1');
});

test('leases answer with no promise; policies reload, and share one charge', async () => {
  const limits = { a: { ...wide, per: '1s', burst: 1e6 }, b: { ...wide, per: '1s', burst: 1e6 }, r: wide };
  const weir = await open({ limits: [{ rule: 'a' }, { rule: 'b' }] }, limits);
  await until('both are leased', async () => {
    await Promise.all([leased(weir, 'a', ''), leased(weir, 'b', '')]);
    return weir.gate(request('/')).allowed === true;
  });
  await weir.changeRules({ limits, policies: { x: { limits: [{ rule: 'r' }] }, y: { limits: [{ rule: 'r' }] } } });
  expect((await weir.gate(request('/'))).decision).toMatchObject({ rule: 'r', remaining: wide.limit - 1 });
  await expect(weir.gate(request('/'), { policy: 'p' })).rejects.toThrow('unknown policy "p"');
});

test.each([
  ['limits: [{ rule: nope }]', 'names "nope", which is not a rule'],
  ['limits: [{ rule: r, by: IP }]', 'trustedProxies is missing'],
  ['deny: 10.0.0.0/8', 'trustedProxies is missing'],
  ['trustedProxies: 10.0.0/8', 'must be none, an address or a CIDR range'],
  ['allow: [s3cret]', 'sha256sum'],
  ['limits: [{ rule: keyed, by: api-key }]', 'must name each API key by sha256:'],
  ['limits: [{ rule: r, by: user }, { rule: r, by: apiKey }]', 'differs from another use of r'],
  ['limits: [{ rule: r, ban: { after: 1, within: 1m, for: 1m } }]', 'would shut out every caller'],
  ['limits: [{ rule: r, status: 200 }]', 'from 400 to 599'],
  ['limits: [{ rule: r, message: "a\\r\\nb" }]', 'must be one line'],
  ['match: { route: search }', 'must be a path'],
  ['match: { route: /api* }', 'whole segments'],
])('%s is refused', (policy, cause) => {
  const keyed = 'keyed: { limit: 1, per: 1s, overrides: { s3cret: { limit: 2 } } }';
  const text = `limits: { r: { limit: 1, per: 1s }, ${keyed} }\npolicies:\n  p:\n    ${policy}`;
  expect(() => parseRules(text, 'weir.yaml')).toThrow(cause);
  expect(() => parseRules(text, 'weir.yaml')).not.toThrow('s3cret');
});

test('policies that must give one request more than 64 checks are refused', () => {
  const names = Array.from({ length: 65 }, (_, i) => `r${i}`);
  const limits = Object.fromEntries(names.map((name) => [name, wide]));
  const policy = (from, to, route?) => ({
    match: route && { route },
    limits: names.slice(from, to).map((rule) => ({ rule })),
  });
  const reading = (a, b) => () => parseRules(JSON.stringify({ limits, policies: { a, b } }), 'weir.yaml');
  expect(reading(policy(0, 40), policy(40, 65))).toThrow('policies.b.limits bring one request to 65 checks');
  expect(reading(policy(0, 40, '/a'), policy(40, 65))).toThrow('policies.a.limits bring one request to 65 checks');
  expect(reading(policy(0, 40, '/a'), policy(40, 65, '/a'))).toThrow('65 checks');
  expect(reading(policy(0, 40, '/a'), policy(40, 65, '/b'))).not.toThrow();
  expect(reading(policy(0, 40), policy(0, 64))).not.toThrow();
});

test('a request on which different matches overlap may have more than 64 checks, and a refusal charges none', async () => {
  const names = Array.from({ length: 80 }, (_, i) => `r${i}`);
  const limits = { ...Object.fromEntries(names.map((name) => [name, wide])), r79: { limit: 1, per: '1h' } };
  const checks = names.map((rule) => ({ rule, message: rule }));
  const policies = {
    writes: { match: { method: 'POST' }, limits: checks.slice(0, 40) },
    api: { match: { route: '/api/*' }, limits: checks.slice(40) },
  };
  const weir = stage.keep(await embed({ limits, policies }));
  const post = () => weir.gate(request('/api/users', { method: 'POST' }));
  const admitted = await post();
  expect(admitted).toMatchObject({ allowed: true, headers: { 'ratelimit-policy': '"r79";q=1;w=3600' } });
  expect(admitted.decision.checks.map(({ rule }) => rule)).toEqual(names);
  expect(await post()).toMatchObject({ status: 429, message: 'r79' });
  for (const rule of names.slice(0, -1)) {
    expect(await weir.peek(rule, '', { cost: 0 })).toMatchObject({ rule, remaining: wide.limit - 1 });
  }
  const given = names.map((rule) => ({ rule, key: '' }));
  await expect(weir.gate(request('/'), { checks: given })).rejects.toThrow('80 checks in one request');
});
