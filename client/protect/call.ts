import { type ProtectCode, quote } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import { type Flow, flowIn } from '../../core/limits/flow.js';
import { pause, unlessAborted } from '../../runtime/cancel.js';
import { within } from '../../runtime/deadline.js';
import type { LocalBreaker } from '../breakers/local-breaker.js';
import { traceFailure, traceFallback } from '../telemetry/tracing.js';
import { Attempt, type AttemptOwner, type BlockReason } from './attempt.js';
import { type AttemptFailure, failureOf } from './attempt-failure.js';
import type { Dependency } from './dependency.js';
import { breakerKey, byHash, checkInstances } from './instances.js';
import type { CallContext, ProtectOptions, Why } from './options.js';
import { type Pushback, pushbackIn } from './retry-after.js';
import type { Charge, Services } from './services.js';

/** For a rule with no `maxPause`. One bad header must not stop a fleet for long. */
const DEFAULT_MAX_PAUSE_MS = 60_000;

/** One `protect`: it chooses where each attempt goes, whether another follows, and what the caller gets. */
export class Call<T, F> implements AttemptOwner<T, F> {
  attempts = 0;
  private readonly key: string;
  private lastFailure: AttemptFailure<T> | undefined;
  private tried: Set<string> | undefined;
  /** Instances to try if this attempt's breaker refuses it after all. */
  private candidates: string[] | undefined;

  constructor(
    readonly client: Services,
    readonly dependency: Dependency,
    readonly fn: (context: CallContext) => T | PromiseLike<T>,
    readonly options: ProtectOptions<T, F>,
  ) {
    this.key = options.key ?? '';
  }

  get limitKey(): string {
    return this.options.limitKey ?? this.key;
  }

  get flow(): Flow | undefined {
    return flowIn(this.options);
  }

  get charge(): Charge | undefined {
    const { cost, signal, maxWaitMs: ownWaitMs = this.dependency.maxWaitMs } = this.options;
    // Another client may have made the pause longer, and those that waited for it resume at the rule's pace.
    const paused = this.lastFailure?.retryAfterMs !== undefined;
    const maxWaitMs = paused ? Math.max(ownWaitMs ?? 0, this.maxPauseMs) : ownWaitMs;
    const { flow } = this;
    if (maxWaitMs !== undefined) return { cost, ...flow, maxWaitMs, signal };
    return cost === undefined ? flow : { cost, ...flow };
  }

  get heeds(): boolean {
    return Boolean(this.options.retryAfter ?? this.dependency.maxPauseMs);
  }

  private get maxPauseMs(): number {
    return this.dependency.maxPauseMs ?? DEFAULT_MAX_PAUSE_MS;
  }

  start(): Promise<T | F> {
    const { dependency, options } = this;
    options.signal?.throwIfAborted();
    if (options.instances && options.hashKey === undefined && dependency.spec.balance === 'consistent-hash') {
      throw invalid(`${dependency.name} has balance: consistent-hash, so a call with instances needs a hashKey`);
    }
    // A rule's priorities may differ by key, so its own check judges those.
    if (options.priority && dependency.spec.bulkhead?.priorities) {
      dependency.order.check(options.priority, `the bulkhead of ${quote(dependency.name)}`);
    }
    if (dependency.standIn === 'deny') return this.blocked('unavailable', undefined, this.key);
    dependency.retries.countCall();
    return this.attempt();
  }

  heed(outcome: { result?: T; error?: unknown }): Pushback | undefined {
    const { client } = this;
    const asked = pushbackIn(outcome, this.options.retryAfter, client.clock.wallNow());
    if (asked === undefined) return undefined;
    const ms = Math.min(asked.ms, this.maxPauseMs);
    const { limit } = this.dependency.spec;
    if (limit !== undefined && ms > 0 && !client.closed) {
      client.pause(limit, this.limitKey, ms).catch((error) => this.dependency.warnOfPause(error));
    }
    return { ...asked, ms };
  }

  succeeded(result: T): T {
    const { cacheKey } = this.options;
    if (cacheKey !== undefined) this.dependency.lastGood.keep(this.key, cacheKey, result);
    return result;
  }

  async failed(failure: AttemptFailure<T>, breaker: LocalBreaker | undefined): Promise<T | F> {
    const { instances, signal, canRetry } = this.options;
    this.lastFailure = failure;
    traceFailure(this.attempts, failure.reason);
    const open = instances === undefined && breaker?.block !== undefined;
    const waitMs =
      open || (canRetry && !canRetry(failure.error)) ? undefined : this.dependency.retries.take(this.attempts);
    if (waitMs === undefined) return this.giveUp(failure);
    await pause(Math.max(waitMs, failure.retryAfterMs ?? 0), signal, this.client.clock);
    return this.client.closed ? this.giveUp(failure) : this.attempt();
  }

  /** When a retry is refused, the failure before it is what the caller needs to know. */
  refused(reason: ProtectCode, retryAfterMs: number | undefined, cause?: unknown): Promise<T | F> {
    return this.giveUp(this.lastFailure ?? failureOf(this.dependency.name, reason, retryAfterMs, cause));
  }

  blocked(
    reason: BlockReason,
    retryAfterMs: number | undefined,
    key: string | undefined,
    cause?: unknown,
  ): Promise<T | F> {
    if (this.candidates?.length && (reason === 'breaker-open' || reason === 'ramping-up'))
      return this.attemptNextCandidate();
    this.client.refused({ allowed: false, rule: this.dependency.name, key: key ?? this.key, reason, retryAfterMs });
    return this.refused(reason, retryAfterMs, cause);
  }

  private attempt(): Promise<T | F> {
    const { instances } = this.options;
    this.attempts++;
    if (instances === undefined) return new Attempt(this, this.breakerOf(''), '').start();
    return typeof instances === 'function' ? this.discover(instances) : this.choose(instances);
  }

  private async discover(find: () => readonly string[] | PromiseLike<readonly string[]>): Promise<T | F> {
    const { signal } = this.options;
    const { timeoutMs } = this.dependency;
    let instances: readonly string[];
    try {
      const found = Promise.resolve(find());
      instances = await unlessAborted(
        timeoutMs > 0 ? within(timeoutMs, 'discovery', found, this.client.clock) : found,
        signal,
      );
    } catch (error) {
      signal?.throwIfAborted();
      return this.blocked('no-instance', undefined, this.key, error);
    }
    return this.choose(instances);
  }

  private choose(instances: readonly string[]): Promise<T | F> {
    checkInstances(instances, this.key);
    if (instances.length === 0) return this.blocked('no-instance', undefined, this.key);
    const usable = instances.filter((instance) => this.breakerOf(instance)?.block === undefined);
    this.candidates = usable.length > 0 ? this.order(usable) : [this.soonestBack(instances)];
    return this.attemptNextCandidate();
  }

  /** Instances that this call has not tried come first. */
  private order(usable: readonly string[]): string[] {
    const { hashKey } = this.options;
    const { spec, roundRobin } = this.dependency;
    const order = (some: readonly string[]): string[] =>
      hashKey === undefined || spec.balance === 'round-robin' ? roundRobin.order(some) : byHash(some, hashKey);
    const { tried } = this;
    const fresh = tried ? usable.filter((instance) => !tried.has(instance)) : usable;
    if (fresh.length > 0) return [...order(fresh), ...usable.filter((instance) => tried?.has(instance))];
    tried!.clear();
    return order(usable);
  }

  private soonestBack(instances: readonly string[]): string {
    const waitMs = (instance: string): number =>
      this.breakerOf(instance)?.block?.retryAfterMs ?? Number.POSITIVE_INFINITY;
    return instances.reduce((best, instance) => (waitMs(instance) < waitMs(best) ? instance : best));
  }

  private attemptNextCandidate(): Promise<T | F> {
    const instance = this.candidates!.shift()!;
    this.tried ??= new Set();
    this.tried.add(instance);
    return new Attempt(this, this.breakerOf(instance), instance).start();
  }

  private breakerOf(instance: string): LocalBreaker | undefined {
    const { dependency } = this;
    if (dependency.standIn === 'allow') return undefined;
    return dependency.breaker(this.client.breakers, instance === '' ? this.key : breakerKey(this.key, instance));
  }

  private async giveUp(failure: AttemptFailure<T>): Promise<T | F> {
    const { fallback, cacheKey, signal } = this.options;
    const { reason, error, result, retryAfterMs } = failure;
    signal?.throwIfAborted();
    if (fallback === undefined) {
      if ('result' in failure) return result as T;
      throw error;
    }
    traceFallback(reason);
    const lastGood = cacheKey === undefined ? undefined : this.dependency.lastGood.recall(this.key, cacheKey);
    return fallback({ reason, error, result, retryAfterMs, lastGood } as Why<T>);
  }
}
