import { FORGET_MS } from '../../core/breakers/outcome-window.js';
import { type BreakerRule, compileBreaker } from '../../core/breakers/rule.js';
import { surplus } from '../../core/breakers/surplus.js';
import { checkKey } from '../../core/input.js';
import type { Rules } from '../../core/rules/rules.js';
import type { BreakerState } from '../../proto/gen/weir/v1/limiter.js';
import { type Clock, systemClock, type Timer } from '../../runtime/clock.js';
import type { Upstream } from '../connection/upstream.js';
import { type Family, LocalBreaker, type Transition } from './local-breaker.js';
import { Reporter } from './reporter.js';

const MAX_BREAKER_KEYS = 50_000;

interface FamilyWithKeys extends Family {
  readonly keys: Map<string, LocalBreaker>;
}

/** A client's breakers, by name and key. */
export class Breakers {
  private readonly families = new Map<string, FamilyWithKeys>();
  private readonly listeners = new Set<(transition: Transition) => void>();
  private readonly reporter: Reporter;
  private readonly sweeper: Timer;
  private rules: ReadonlyMap<string, BreakerRule> = new Map();
  private size = 0;
  private fullAt = MAX_BREAKER_KEYS;

  constructor(
    upstream: Upstream,
    private readonly clock: Clock = systemClock,
  ) {
    this.reporter = new Reporter(upstream, clock);
    this.sweeper = clock.every(FORGET_MS, () => this.sweep());
  }

  setRules({ breakers }: Rules): void {
    this.rules = breakers;
    for (const [name, family] of this.families) family.rule = breakers.get(name) ?? family.rule;
  }

  /** A name that the rules lack gets a breaker with the defaults. */
  get(name: string, key: string): LocalBreaker {
    return this.families.get(name)?.keys.get(key) ?? this.create(name, key);
  }

  /** If the list is `complete`, the fleet has no state for the breakers that it leaves out. */
  follow(states: readonly BreakerState[], complete: boolean): void {
    const told = new Set<LocalBreaker>();
    for (const state of states) {
      const { name, key } = state.breaker!;
      const breaker = this.get(name, key);
      told.add(breaker);
      const news = breaker.follow(state, complete);
      // Only an operator's command gives a state with no key and no trips, and it applies to every key.
      if (news && key === '' && state.trips === 0) this.restartKeys(name);
    }
    if (!complete) return;
    for (const [name, { keys }] of this.families) {
      for (const breaker of keys.values()) {
        if (!told.has(breaker) && breaker.follow(undefined, true) && breaker.key === '') this.restartKeys(name);
      }
    }
  }

  listen(listener: (transition: Transition) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  close(): Promise<void> {
    this.sweeper?.cancel();
    return this.reporter.close();
  }

  private restartKeys(name: string): void {
    const now = this.clock.now();
    for (const breaker of this.families.get(name)!.keys.values()) breaker.restart(now);
  }

  private create(name: string, key: string): LocalBreaker {
    checkKey(key);
    if (this.size >= this.fullAt) this.makeRoom();
    const family = this.families.get(name) ?? {
      rule: this.rules.get(name) ?? compileBreaker(name, {}),
      forced: undefined,
      reporter: this.reporter,
      keys: new Map<string, LocalBreaker>(),
      // A listener that throws must not leave a breaker half changed. Not `queueMicrotask`, which Jest fakes.
      announce: (transition) => {
        for (const listener of this.listeners) Promise.resolve(transition).then(listener);
      },
    };
    this.families.set(name, family);
    const breaker = new LocalBreaker(family, key, this.clock);
    family.keys.set(key, breaker);
    this.size++;
    return breaker;
  }

  /** Forgets keys of the breakers that have most, healthy keys first, so that a flood of new keys closes no open breaker. */
  private makeRoom(): void {
    const groups = [...this.families.values()].map(({ keys }) => [...keys.values()].filter((key) => !key.heldByFleet));
    const spare = new Set(surplus(groups, 0.75 * MAX_BREAKER_KEYS, (breaker) => breaker.healthy));
    this.forget((breaker) => spare.has(breaker));
    // The fleet's states must stay, and the nodes bound their number. With many, this must not run for every new key.
    this.fullAt = Math.max(MAX_BREAKER_KEYS, this.size + MAX_BREAKER_KEYS / 8);
  }

  private sweep(): void {
    this.forget((breaker) => {
      const idle = !breaker.used;
      breaker.used = false;
      return idle && !breaker.heldByFleet && breaker.block === undefined;
    });
  }

  private forget(canGo: (breaker: LocalBreaker) => boolean): void {
    for (const [name, { keys }] of this.families) {
      for (const [key, breaker] of keys) {
        breaker.forgotten = canGo(breaker);
        if (breaker.forgotten && keys.delete(key)) this.size--;
      }
      if (keys.size === 0) this.families.delete(name);
    }
  }
}
