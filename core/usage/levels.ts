import { tokensIn } from '../leases/terms.js';
import type { CallTerms } from '../limits/call-terms.js';
import type { Limit } from '../limits/limit.js';
import { RAISE, type Step, step, type Verdict, verdict } from '../limits/step.js';
import type { Rule } from '../rules/rules.js';
import { KeyMap } from './key-map.js';
import { outlasts } from './lifetime.js';

/** A little usage of a limit this short is not worth the memory. */
const SHORT_PERIOD_MS = 60_000;
const LITTLE = 1 / 16;
const PAGE = 512;
/** Keeps rounding from costing a bucket a whole token. */
const A_HAIR_LESS = 1 - 1e-12;

/** A key's usage. See `LevelUsage` in peer.proto. */
export interface Level {
  rule: string;
  key: string;
  tokens: number;
  ageMs: number;
  leftMs: number;
  terms?: CallTerms | undefined;
}

/** What a store last said of a key. Times are on this process's clock. */
export interface Heard {
  /** As it was then. */
  limit: Limit;
  /** Below 0 in a debt. */
  remaining: number;
  resetMs: number;
  at: number;
  /** Whoever already counts on from this level, and must not be raised to it again. */
  takenBy: object | undefined;
}

/** Undefined once the usage has run out. Only the end of a window's usage is known, so all of it lasts until then. */
export function levelOf(key: string, { limit, remaining, resetMs, at }: Heard, now: number): Level | undefined {
  const leftMs = resetMs - (now - at);
  if (leftMs <= 0) return undefined;
  const { rule, traits, terms } = limit;
  if (traits.bucket) return { rule, key, tokens: tokensIn(limit, leftMs) * A_HAIR_LESS, ageMs: 0, leftMs, terms };
  const ageMs = traits.aligned ? now - at : limit.perMs - leftMs;
  return { rule, key, tokens: limit.capacity - remaining, ageMs: Math.max(0, ageMs), leftMs, terms };
}

export function raiseTo(limit: Limit, { key, tokens, ageMs }: Level): Step {
  return step(limit, key, RAISE, limit.traits.bucket ? tokens : Math.ceil(tokens), ageMs);
}

/** The last level heard of each key that is in use, to go on from when the store is lost. */
export class Levels {
  private readonly heard: KeyMap<Heard>;

  constructor(maxKeys: number) {
    this.heard = new KeyMap(maxKeys, ({ limit, remaining }) => remaining < limit.capacity / 2);
  }

  remember({ limit, key }: Step, v: Verdict, now: number, takenBy?: object): void {
    // Permits are renewed, which counts them again wherever they are then kept.
    if (limit.concurrent) return;
    const { resetMs } = v;
    const remaining = v.remaining - v.excess;
    const heard = this.heard.get(limit.rule, key);
    if (heard) {
      heard.limit = limit;
      heard.remaining = remaining;
      heard.resetMs = resetMs;
      heard.at = now;
      heard.takenBy = takenBy;
    } else if (
      takenBy ||
      (resetMs > 0 && (limit.perMs > SHORT_PERIOD_MS || remaining <= limit.capacity * (1 - LITTLE)))
    ) {
      this.heard.add(limit.rule, key, { limit, remaining, resetMs, at: now, takenBy });
    }
  }

  /** Takes a level that another has heard, unless a higher one is known. */
  learn(limit: Limit, { key, tokens, leftMs }: Level, now: number): void {
    const heard = this.heard.get(limit.rule, key);
    if (heard && (levelOf(key, heard, now)?.tokens ?? 0) >= tokens) return;
    const remaining = Math.floor(limit.capacity - tokens);
    this.remember(step(limit, key, RAISE, tokens), verdict(true, remaining, 0, leftMs, 0, false), now);
  }

  /** Follows a settlement, whose answer tells no level. `charged` is what the store said of the charge. */
  adjust(s: Step, charged: Verdict, now: number): void {
    const { limit, key, cost } = s;
    const heard = this.heard.get(limit.rule, key);
    const { resetMs, at } = heard ?? { ...charged, at: now };
    // The key may since have been heard of on another plan.
    const remaining = heard ? heard.remaining + limit.capacity - heard.limit.capacity : charged.remaining;
    const leftMs = Math.max(0, resetMs - (now - at));
    const bucket = limit.traits.bucket && limit.limit > 0;
    const windowMs = cost > 0 && !limit.traits.aligned ? limit.perMs : leftMs;
    const level = {
      ...charged,
      remaining: Math.min(limit.capacity, remaining - cost),
      resetMs: bucket ? leftMs + (cost * limit.perMs) / limit.limit : windowMs,
    };
    this.remember(s, level, now);
  }

  /**
   * Keeps each level for as long as its usage counts under this version of its rule. True if that is longer for any.
   * Give `keys` if only their overrides have changed.
   */
  revise(rule: Rule, now: number, keys?: readonly string[]): boolean {
    const name = rule.base.rule;
    let revised = false;
    for (const [key, heard] of keys?.map((key) => [key, this.get(name, key)] as const) ?? this.heard.of(name)) {
      if (heard === undefined) continue;
      const limit = rule.limitFor(key, heard.limit.terms);
      const level = limit.limit > 0 && outlasts(limit, heard.limit) ? levelOf(key, heard, now) : undefined;
      if (level === undefined) continue;
      const resetMs = limit.traits.bucket ? (level.tokens * limit.perMs) / limit.limit : limit.perMs;
      const remaining = Math.max(0, Math.floor(limit.capacity - level.tokens));
      Object.assign(heard, { limit, remaining, resetMs, at: now - level.ageMs });
      revised = true;
    }
    return revised;
  }

  get(rule: string, key: string): Heard | undefined {
    return this.heard.get(rule, key);
  }

  forget(rule: string, key: string): void {
    this.heard.delete(rule, key);
  }

  /** Frees levels whose usage has run out, among the next `count`. */
  sweep(now: number, count: number): void {
    this.heard.sweep(count, ({ at, resetMs }) => now - at >= resetMs);
  }

  /** Every level. Each page is read when it is asked for. */
  *pages(clock: () => number): Generator<Level[], void> {
    let page: Level[] = [];
    for (const [, key, heard] of this.heard) {
      const level = levelOf(key, heard, clock());
      if (level === undefined || page.push(level) < PAGE) continue;
      yield page;
      page = [];
    }
    if (page.length > 0) yield page;
  }
}
