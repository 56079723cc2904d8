import ipaddr from 'ipaddr.js';
import { embeddedIpv4, isLocalNat64 } from './embedded-ipv4.js';

type Ip = ipaddr.IPv4 | ipaddr.IPv6;

/** One subscriber commonly holds a whole /56. */
const IPV6_KEY_BYTES = 7;
const LONGEST_TEXT = 80;
/** Keeps IPv4 addresses outside every IPv6 range. */
const IPV4_MARK = 1n << 96n;
const IPV4_BASE = IPV4_MARK << 32n;
const DOTTED = /^(?:::ffff:)?(0|[1-9]\d{0,2})\.(0|[1-9]\d{0,2})\.(0|[1-9]\d{0,2})\.(0|[1-9]\d{0,2})$/;

export interface Address {
  /** The same for each spelling, and for all of an IPv6 /56. */
  readonly key: string;
  readonly bits: bigint;
  /** The IPv4 address that an IPv6 address stands for. */
  readonly ipv4?: { readonly bits: bigint; readonly tunnelled: boolean };
}

export interface Range {
  readonly hostBits: bigint;
  readonly network: bigint;
}

/** Strict about IPv4, where the library would also read `1` or `010.1`. */
function strictIp(text: string): Ip | undefined {
  return ipaddr.IPv4.isValidFourPartDecimal(text) || ipaddr.IPv6.isValid(text) ? ipaddr.process(text) : undefined;
}

function bitsOf(ip: Ip): bigint {
  return ip.toByteArray().reduce((bits, byte) => (bits << 8n) | BigInt(byte), ip.kind() === 'ipv4' ? IPV4_MARK : 0n);
}

function subnetKey(ip: Ip): string {
  return `${ipaddr.fromByteArray(ip.toByteArray().fill(0, IPV6_KEY_BYTES))}/56`;
}

/** Whether the text has the form of a caller's key. */
export function isAddressKey(text: string): boolean {
  const host = text.replace(/\/56$/, '');
  return host === text
    ? parseIp(text)?.key === text
    : ipaddr.IPv6.isValid(host) && subnetKey(ipaddr.parse(host)) === text;
}

/** Most addresses are plain IPv4, which the library takes several microseconds to read. */
export function parsePlainIpv4(text: string): Address | undefined {
  const parts = DOTTED.exec(text);
  if (parts === null) return undefined;
  const [a, b, c, d] = [Number(parts[1]), Number(parts[2]), Number(parts[3]), Number(parts[4])];
  if ((a | b | c | d) > 255) return undefined;
  // The key is made anew, since a slice of a header would keep all of it alive.
  return { key: [a, b, c, d].join('.'), bits: IPV4_BASE | BigInt(((a * 256 + b) * 256 + c) * 256 + d) };
}

/** Reads an address as sockets and proxies give it, and drops any port or zone. */
export function parseIp(text: string): Address | undefined {
  if (text.length > LONGEST_TEXT) return undefined;
  const host = /^\[(.*)\](?::\d+)?$|^(.*\.\d+):\d+$/.exec(text);
  const ip = strictIp((host?.[1] ?? host?.[2] ?? text).replace(/%.*/, ''));
  if (ip === undefined) return undefined;
  const bits = bitsOf(ip);
  if (ip instanceof ipaddr.IPv4) return { key: `${ip}`, bits };
  const inner = embeddedIpv4(ip);
  if (inner) return { key: `${inner.ip}`, bits, ipv4: { bits: bitsOf(inner.ip), tunnelled: inner.tunnelled } };
  return { key: isLocalNat64(ip) ? `${ip}` : subnetKey(ip), bits };
}

/** Reads a CIDR range, or one address. */
export function parseRange(text: string): Range | undefined {
  const [, host = '', prefix] = /^([^/]{1,80})(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const ip = strictIp(host);
  const width = host.includes(':') ? 128 : 32;
  const hostBits = width - Number(prefix ?? width);
  if (ip === undefined || hostBits < 0 || (ip.kind() === 'ipv4' && hostBits > 32)) return undefined;
  return { hostBits: BigInt(hostBits), network: bitsOf(ip) >> BigInt(hostBits) };
}

/** A look-up takes one step for each length of prefix, however many ranges there are. */
export class Ranges {
  private readonly networks = new Map<bigint, Set<bigint>>();

  /** Entries that are not ranges are left out. */
  constructor(entries: readonly string[]) {
    for (const range of entries.map(parseRange)) {
      if (range) this.networks.set(range.hostBits, (this.networks.get(range.hostBits) ?? new Set()).add(range.network));
    }
  }

  get empty(): boolean {
    return this.networks.size === 0;
  }

  /** For a list that grants something. Nothing vouches for the IPv4 address that a tunnel names, so it is left out. */
  has({ bits, ipv4 }: Address): boolean {
    return this.covers(bits) || (ipv4?.tunnelled === false && this.covers(ipv4.bits));
  }

  /** For a list that denies. */
  hasAnyFormOf({ bits, ipv4 }: Address): boolean {
    return this.covers(bits) || (ipv4 !== undefined && this.covers(ipv4.bits));
  }

  private covers(bits: bigint): boolean {
    for (const [hostBits, networks] of this.networks) if (networks.has(bits >> hostBits)) return true;
    return false;
  }
}
