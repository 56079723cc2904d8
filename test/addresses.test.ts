import { expect, test } from 'vitest';
import { splitHostPort } from '../core/host-port.js';
import { parseAddress } from '../server/address.js';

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
