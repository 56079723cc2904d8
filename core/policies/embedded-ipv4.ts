// IPv6 addresses that stand for an IPv4 caller. Keyed by /56, many callers would share a key, or one would have many.
import ipaddr from 'ipaddr.js';

export interface Embedded {
  readonly ip: ipaddr.IPv4;
  /** The caller wrote it, and not a translator in front of the service. */
  readonly tunnelled: boolean;
}

const within = (cidr: string): ((ip: ipaddr.IPv6) => boolean) => {
  const range = ipaddr.IPv6.parseCIDR(cidr);
  return (ip) => ip.match(range);
};

const isNat64 = within('64:ff9b::/96');
const isSiit = within('::ffff:0:0:0/96');
const isCompatible = within('::/96');
const isTeredo = within('2001::/32');
const is6to4 = within('2002::/16');
/** A network may take a prefix of any length from this range, and the length decides where the IPv4 address is. */
export const isLocalNat64: (ip: ipaddr.IPv6) => boolean = within('64:ff9b:1::/48');

export function embeddedIpv4(ip: ipaddr.IPv6): Embedded | undefined {
  const bytes = ip.toByteArray();
  const last = bytes.slice(12);
  // Under any prefix shorter than /96, the last three bytes are zero.
  const translated = isNat64(ip) || isSiit(ip) || (isLocalNat64(ip) && last.slice(1).some(Boolean));
  if (translated) return { ip: new ipaddr.IPv4(last), tunnelled: false };
  // `::1` is no IPv4 address.
  if (isCompatible(ip) && last[0] !== 0) return { ip: new ipaddr.IPv4(last), tunnelled: true };
  if (isTeredo(ip)) return { ip: new ipaddr.IPv4(last.map((byte) => byte ^ 0xff)), tunnelled: true };
  return is6to4(ip) ? { ip: new ipaddr.IPv4(bytes.slice(2, 6)), tunnelled: true } : undefined;
}
