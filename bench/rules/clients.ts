import { connect } from '../../client/index.js';
import type { Client } from '../../client/weir.js';
import { SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import { steadyNow } from '../../runtime/clock.js';

export interface Arrival {
  readonly at: number;
  /** Of the push, and the time that the client took to apply it. */
  readonly bytes: number;
  readonly applyMs: number;
}

const arrived = new Map<number, Arrival[]>();

export async function open(addresses: readonly string[], rule: string, key: string): Promise<void> {
  for (const address of addresses) {
    const weir = (await connect(address, { connectTimeoutMs: 10_000 })) as Client;
    const [setRules, follow] = [weir.setRules.bind(weir), weir.follow.bind(weir)];
    let limit: number | undefined;
    weir.setRules = (rules, final): void => {
      setRules(rules, final);
      ({ limit } = rules.limitFor(rule, key));
    };
    weir.follow = (push): void => {
      const startedAt = steadyNow();
      follow(push);
      if (limit === undefined) return;
      const at = steadyNow();
      const bytes = SyncResponse.encode(push as SyncResponse).finish().length;
      arrived.set(limit, [...(arrived.get(limit) ?? []), { at, bytes, applyMs: at - startedAt }]);
      limit = undefined;
    };
  }
}

/** By the key's limit, when each client had put it in force. */
export function arrivals(): Map<number, Arrival[]> {
  return arrived;
}
