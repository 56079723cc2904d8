// Models the one difference in counting. That service charges a plain cost that it refuses, so that is taken out of
// its Redis again, and out of what its answer says remains. Nothing here reads Weir's answers.
import type { Redis } from 'ioredis';
import { parseDuration } from '../../core/text/duration.js';
import { UNITS } from '../../server/config/envoy/units.js';
import type { EnvoyCaller, JsonAnswer, JsonDescriptor, JsonRequest } from '../../test/rig/envoy.js';

interface Counter {
  /** Its name in Redis, less the window's start. */
  readonly prefix: string;
  readonly limit: number;
}

const SECONDS = new Map(UNITS.map(({ name, per }) => [name.toUpperCase(), parseDuration(per) / 1000]));

const idOf = (domain: string, { entries, limit }: JsonDescriptor): string => JSON.stringify([domain, entries, limit]);
const costsOf = ({ descriptors, hitsAddend }: JsonRequest): number[] =>
  descriptors.map((descriptor) => descriptor.hitsAddend ?? (hitsAddend || 1));

export class Ledger {
  private readonly counters = new Map<string, Counter | undefined>();

  constructor(private readonly redis: Redis) {}

  /** Learns each descriptor's counter by sending it alone, and leaves Redis empty. */
  async survey(peer: EnvoyCaller, requests: readonly JsonRequest[]): Promise<void> {
    for (const { domain, descriptors } of requests) {
      for (const descriptor of descriptors) {
        if (domain === '' || this.counters.has(idOf(domain, descriptor))) continue;
        await this.redis.flushall();
        const { statuses } = await peer.grpc({ domain, descriptors: [descriptor] });
        const prefix = (await this.redis.keys('*'))[0]?.replace(/\d+$/, '');
        const limit = statuses![0]!.currentLimit?.requestsPerUnit ?? 0;
        this.counters.set(idOf(domain, descriptor), prefix === undefined ? undefined : { prefix, limit });
      }
    }
    await this.redis.flushall();
  }

  /**
   * Two cases in which charging refusals changes a verdict within one request, so that no refund can undo it:
   * one counter at two costs, and a cost of 0 on a limit of 0.
   */
  canModel(request: JsonRequest): boolean {
    const [counters, costs] = [this.countersOf(request), costsOf(request)];
    return counters.every((counter, i) => {
      if (counter === undefined) return true;
      const first = counters.findIndex((other) => other?.prefix === counter.prefix);
      return costs[first] === costs[i] && (counter.limit > 0 || costs[i]! > 0);
    });
  }

  /** Call it right after the service has given `answer`, which it corrects. */
  async refund(request: JsonRequest, answer: JsonAnswer, second: number): Promise<void> {
    const [counters, costs] = [this.countersOf(request), costsOf(request)];
    const refused = answer.overallCode === 'OVER_LIMIT';
    const charges = (answer.statuses ?? []).flatMap((status, i) => {
      if (status.currentLimit === undefined) return [];
      const period = SECONDS.get(status.currentLimit.unit!)!;
      return [{ status, ...counters[i]!, name: counters[i]!.prefix + (second - (second % period)), cost: costs[i]! }];
    });
    if (charges.some(({ cost }) => cost > 1)) return;
    for (const name of new Set(charges.map((charge) => charge.name))) {
      const same = charges.filter((charge) => charge.name === name);
      const { cost, limit } = same[0]!;
      const before = Number(await this.redis.get(name)) - cost * same.length;
      const fitting = same.filter((_, i) => before + cost * (i + 1) <= limit);
      await this.redis.decrby(name, cost * (same.length - (refused ? 0 : fitting.length)));
      if (refused && limit > before) for (const { status } of fitting) status.limitRemaining = limit - before;
    }
  }

  private countersOf({ domain, descriptors }: JsonRequest): (Counter | undefined)[] {
    return descriptors.map((descriptor) => this.counters.get(idOf(domain, descriptor)));
  }
}
