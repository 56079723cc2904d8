import type { Decision } from '../../core/limits/decision.js';
import type { Clock } from '../../runtime/clock.js';
import type { Breakers } from '../breakers/breakers.js';
import type { Permit } from '../limits/permits.js';

/** What `protect` needs of the client that it runs in. */
export interface Services {
  readonly clock: Clock;
  readonly breakers: Breakers;
  readonly closed: boolean;
  acquire(rule: string, key: string): Promise<Decision>;
  permit(rule: string, key: string): Promise<Permit>;
  undo(decision: Decision): void;
}
