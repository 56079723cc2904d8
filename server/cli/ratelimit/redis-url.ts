import { invalid } from '../../../core/input.js';
import { commaList } from '../../access/settings.js';
import type { Variables } from './variables.js';

/** A login is PASSWORD or USER:PASSWORD. */
function loginOf(text: string): [user: string, password: string] {
  const colon = text.indexOf(':');
  return [encodeURIComponent(text.slice(0, Math.max(0, colon))), encodeURIComponent(text.slice(colon + 1))];
}

/** The `--redis` URL that envoyproxy/ratelimit's variables stand for. No error repeats them, as they hold passwords. */
export function redisUrlOf(variables: Variables): string {
  const addresses = commaList(variables.text('REDIS_URL'));
  if (addresses.length === 0) throw invalid('give REDIS_URL as HOST:PORT');
  variables.choice('REDIS_SOCKET_TYPE', ['tcp', 'tcp4', 'tcp6']);
  if (addresses[0]!.startsWith('/')) throw invalid('REDIS_URL must be HOST:PORT; Weir cannot use a Unix socket');
  const type = variables.choice('REDIS_TYPE', ['single', 'sentinel', 'cluster']);
  const primary = type === 'sentinel' ? addresses.shift() : undefined;
  if (addresses.length === 0) throw invalid('with REDIS_TYPE=sentinel, REDIS_URL must be NAME,HOST:PORT,...');
  if (type === 'single' && addresses.length > 1)
    throw invalid('REDIS_URL has several addresses; set REDIS_TYPE to sentinel or cluster');

  // Each address may itself be a URL, with a login and a database.
  const parts = addresses.map((address) => /^(?:(rediss?):\/\/)?(.*@)?([^/?]*)(.*)$/s.exec(address)!);
  const [, given, ownLogin = '', , rest] = parts[0]!;
  const scheme = variables.flag('REDIS_TLS') || given === 'rediss' ? 'rediss' : 'redis';
  const auth = variables.text('REDIS_AUTH');
  const servers = (auth ? `${loginOf(auth).join(':')}@` : ownLogin) + parts.map(([, , , host]) => host).join();
  if (type === 'single') return `${scheme}://${servers}${rest}`;
  if (type === 'cluster') return `${scheme}+cluster://${servers}${rest}`;
  const [user, password] = loginOf(variables.text('REDIS_SENTINEL_AUTH') ?? '');
  const query = password && `?${user && `sentinelUsername=${user}&`}sentinelPassword=${password}`;
  return `${scheme}+sentinel://${servers}/${primary}${rest}${query}`;
}
