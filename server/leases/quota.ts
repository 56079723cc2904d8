import { LEASE_LIFETIME_MS, MAX_LEASES } from '../../core/leases/terms.js';

/** Holds each client to the leases that the SDK allows itself, so that one cannot fill an owner's memory. */
export class LeaseQuota {
  /** For each client, when it last renewed each of its keys. */
  private readonly clients = new Map<string, Map<string, number>>();

  /** Notes a renewal. False if it asks for one lease too many. */
  admits(client: string, id: string, release: boolean, now: number): boolean {
    let renewed = this.clients.get(client);
    if (release) {
      renewed?.delete(id);
      return true;
    }
    if (renewed === undefined) {
      renewed = new Map();
      this.clients.set(client, renewed);
    }
    if (renewed.size >= MAX_LEASES && !renewed.has(id)) return false;
    renewed.set(id, now);
    return true;
  }

  expire(now: number): void {
    for (const [client, renewed] of this.clients) {
      for (const [id, at] of renewed) if (now - at > LEASE_LIFETIME_MS) renewed.delete(id);
      if (renewed.size === 0) this.clients.delete(client);
    }
  }
}
