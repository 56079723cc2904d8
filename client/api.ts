// The SDK's public interface. `Client` in weir.ts implements it.
import type { StateName } from '../core/breakers/state.js';
import type { CallTerms } from '../core/limits/call-terms.js';
import type { Decision } from '../core/limits/decision.js';
import type { Flow } from '../core/limits/flow.js';
import type { Transition } from './breakers/local-breaker.js';
import type { GateAnswer, GateOptions, GateRequest } from './gateway/types.js';
import type { Check } from './limits/check.js';
import type { Permit } from './limits/permits.js';
import type { WaitOptions } from './limits/waiter.js';
import type { CallContext, ProtectOptions } from './protect/options.js';
import type { Admission } from './shedding/guard.js';

export interface CostOption extends CallTerms, Flow {
  /** A whole number of tokens; 1 by default. */
  cost?: number | undefined;
}

export interface AcquireOptions extends CostOption, WaitOptions {}

export interface AdmitOptions {
  /** One of `system.priorities`; by default the last. Without that list it is not heeded. */
  priority?: string | undefined;
  /** With no `priority`, the call has the one that the policies give this request. */
  request?: GateRequest | undefined;
  /** As for `gate`: the policies to ask. By default all. */
  policy?: GateOptions['policy'];
}

/** A service's handle on the cluster. One serves a whole process. */
export interface Weir {
  /**
   * Asks whether a call may go ahead, and charges the key if so. A refusal or an outage is an answer;
   * only a malformed request, an unknown rule or the signal rejects.
   */
  acquire(rule: string, key?: string, options?: AcquireOptions): Promise<Decision>;
  /** One decision on several checks: all are charged, or none. A `tenant` or `priority` holds for each that names none. */
  acquireAll(checks: readonly Check[], options?: WaitOptions & Flow): Promise<Decision>;
  /** As `acquire`, on a concurrency rule. An allowed permit is held, and renewed, until its `release()`. */
  permit(rule: string, key?: string, options?: AcquireOptions): Promise<Permit>;
  /** As `acquire`, but at once: undefined, with nothing charged, if the cluster must be asked. */
  tryLocal(rule: string, key?: string, options?: CostOption): Decision | undefined;
  /** What the store would answer now. Charges nothing. */
  peek(rule: string, key?: string, options?: CostOption): Promise<Decision>;
  peekAll(checks: readonly Check[]): Promise<Decision>;
  /** Replaces an admitted check's cost with its true cost, up or down. False if the cluster did not confirm it. */
  settle(decision: Decision, cost: number): Promise<boolean>;
  /** Gives a key its full allowance back and ends its lockout or pause, for the whole fleet. False if the cluster did not confirm it. */
  reset(rule: string, key?: string): Promise<boolean>;
  /**
   * Refuses a key for `ms`, at most 24 hours, in the whole fleet. Of several pauses, the one that ends last holds.
   * False if the cluster did not confirm it. It then still holds in this process, which tells a node when it can.
   */
  pause(rule: string, key: string, ms: number): Promise<boolean>;
  /**
   * Calls `fn` behind the breaker `name` and whatever else its rule gives: limit, bulkhead, timeout and retries.
   * With no fallback, a refusal or a timeout rejects with a WeirError whose `code` says why.
   */
  protect<T, F = never>(
    name: string,
    fn: (context: CallContext) => T | PromiseLike<T>,
    options?: ProtectOptions<T, F>,
  ): Promise<T | F>;
  /**
   * Applies the policies to an inbound request, as one decision. The answer is no promise if this process can give it
   * alone. It never throws: bad options or an unknown policy reject.
   */
  gate(request: GateRequest, options?: GateOptions): GateAnswer | Promise<GateAnswer>;
  /** Asks whether this process has room for an inbound call, by the `system` rules. If so, call `done()` when it ends. */
  admit(options?: AdmitOptions): Admission;
  /** A breaker's state as this client follows it. */
  breakerState(name: string, key?: string): StateName;
  /** Calls `listener` whenever a breaker changes state for this client. Returns a function that stops it. */
  onTransition(listener: (transition: Transition) => void): () => void;
  /** Hands back leased tokens and permits, and disconnects. Calls under way get their answers; those waiting in line are refused. */
  close(): Promise<void>;
}
