import { isIP, isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';
import { quote } from '../core/error.js';
import { invalid } from '../core/input.js';

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** A port alone means loopback. */
export function parseAddress(text: string, name: string): Address {
  const match = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(text.trim());
  if (match === null || Number(match[3]) > 65_535) throw invalid(`${name} must be HOST:PORT, not ${quote(text)}`);
  return { host: match[1] ?? (match[2] || '127.0.0.1'), port: Number(match[3]) };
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
