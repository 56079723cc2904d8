import { connect } from '../../client/index.js';
import type { Client } from '../../client/weir.js';
import { steadyNow } from '../../runtime/clock.js';

const arrivedAt = new Map<number, number[]>();

export async function open(addresses: readonly string[], rule: string, key: string): Promise<void> {
  for (const address of addresses) {
    const weir = (await connect(address, { connectTimeoutMs: 10_000 })) as Client;
    const setRules = weir.setRules.bind(weir);
    weir.setRules = (rules, final): void => {
      setRules(rules, final);
      const { limit } = rules.limitFor(rule, key);
      arrivedAt.set(limit, [...(arrivedAt.get(limit) ?? []), steadyNow()]);
    };
  }
}

/** By the key's limit, when each client had put it in force. */
export function arrivals(): Map<number, number[]> {
  return arrivedAt;
}
