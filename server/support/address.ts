import { isIP, isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';
import { quote } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import { splitHostPort } from '../../core/text/host-port.js';

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** A port alone means loopback. A host alone is taken only with a `defaultPort`. */
export function parseAddress(text: string, name: string, defaultPort?: number): Address {
  const parts = splitHostPort(text.trim().replace(/^\d+$/, ':$&'));
  const port = parts && (parts.port ?? defaultPort);
  if (port === undefined) throw invalid(`${name} must be HOST:PORT, not ${quote(text)}`);
  return { host: parts?.host ?? '127.0.0.1', port };
}

export function formatAddress({ host, port }: Address): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

export function isWildcard({ host }: Address): boolean {
  return host === '0.0.0.0' || host === '::';
}

export function isLoopback({ host }: Pick<Address, 'host'>): boolean {
  return host.toLowerCase() === 'localhost' || (isIP(host) !== 0 && ipaddr.process(host).range() === 'loopback');
}
