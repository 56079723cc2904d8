import type { Line, Tenant } from './line.js';

/** A permit that was held for a third of `expiresAfter`, which is one renewal, weighs as much as one that is held now. */
const EXPIRY_UNITS = 3;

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
  remove(name: string, permits: number, chargedAt: number, now: number): Tenant | undefined {
    const taken = this.byTime.get(chargedAt);
    if (taken === undefined) return undefined;
    const { holders, takenAt } = taken;
    const all = [...holders.keys()];
    const tenant = all.find((each) => each.name === name) ?? all[0]!;
    const held = holders.get(tenant)!;
    this.release(tenant, Math.min(held, permits), now - takenAt);
    if (held > permits) holders.set(tenant, held - permits);
    else holders.delete(tenant);
    if (holders.size === 0) this.byTime.delete(chargedAt);
    return tenant;
  }

  /** Forgets those that were not renewed. */
  expire(now: number): void {
    for (const [chargedAt, { takenAt, holders }] of this.byTime) {
      if (now - takenAt < this.line.limit.perMs) return;
      for (const [tenant, permits] of holders) this.release(tenant, permits, now - takenAt);
      this.byTime.delete(chargedAt);
    }
  }

  /** The time counts too, so that a tenant whose one call takes more than its share has it for only part of the time. */
  private release(tenant: Tenant, permits: number, heldMs: number): void {
    this.line.hold(tenant, -permits);
    this.line.adjust(tenant, permits * EXPIRY_UNITS * Math.min(1, heldMs / this.line.limit.perMs));
  }
}
