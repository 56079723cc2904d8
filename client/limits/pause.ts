import { WeirError } from '../../core/error.js';
import { counterId } from '../../core/limits/step.js';
import type { Ban } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import type { Upstream } from '../connection/upstream.js';

const SWEEP_MS = 1000;
const MAX_UNSENT = 10_000;
const RESENT_A_TICK = 256;
/** A node that is too old to know pauses is asked again after this long, since it may have been replaced. */
const OLD_NODE_MS = 1000;
/** Sending it again would not help. */
const FAULTS: readonly string[] = ['unknown-rule', 'permission-denied', 'invalid-argument'];

/** A pause of this process's own, which no node has taken yet. */
interface Unsent {
  readonly rule: string;
  readonly key: string;
  readonly end: number;
  /** Infinity while it is on its way. */
  sendAt: number;
  /** The key's pause was lifted while this was on its way. Only the node's pushes can say which came first. */
  overtaken: boolean;
}

/** The pauses that this process obeys: those that the cluster has pushed, and its own until a node has them. */
export class Pauses {
  /** While false, a decision need not look anything up in this table. */
  any = false;
  /** When each ends on this process's clock, by rule and key, so that a look-up builds no string. */
  private readonly ends = new Map<string, Map<string, number>>();
  private readonly unsent = new Map<string, Unsent>();
  private readonly sending = new Set<Promise<unknown>>();
  private sweptAt = 0;

  constructor(
    private readonly upstream: Upstream,
    private readonly clock: Clock,
  ) {}

  /** 0 if the key is not paused. */
  leftMs(rule: string, key: string): number {
    if (!this.any) return 0;
    const own = this.unsent.size === 0 ? undefined : this.unsent.get(counterId(rule, key));
    const end = this.ends.get(rule)?.get(key);
    if (end === undefined && own === undefined) return 0;
    const now = this.clock.now();
    return Math.max(0, Math.ceil(Math.max(end ?? now, own?.end ?? now) - now));
  }

  /** Holds here at once. Resolves to whether the cluster confirmed it. */
  start(rule: string, key: string, ms: number): Promise<boolean> {
    const id = counterId(rule, key);
    const known = this.unsent.get(id);
    if (known === undefined && this.unsent.size >= MAX_UNSENT)
      throw new WeirError('overloaded', `${MAX_UNSENT} pauses are already waiting for a node`);
    const now = this.clock.now();
    const pause = { rule, key, end: Math.max(now + ms, known?.end ?? now), sendAt: now, overtaken: false };
    this.unsent.set(id, pause);
    this.any = true;
    return this.send(pause, now);
  }

  /** If the list is `complete`, the pushed pauses that it leaves out are over. Returns the keys of those. */
  follow(pauses: readonly Ban[], complete: boolean): Ban[] {
    const before = complete ? [...this.ends] : [];
    if (complete) this.ends.clear();
    for (const { rule, key, leftMs } of pauses) {
      if (leftMs > 0) this.set(rule, key, this.clock.now() + leftMs);
      else this.lift(rule, key);
    }
    return before.flatMap(([rule, ends]) =>
      [...ends.keys()].filter((key) => !this.ends.get(rule)?.has(key)).map((key) => ({ rule, key, leftMs: 0 })),
    );
  }

  /** This process is resetting the key, so its earlier pause must not be sent after that. */
  withdraw(rule: string, key: string): void {
    this.unsent.delete(counterId(rule, key));
  }

  tick(now: number): void {
    if (!this.any) return;
    this.resend(now, RESENT_A_TICK);
    if (now - this.sweptAt < SWEEP_MS) return;
    this.sweptAt = now;
    for (const [id, { end }] of this.unsent) if (end <= now) this.unsent.delete(id);
    for (const [rule, ends] of this.ends) {
      for (const [key, end] of ends) if (end <= now) ends.delete(key);
      if (ends.size === 0) this.ends.delete(rule);
    }
    this.any = this.ends.size + this.unsent.size > 0;
  }

  async close(): Promise<void> {
    this.resend(this.clock.now(), MAX_UNSENT);
    await Promise.allSettled(this.sending);
  }

  private set(rule: string, key: string, end: number): void {
    this.ends.set(rule, (this.ends.get(rule) ?? new Map<string, number>()).set(key, end));
    this.any = true;
  }

  private lift(rule: string, key: string): void {
    this.ends.get(rule)?.delete(key);
    const own = this.unsent.get(counterId(rule, key));
    if (own) own.overtaken = true;
  }

  private resend(now: number, most: number): void {
    if (this.upstream.down) return;
    const due = [...this.unsent.values()].filter(({ sendAt, end }) => sendAt <= now && now < end);
    for (const pause of due.slice(0, most)) this.send(pause, now).catch(() => {});
  }

  /** Each goes in a report of its own, so that one on a rule which has gone spoils no other. */
  private async send(pause: Unsent, now: number): Promise<boolean> {
    const { rule, key, end } = pause;
    pause.sendAt = Number.POSITIVE_INFINITY;
    pause.overtaken = false;
    // Rounded to a microsecond, or an error in the last digit could take it past the longest pause.
    const answer = this.upstream.report({ pauses: [{ rule, key, ms: Math.round((end - now) * 1000) / 1000 }] });
    this.sending.add(answer);
    try {
      const [confirmed] = (await answer).paused;
      if (confirmed === undefined) pause.sendAt = this.clock.now() + OLD_NODE_MS;
      // The node's push may come after its answer.
      else if (this.drop(pause) && !pause.overtaken)
        this.set(rule, key, Math.max(end, this.ends.get(rule)?.get(key) ?? end));
      return confirmed === true;
    } catch (error) {
      pause.sendAt = now;
      if (!FAULTS.includes((error as WeirError).code)) return false;
      this.drop(pause);
      throw error;
    } finally {
      this.sending.delete(answer);
    }
  }

  /** False if it has been withdrawn, or a later one has taken its place. */
  private drop(pause: Unsent): boolean {
    const id = counterId(pause.rule, pause.key);
    return this.unsent.get(id) === pause && this.unsent.delete(id);
  }
}
