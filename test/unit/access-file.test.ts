import { describe, expect, test } from 'vitest';
import { matchesAny } from '../../core/text/pattern.js';
import { AcquireRequest, LimiterServiceService } from '../../proto/gen/weir/v1/limiter.js';
import { Access } from '../../server/access/access.js';
import { Grant } from '../../server/access/grant.js';
import { checkRequest, METHODS } from '../../server/access/methods.js';
import { PUSH_FILTERS, pushFor } from '../../server/access/pushes.js';
import { parseTokens } from '../../server/access/token-file.js';
import { Tokens } from '../../server/access/tokens.js';
import { settingsOf } from '../../server/options.js';
import { descriptors } from '../../server/transport/descriptors.js';
import { accessFile, describeMethod, secretOf, sha256Of } from '../rig/teams.js';

const [A, B] = [sha256Of('a'), sha256Of('b')];
const parse = (text) => parseTokens(text, 'access.yaml', [sha256Of('admin')]);
const entry = (...lines) => `tokens:\n  shop:\n${lines.map((line) => `    ${line}\n`).join('')}`;

test.each([
  ['shop/*', 'shop/a/b', true],
  ['shop/*', 'shop', false],
  ['shop/*', 'my-shop/a', false],
  ['shop', 'shop/a', false],
  ['shop.a', 'shopXa', false],
  ['*-eu', 'shop-eu', true],
  ['*-eu', 'shop-eu2', false],
  ['a*a', 'a', false],
  ['a*b*b', 'ab', false],
  ['a*b*b', 'a-b-b', true],
  ['*', '', true],
])('%s on %j is %s', (pattern, name, fits) => {
  expect(matchesAny([pattern], name)).toBe(fits);
});

describe('the file', () => {
  test.each([
    ['use: shop/*', ['shop/*']],
    ['Use: a, b/*', ['a', 'b/*']],
    ['use: *', ['*']],
    ['use: * # all', ['*']],
    ['use: [*-eu, a, *]', ['*-eu', 'a', '*']],
    ['use: @envoy/shop/*', ['@envoy/shop/*']],
    ['use: [@envoy/shop/*, "*"]', ['@envoy/shop/*', '*']],
    ['use:\n      - 404\n      - *', ['404', '*']],
    ['read: &own [a]\n    use: *own', ['a']],
  ])('reads %j', (line, patterns) => {
    expect(parse(entry(`sha256: ${A}`, line)).get(A)!.patterns.use).toEqual(patterns);
  });

  test('takes digests as tools print them, two at once, and a file from Windows', () => {
    const text = `\ufeff${entry(`SHA-256: [${A.toUpperCase()}  -, sha256:${B}]`, 'edit: a')}`.replaceAll('\n', '\r\n');
    expect([...parse(text)].map(([digest, { patterns }]) => [digest, patterns])).toEqual(
      [A, B].map((digest) => [digest, { use: [], read: ['a'], edit: ['a'] }]),
    );
  });

  test.each([
    ['', ':1: the file is empty'],
    [secretOf('a'), ':1: the file must start with "tokens:"'],
    [entry(`sha256: ${secretOf('a')}`, 'use: a'), ":3: tokens.shop.sha256.0 must be the token's SHA-256"],
    [entry(`token: ${secretOf('a')}`, 'use: a'), ':3: tokens.shop.token is not a known field'],
    [entry('use: a'), ':2: tokens.shop.sha256 is missing'],
    [entry(`sha256: ${A}`), ':2: tokens.shop needs patterns'],
    [entry(`sha256: [${A}, ${B}, ${A}]`, 'use: a'), 'or two while'],
    [entry(`sha256: ${A}`, 'use: ^a.+$'), ':4: tokens.shop.use.0 must be a name'],
    [entry(`sha256: ${A}`, 'use: a', 'use: b'), ':5:'],
    [entry(`sha256: ${sha256Of('admin')}`, 'use: a'), ':3: tokens.shop.sha256 is also that of a client or admin'],
    [`${entry(`sha256: ${A}`, 'use: a')}  bank: { sha256: ${A}, use: b }`, 'bank.sha256 is also that of shop'],
  ])('refuses %j', (text, message) => {
    expect(() => parse(text)).toThrow(message);
    expect(() => parse(text)).not.toThrow('SECRET');
  });

  test.each([{}, { open: true }, { listen: '0.0.0.0:1' }, { tlsCert: 'c', tlsKey: 'k', tlsClientCa: 'a' }])(
    'with it and %j, a team gains nothing by leaving its token out',
    async (options) => {
      const { access: settings } = settingsOf({ rules: {}, access: accessFile({ a: { use: 'a' } }), ...options });
      const access = new Access(settings, await Tokens.open(settings.file!, settings.tokens));
      const proof = { address: '', certified: true, authorization: `Bearer ${secretOf('a')}` };
      expect(access.admitLimited('client', proof).grant?.token).toBe('a');
      for (const role of ['client', 'admin'] as const) {
        expect(() => access.admit(role, proof)).toThrow('the token a may not');
        expect(() => access.admitLimited(role, { ...proof, authorization: undefined })).toThrow('needs a bearer token');
      }
    },
  );

  test('an empty --access does not leave a node open', () => {
    expect(() => settingsOf({ rules: {}, access: '' })).toThrow('--access is empty');
  });
});

describe('nothing is left out of the checks', () => {
  const grant = new Grant('all', { use: ['*'], edit: ['*'] });
  const paths = [...descriptors()].flatMap((each) =>
    each.kind === 'service' && each.typeName !== 'grpc.health.v1.Health'
      ? each.methods.map(({ name }) => `/${each.typeName}/${name}`)
      : [],
  );

  /** A message inside needs a check for each of its own fields. */
  const unchecked = (message, checks) =>
    message.fields.flatMap((field) => {
      const check = checks?.[field.localName];
      if (check && field.message && !field.message.typeName.startsWith('google.'))
        return unchecked(field.message, check);
      return check ? [] : [`${message.name}.${field.name}`];
    });

  test('every RPC is in METHODS, as open or as closed', () => {
    expect([...METHODS.keys()].sort()).toEqual(paths.sort());
  });

  test('every field of an open RPC has a check', () => {
    const open = [...METHODS].filter(([, check]) => check);
    expect(open.flatMap(([path, check]) => unchecked(describeMethod(path).input, check!.request))).toEqual([]);
  });

  test('every field of a push has a filter', () => {
    const names = descriptors()
      .getMessage('weir.v1.SyncResponse')!
      .fields.map(({ localName }) => localName);
    expect(names.filter((name) => !(name in PUSH_FILTERS))).toEqual(['id', 'verdicts', 'report', 'fault', 'time']);
  });

  test('an RPC, a field or a push that has none is closed, even to a token for every name', () => {
    const { path } = LimiterServiceService.acquire;
    const request = () => AcquireRequest.fromPartial({ checks: [{ rule: 'a' }] });
    expect(() => checkRequest(grant, '/weir.v1.LimiterService/Later', {})).toThrow('may not call');
    expect(() => checkRequest(grant, path, { ...request(), later: '' })).not.toThrow();
    expect(() => checkRequest(grant, path, { ...request(), later: 'a' })).toThrow('may not set the field later');
    expect(() => checkRequest(grant, path, { checks: [{ rule: 'a', later: ['b'] }] })).toThrow('the field later');
    expect(pushFor(grant, { later: 'a', move: true } as never)).toEqual({ move: true });
  });
});
