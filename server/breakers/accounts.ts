import { Breaker } from '../../core/breakers/breaker.js';
import { surplus } from '../../core/breakers/surplus.js';
import { counterId } from '../../core/limits/step.js';
import type { BreakerId } from '../../proto/gen/weir/v1/limiter.js';
import type { ClusterView } from '../cluster/view.js';
import type { BreakerStates } from './states.js';

const MAX_ACCOUNTS = 100_000;

/** What a node keeps in memory for one key of a breaker that it judges. */
export interface Account {
  readonly id: BreakerId;
  readonly breaker: Breaker;
  readonly createdAt: number;
  /** When this node last judged it without owning it. */
  stoodInAt: number;
  /** Until then, failures already counted may trip it with no further report. 0 if it has never had one. */
  watchUntil: number;
  /** When an operator last set every key of this breaker. */
  resetAt: number;
  /** The window's counts when the breaker last opened, since opening empties the window. */
  trippedOn?: { calls: number; failures: number };
}

/** A bounded table of accounts. `BreakerStates` has the states, so forgetting an account loses only its window. */
export class Accounts {
  private readonly byId = new Map<string, Account>();
  private readonly dateOf = (now: number): number => this.view.clock.at(now);

  constructor(
    private readonly view: ClusterView,
    private readonly breakerStates: BreakerStates,
  ) {}

  has({ name, key }: BreakerId): boolean {
    return this.byId.has(counterId(name, key));
  }

  /** Made if need be, and brought up to date with the rules and the shared state. Undefined if no rule has the name. */
  get(id: BreakerId, now: number): Account | undefined {
    const rule = this.view.rules.breakers.get(id.name);
    if (rule === undefined) return undefined;
    const name = counterId(id.name, id.key);
    let account = this.byId.get(name);
    if (account === undefined) {
      if (this.byId.size >= MAX_ACCOUNTS) this.makeRoom();
      account = {
        id,
        breaker: new Breaker(rule, this.dateOf),
        createdAt: now,
        stoodInAt: 0,
        watchUntil: 0,
        resetAt: 0,
      };
      this.byId.set(name, account);
    }
    account.breaker.rule = rule;
    account.breaker.adopt(this.breakerStates.stateOf(id));
    // Only an operator's command gives a state with no key and no trips. It empties the window of every key.
    const unkeyed = this.breakerStates.ownStateOf({ name: id.name, key: '' });
    if (unkeyed.trips === 0 && unkeyed.since > account.resetAt) {
      account.resetAt = unkeyed.since;
      account.breaker.window.clear();
    }
    return account;
  }

  /**
   * The `most` breakers with calls, those that are not closed first, then by their failures and their calls. An open one has
   * the calls that tripped it.
   */
  busiest(most: number, now: number): { id: BreakerId; calls: number; failures: number; openClients: string[] }[] {
    const called = [];
    for (const { id, breaker, trippedOn } of this.byId.values()) {
      const { window } = breaker;
      if (window.counts.calls > 0) window.trim(now);
      const tripped = trippedOn && ['open', 'half-open'].includes(this.breakerStates.stateOf(id).name);
      const { calls, failures } = tripped ? trippedOn : window.counts;
      if (calls > 0 && this.view.rules.breakers.has(id.name))
        called.push({ id, calls, failures, window, rank: tripped ? 0 : 1 });
    }
    return called
      .sort((a, b) => a.rank - b.rank || b.failures - a.failures || b.calls - a.calls)
      .slice(0, most)
      .map(({ id, calls, failures, window }) => ({ id, calls, failures, openClients: window.openClients(now) }));
  }

  /** Forgets the accounts whose clients have all long been silent. */
  sweep(now: number): void {
    for (const [name, account] of this.byId) if (!account.breaker.window.sweep(now)) this.byId.delete(name);
  }

  /** Forgets a tenth, from the breakers that have most: the oldest, and first those that have never had a failure. */
  private makeRoom(): void {
    const byBreaker = new Map<string, Account[]>();
    for (const account of this.byId.values()) {
      const { name } = account.id;
      if (!byBreaker.get(name)?.push(account)) byBreaker.set(name, [account]);
    }
    const spare = surplus([...byBreaker.values()], 0.9 * MAX_ACCOUNTS, ({ watchUntil }) => watchUntil === 0);
    for (const { id } of spare) this.byId.delete(counterId(id.name, id.key));
  }
}
