import type { CallTerms } from '../../../core/limits/call-terms.js';
import type { Decision } from '../../../core/limits/decision.js';
import { counterId } from '../../../core/limits/step.js';
import type { RulesDocument } from '../../../core/rules/rules.js';
import type { Node } from '../cluster.js';
import type { Redis } from '../redis.js';
import { world } from '../world.js';

const MONTHLY = { limit: 1_000_000, per: '30d' };
/** Nobody reaches these limits, so every call is admitted and must be counted. */
export const QUOTAS = {
  window: MONTHLY,
  log: { ...MONTHLY, algorithm: 'sliding-log' },
  fixed: { ...MONTHLY, algorithm: 'fixed-window' },
  // It refills by less than a token in a run.
  bucket: { limit: 1, per: '30d', burst: MONTHLY.limit },
  planned: { limit: 1, resets: 'monthly', plans: { pro: { limit: MONTHLY.limit } } },
  open: { ...MONTHLY, onFailure: 'allow' },
} as const satisfies RulesDocument['limits'];
/** What a rule's calls bring. */
export const TERMS: Record<string, CallTerms> = { planned: { plan: 'pro', anchor: '2020-01-20' } };
/** Spent in the first moments. */
export const SCARCE = { limit: 6, per: '30d' };

interface Account {
  /** By callers' own count. */
  admitted: number;
  /** Of that, what Redis must hold now. The rest was admitted in an outage, and has until the next audit. */
  due: number;
  /** What may be counted twice, because the answer to its call was lost. */
  doubtful: number;
}

/** Holds a run to promise 7. It knows only what callers see, and what Redis holds. */
export class Ledger {
  /** Redis has lost data, so until the next audit only its answers are held to what is due. */
  restoring = false;
  /** Answers to calls made in this span of time may be lost. */
  private losing = { from: 0, until: 0 };
  private readonly accounts = new Map<string, Account>();
  private readonly knowSpent = new Set<number>();
  private readonly names = new Set<string>();
  private version = 0;

  constructor(private readonly redis: Redis) {}

  loseAnswers(from: number, until: number): void {
    this.losing = { from, until };
  }

  /** Call the result with the decision. */
  ask(client: number, rule: string, key: string): (decision: Decision) => void {
    if (rule === 'scarce') return (decision) => this.decidedScarce(client, decision);
    const id = counterId(rule, key);
    const account = this.accounts.get(id) ?? { admitted: 0, due: 0, doubtful: 0 };
    this.accounts.set(id, account);
    const [askedAt, { due }] = [world.now, account];
    return ({ allowed, degraded, remaining, cost }) => {
      world.note(remaining * 2 + Number(degraded));
      if (!allowed) world.fail(`promise 2: ${id} was refused far below its limit`);
      const used = MONTHLY.limit - remaining;
      if (!degraded && used < due + cost) world.fail(`promise 7: ${id} had used ${due + cost}, and was told ${used}`);
      account.admitted += cost;
      if (!degraded) account.due += cost;
      else if (askedAt >= this.losing.from && askedAt <= this.losing.until) account.doubtful += cost;
    };
  }

  afterStep(): void {
    if (this.restoring) return;
    for (const [id, { due }] of this.accounts) {
      if (this.stored(id) < due) world.fail(`promise 7: Redis holds ${this.stored(id)} of the ${due} that ${id} used`);
    }
  }

  /** Call when all has long been well, and no call is under way. */
  audit(): void {
    this.restoring = false;
    for (const [id, account] of this.accounts) {
      const { admitted, doubtful } = account;
      const stored = this.stored(id);
      if (stored < admitted || stored > admitted + doubtful)
        world.fail(`promise 7: ${id} was admitted ${admitted}, and charged ${stored}`);
      Object.assign(account, { admitted: stored, due: stored, doubtful: 0 });
    }
  }

  /** Rules are only ever added, so a node that loses one has gone back to an old file. */
  watch({ view, process }: Node): void {
    view.on('rules', () => {
      if (view.rulesVersion.version <= this.version) return;
      this.version = view.rulesVersion.version;
      const lost = [...this.names].find((name) => !view.rules.limits.has(name));
      if (lost) world.fail(`promise 7: ${process.name} went back to rules without ${lost}`);
      for (const name of view.rules.limits.keys()) this.names.add(name);
    });
  }

  private stored(id: string): number {
    return Math.round(this.redis.data.counters.get(id)?.counter.used ?? 0);
  }

  private decidedScarce(client: number, { allowed, degraded }: Decision): void {
    if (allowed && this.knowSpent.has(client)) world.fail(`promise 7: a spent key admitted client${client} again`);
    if (!allowed && !degraded) this.knowSpent.add(client);
  }
}
