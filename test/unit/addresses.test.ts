import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { parseIp, parsePlainIpv4 } from '../../core/policies/address.js';
import { splitHostPort } from '../../core/text/host-port.js';
import { embed } from '../../server/index.js';
import { parseAddress } from '../../server/support/address.js';
import { request } from '../rig/gate.js';

test.each([
  ['weir.internal:80', 'weir.internal', 80],
  ['weir.internal', 'weir.internal', 7],
  ['[::1]:0', '::1', 0],
  ['[::1]', '::1', 7],
  [':80', '127.0.0.1', 80],
  [' 80 ', '127.0.0.1', 80],
])('%j is host %s and port %i', (text, host, port) => {
  expect(parseAddress(text, '--address', 7)).toEqual({ host, port });
});

test.each(['a:', 'a:65536', '::1', 'a b:80', 'http://a:80'])('%j is no address', (text) => {
  expect(splitHostPort(text)).toBeUndefined();
  expect(() => parseAddress(text, '--address', 7)).toThrow(`--address must be HOST:PORT, not "${text}"`);
});

test('with no default, a host needs its port', () => {
  expect(() => parseAddress('localhost', '--listen')).toThrow('--listen must be HOST:PORT');
});

const TRANSLATED = ['64:ff9b::192.0.2.33', '[64:FF9B::c000:221]:80', '64:ff9b:1:5::192.0.2.33', '::ffff:0:c000:221'];
const TUNNELLED = ['2002:c000:221:ff00::1', '2001:0:4136:e378:8000:63bf:3fff:fdde', '::c000:221'];

test.each([...TRANSLATED, ...TUNNELLED])('%s has the key of its IPv4 address', (text) => {
  expect(parseIp(text).key).toBe('192.0.2.33');
});

test.each([
  ['::1', '::/56'],
  ['2001:db8::192.0.2.33', '2001:db8::/56'],
  ['64:ff9b:1:0:c0:2:2100:0', '64:ff9b:1:0:c0:2:2100:0'],
])('%s has the key %s', (text, key) => {
  expect(parseIp(text).key).toBe(key);
});

test('an IPv4 range denies every form, and allows only those that a translator wrote', async () => {
  const policy = (fields) => ({ trustedProxies: 'none', limits: [{ rule: 'none', by: 'ip' }], ...fields });
  const weir = await embed({
    limits: { none: { limit: 0, per: '1h', overrides: { '64:ff9b::/56': { limit: 0 } } } },
    policies: {
      deny: policy({ deny: '192.0.2.0/24' }),
      allow: policy({ allow: '192.0.2.0/24' }),
      prefix: policy({ deny: ['64:ff9b::/96', '2002::/16'] }),
    },
  });
  onTestFinished(() => weir.close());
  const statuses = (policy, list) =>
    Promise.all(list.map(async (address) => (await weir.gate(request('/', { address }), { policy })).status));
  expect(await statuses('deny', [...TRANSLATED, ...TUNNELLED])).toEqual(Array(7).fill(403));
  expect(await statuses('allow', [...TRANSLATED, ...TUNNELLED])).toEqual([200, 200, 200, 200, 429, 429, 429]);
  expect(await statuses('prefix', [TRANSLATED[0], TUNNELLED[0], '192.0.2.33'])).toEqual([403, 403, 429]);
});

test('the quick reading of IPv4 agrees with the full one', () => {
  const part = fc.oneof(fc.nat(255), fc.nat(255), fc.constantFrom('00', '010', '256', '999', ''));
  const text = fc.tuple(fc.constantFrom('', '::ffff:'), fc.array(part, { minLength: 3, maxLength: 5 }));
  const property = fc.property(text, ([lead, parts]) => {
    const quick = parsePlainIpv4(lead + parts.join('.'));
    if (quick) expect(quick).toEqual(parseIp(lead + parts.join('.')));
    else expect(parts.length === 4 && parts.every(Number.isInteger)).toBe(false);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
