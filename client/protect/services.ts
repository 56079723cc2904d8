import type { Decision } from '../../core/limits/decision.js';
import type { Flow } from '../../core/limits/flow.js';
import type { Clock } from '../../runtime/clock.js';
import type { Breakers } from '../breakers/breakers.js';
import type { Permit } from '../limits/permits.js';
import type { WaitOptions } from '../limits/waiter.js';
import type { Refusal } from '../telemetry/refusal.js';

export interface Charge extends Flow, WaitOptions {
  cost?: number | undefined;
}

/** What `protect` needs of the client that it runs in. */
export interface Services {
  readonly clock: Clock;
  readonly breakers: Breakers;
  readonly closed: boolean;
  acquire(rule: string, key: string, options?: Charge): Promise<Decision>;
  permit(rule: string, key: string, options?: Flow): Promise<Permit>;
  pause(rule: string, key: string, ms: number): Promise<unknown>;
  undo(decision: Decision): void;
  discount(decision: Decision): void;
  refused(refusal: Refusal): void;
}
