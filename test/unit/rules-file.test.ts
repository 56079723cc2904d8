import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { Rules } from '../../core/rules/rules.js';
import { MAX_FILE_BYTES, parseRules } from '../../server/config/parse.js';
import { rulesFile, WEIR } from '../rig/servers.js';

const EXAMPLE = readFileSync('examples/weir.yaml', 'utf8');
const read = (text) => parseRules(text, 'weir.yaml');
/** A rule whose first field is on line 3. */
const api = (...fields) => `limits:\n  api:\n${fields.map((field) => `    ${field}\n`).join('')}`;
const valid = (...fields) => api('limit: 5', 'per: 1s', ...fields);
const compiled = (text, key = '') => new Rules(read(text)).limitFor('api', key);
const weir = (...args) => spawnSync(process.execPath, [WEIR, 'rules', ...args], { encoding: 'utf8' });
const many = (count, line) => `limits:\n${Array.from({ length: count }, (_, i) => `  ${line(i)}\n`).join('')}`;

test.each([
  ['', 1, 'the file is empty'],
  ['- a', 1, 'must be a mapping'],
  ['limts: {}', 1, 'limts is not a known field'],
  [api('per: 1s'), 2, 'limit is missing'],
  [api('limit: -1', 'per: 1s'), 3, 'must be a whole number'],
  [api('limit: 1.5', 'per: 1s'), 3, 'not 1.5'],
  [api('limit: 1.000', 'per: 1s'), 3, 'not "1.000"'],
  [api('limit: 1e13', 'per: 1s'), 3, 'to 1000000000000'],
  ['limits:\n  api: { limit: 1,000, per: 1s }', 2, 'a comma ends a number'],
  ['limits:\n  api: { limit:5, per: 1s }', 2, 'a space after the colon'],
  [api('limit: 5', 'per: 60'), 4, 'a duration with its unit'],
  [api('limit: 5', 'per: 0s'), 4, 'from 1ms'],
  [api('limit: 5', 'per: 1M'), 4, 'ambiguous'],
  [api('limit: 5', 'per: 1 month'), 4, 'ambiguous'],
  [api('limit: 5', 'per: month'), 4, 'ambiguous'],
  [api('limit: 5', 'per: soon'), 4, 'not "soon"'],
  [api('limit: 5', 'per:\u00a01s'), 4, 'no-break space'],
  [valid('\u00a0\u00a0burst: 1'), 5, 'no-break space'],
  [valid('burst:'), 5, 'burst is empty'],
  [valid('brust: 5'), 5, 'brust is not a known field'],
  [valid('limit: 6'), 5, '"limit" is given twice'],
  [valid('Limit: 6'), 5, 'repeats limit'],
  [valid('algorithm: gcra'), 5, 'one of token-bucket'],
  [valid('algorithm: fixed-window', 'burst: 5'), 6, 'not to fixed-window'],
  [valid('algorithm: sliding-log', 'mode: leased'), 6, 'not to sliding-log'],
  [valid('overrides:', '  a: { limit: 1 }', '  b: { limit: x }'), 7, 'overrides.b.limit must be'],
  [valid('overrides:', '  __proto__: { limit: 1 }'), 6, 'reserved name'],
  [valid('overrides:', '  caf\ufffd: { limit: 1 }'), 6, 'UTF-8'],
  [Buffer.from(`\ufeff${valid()}`, 'utf16le').toString(), 1, 'UTF-8'],
  [valid('burst: *nowhere'), 5, 'nowhere'],
  ['limits:\n  "a:b": { limit: 1, per: 1s }', 2, 'not a valid name'],
  ['limits:\n\tapi: {}', 2, 'Tabs'],
  [`${valid()}---\n${valid()}`, 5, 'more than one YAML document'],
  [`limits: ${'['.repeat(200)}${']'.repeat(200)}`, 1, 'nested more than'],
])('%j is refused at line %i: %s', (text, line, cause) => {
  expect(() => read(text)).toThrow(cause);
  expect(() => read(text)).toThrow(`weir.yaml:${line}: `);
});

describe('as people type it', () => {
  test.each([
    ['a BOM', `\ufeff${EXAMPLE}`],
    ['CRLF', EXAMPLE.replaceAll('\n', '\r\n')],
    ['CR', EXAMPLE.replaceAll('\n', '\r')],
    ['a document marker', `---\n${EXAMPLE}`],
    ['JSON', JSON.stringify(parse(EXAMPLE), null, '\t')],
  ])('%s changes nothing', (_, text) => expect(read(text)).toEqual(read(EXAMPLE)));

  test.each([
    [['limit: 10,000', 'per: 1 minute'], { limit: 10_000, perMs: 60_000 }],
    [['limit: 10_000', 'per: hour'], { limit: 10_000, perMs: 3_600_000 }],
    [['LIMIT: "5"', 'Per: 1h 30m'], { limit: 5, perMs: 5_400_000 }],
    [['limit: 5', 'per: 1.5S', 'algorithm: Token_Bucket'], { perMs: 1500, algorithm: 'token-bucket', leased: true }],
    [['limit: 5', 'per: 1s', 'on_failure: DENY', 'shadow: yes'], { onFailure: 'deny', shadow: true }],
    [['limit: 5', 'per: 1s', 'warm-up: 2 mins', 'overrides:'], { warmUpMs: 120_000, algorithm: 'sliding-window' }],
  ])('%j', (fields, expected) => expect(compiled(api(...fields))).toMatchObject(expected));

  test('keys stay as typed, and an override inherits what it leaves out', () => {
    const text = valid('overrides:', ...['007', '1.000', 'true', 'null'].map((key) => `  ${key}: { limit: 9 }`));
    for (const key of ['007', '1.000', 'true', 'null']) {
      expect(compiled(text, key)).toMatchObject({ limit: 9, perMs: 1000 });
    }
    for (const key of ['7', '1', '', 'constructor']) expect(compiled(text, key).limit).toBe(5);
  });

  test('an override that turns leases off keeps the bucket', () => {
    const text = valid(
      'mode: leased',
      'overrides:',
      '  a: { mode: exact }',
      '  b: { limit: 9 }',
      '  c: { mode: exact }',
    );
    for (const key of ['a', 'c'])
      expect(compiled(text, key)).toMatchObject({ algorithm: 'token-bucket', leased: false, limit: 5 });
    expect(compiled(text, 'b')).toMatchObject({ leased: true, limit: 9 });
  });

  test('anchors and merges share settings', () => {
    const text = 'limits:\n  base: &base { limit: 5, per: 1m }\n  api: { <<: *base, limit: 7 }';
    expect(compiled(text)).toMatchObject({ limit: 7, perMs: 60_000 });
  });
});

describe('large files', () => {
  test('20,000 rules are read', () => {
    expect(Object.keys(read(many(20_000, (i) => `r${i}: { limit: 5, per: 1s }`)).limits)).toHaveLength(20_000);
  });

  test('only the first faults are shown', () => {
    expect(() => read(many(5000, (i) => `r${i}: { limit: x, per: 1s }`))).toThrow(/^(weir.yaml:\d+: .*(\n|$)){20}$/);
  });

  test('aliases cannot blow a small file up', () => {
    const text = many(30, (i) => `r${i}: &a${i} [${i ? `*a${i - 1}, `.repeat(9) : 1}]`);
    expect(() => read(text)).toThrow(/weir.yaml:\d+: .*alias/);
  });

  test('a long list of overrides cannot be repeated without end', () => {
    const overrides = Array.from({ length: 2000 }, (_, i) => `k${i}: { limit: 1 }`);
    const text = many(4000, (i) => (i ? `r${i}: *a` : `r: &a { limit: 5, per: 1s, overrides: { ${overrides} } }`));
    expect(() => read(text)).toThrow('aliases repeat more than');
  });

  test('too many aliases are refused', () => {
    const text = many(10_002, (i) => (i ? `r${i}: *a` : 'r: &a { limit: 5, per: 1s }'));
    expect(() => read(text)).toThrow('more than 10000 anchors and aliases');
  });
});

describe('weir rules check', () => {
  test('prints the most that each rule admits', () => {
    const file = rulesFile({
      limits: {
        login: { limit: 5, per: '1m', overrides: { 'a\nb': { limit: 9 } } },
        api: { limit: 100, per: '1s', burst: 200, mode: 'exact' },
        daily: { limit: 10, per: '1d', algorithm: 'fixed-window' },
      },
    });
    const { status, stdout } = weir('check', file);
    expect(status).toBe(0);
    expect(stdout.trimEnd().split('\n')).toEqual([
      'login: 5 per 1m, sliding-window; admits at most 5 in any 1m',
      '  key "a\\nb": 9 per 1m, sliding-window; admits at most 9 in any 1m',
      'api: 100 per 1s, token-bucket, burst 200; admits at most 300 in any 1s',
      'daily: 10 per 1d, fixed-window; admits at most 20 in any 1d',
      expect.stringMatching(/^OK: 3 rules/),
    ]);
  });

  test('prints when clients shed calls', () => {
    const { stdout } = weir('check', rulesFile({ system: { cpu: '80%', eventLoopDelay: '50ms', inFlight: 0 } }));
    expect(stdout).toContain(
      'system: each client sheds calls above 80% CPU or an event loop delay of 50ms or 0 calls in flight\n',
    );
  });

  test.each([
    ['a bad', () => rulesFile(api('limit: 5', 'per: soon')), ':4: limits.api.per must be a duration'],
    ['a missing', () => `${rulesFile('')}.gone`, ': ENOENT'],
    ['an oversized', () => rulesFile('#'.repeat(MAX_FILE_BYTES + 1)), ': the file is larger than'],
  ])('fails on %s file', (_, make, cause) => {
    const file = make();
    expect(weir('check', file)).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining(file + cause) });
  });
});

describe('weir rules schema', () => {
  const schema = JSON.parse(weir('schema').stdout);
  const accepts = new Ajv().compile(schema);

  test('prints the published schema', () => expect(schema).toEqual(JSON.parse(readFileSync('weir.schema.json'))));

  test.each([EXAMPLE, api('limit: 5', 'per: 1h 30m'), api('limit: 0', 'per: 1.5 minutes')])('accepts %j', (text) =>
    expect(accepts(parse(text))).toBe(true),
  );

  test.each([
    'limts: {}',
    api('limit: 5'),
    api('limit: -1', 'per: 1s'),
    api('limit: 5', 'per: 60'),
    api('limit: 5', 'per: soon'),
    valid('brust: 5'),
    valid('algorithm: gcra'),
    valid('overrides: { a: { limit: x } }'),
    'limits: { "a:b": { limit: 1, per: 1s } }',
  ])('rejects %j', (text) => expect(accepts(parse(text))).toBe(false));
});
