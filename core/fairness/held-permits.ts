import type { Line, Tenant } from './line.js';

/** Which tenant holds a contended key's permits. A permit is known by the time that the store charged it. */
export class HeldPermits {
  /** The oldest first. */
  private readonly byTime = new Map<number, { readonly takenAt: number; readonly holders: Map<Tenant, number> }>();

  constructor(private readonly line: Line) {}

  add(tenant: Tenant, permits: number, chargedAt: number, now: number): void {
    if (!this.byTime.has(chargedAt)) this.byTime.set(chargedAt, { takenAt: now, holders: new Map() });
    const { holders } = this.byTime.get(chargedAt)!;
    holders.set(tenant, (holders.get(tenant) ?? 0) + permits);
    this.line.hold(tenant, permits);
  }

  /** A release that names no tenant comes off any who took a permit at that time. Gives the one that it came off. */
  remove(name: string, permits: number, chargedAt: number): Tenant | undefined {
    const holders = this.byTime.get(chargedAt)?.holders;
    if (holders === undefined) return undefined;
    const all = [...holders.keys()];
    const tenant = all.find((each) => each.name === name) ?? all[0]!;
    const held = holders.get(tenant)!;
    this.line.hold(tenant, -Math.min(held, permits));
    if (held > permits) holders.set(tenant, held - permits);
    else holders.delete(tenant);
    if (holders.size === 0) this.byTime.delete(chargedAt);
    return tenant;
  }

  /** Forgets those that were not renewed. */
  expire(now: number): void {
    for (const [chargedAt, { takenAt, holders }] of this.byTime) {
      if (now - takenAt < this.line.limit.perMs) return;
      for (const [tenant, permits] of holders) this.line.hold(tenant, -permits);
      this.byTime.delete(chargedAt);
    }
  }
}
