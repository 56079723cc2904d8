import { parseIp, parsePlainIpv4, Ranges } from '../../core/policies/address.js';
import { listOf, type PolicySpec } from '../../core/policies/spec.js';
import type { RequestView } from './request-view.js';

const MAX_REMEMBERED = 10_000;
const FEW = 256;
const MAX_HOPS = 32;

/** What a policy makes of an address. */
export interface ClientAddress {
  readonly key: string;
  readonly trusted: boolean;
  readonly allowed: boolean;
  readonly denied: boolean;
}

/** Of a Unix socket, or one that has closed. All such callers share a key. */
export const UNKNOWN: ClientAddress = { key: 'unknown', trusted: false, allowed: false, denied: false };

/** Finds the address behind a policy's trusted proxies. */
export class ClientAddresses {
  private readonly proxies: Ranges;
  private readonly allow: Ranges;
  private readonly deny: Ranges;
  /** Reading an address costs more than all the rest of a leased decision. */
  private readonly remembered = new Map<string, ClientAddress>();
  /** The allow or deny list has a range. */
  readonly listed: boolean;

  constructor({ trustedProxies, allow, deny }: PolicySpec) {
    this.proxies = new Ranges(listOf(trustedProxies));
    this.allow = new Ranges(listOf(allow));
    this.deny = new Ranges(listOf(deny));
    this.listed = !(this.allow.empty && this.deny.empty);
  }

  /** Each proxy appends its own peer, so the list is believed from the right, for as long as proxies wrote it. */
  of(view: RequestView): ClientAddress {
    let caller = this.read(view.request.address ?? '');
    if (!caller.trusted) return caller;
    const hops = view.header('x-forwarded-for') ?? '';
    for (let end = hops.length, n = 0; caller.trusted && end > 0 && n < MAX_HOPS; n++) {
      const comma = hops.lastIndexOf(',', end - 1);
      const hop = hops.slice(comma + 1, end).trim();
      if (hop !== '') caller = this.read(hop);
      end = comma;
    }
    return caller;
  }

  private read(text: string): ClientAddress {
    const known = this.remembered.get(text);
    if (known) return known;
    const plain = parsePlainIpv4(text);
    const address = plain ?? parseIp(text);
    if (address === undefined) return UNKNOWN;
    const caller = {
      key: address.key,
      trusted: this.proxies.has(address),
      allowed: this.allow.has(address),
      denied: this.deny.hasAnyFormOf(address),
    };
    // With many callers, keeping each would cost more than reading it again.
    if (plain && !caller.trusted && this.remembered.size >= FEW) return caller;
    if (this.remembered.size >= MAX_REMEMBERED) this.remembered.clear();
    // A slice would keep its whole header alive.
    this.remembered.set(Buffer.from(text).toString(), caller);
    return caller;
  }
}
