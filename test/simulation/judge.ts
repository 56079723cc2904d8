import type { Transition } from '../../client/breakers/local-breaker.js';
import type { Check } from '../../client/limits/check.js';
import type { Decision } from '../../core/limits/decision.js';
import { counterId } from '../../core/limits/step.js';
import type { Caller } from './caller.js';
import type { Cluster, Node } from './cluster.js';
import { CALM_FROM, CALM_UNTIL, HOT, LOGIN, OPEN_MS, PROBES, RULES, STORM_UNTIL } from './plot.js';
import { world } from './world.js';

const BACKED = ['hot:', 'easy:', 'login:', 'once:'];
const CALM_S = (CALM_UNTIL - CALM_FROM) / 1000;
/** Tokens in stock at the two ends of the calm differ by up to this much time of their rate. */
const EDGE_S = 0.1;

/** Holds a run to the six promises. It knows only what callers see, and what Redis and etcd hold. */
export class Judge {
  cluster!: Cluster;
  private readonly paymentsFailAt = world.between(400, STORM_UNTIL);
  private readonly admitted = new Map<string, number>();
  private readonly logins: number[] = [];
  /** The most by which an interval that ends now exceeds the rate. */
  private excess = 0;
  private excessAt = 0;
  private readonly calm = { asked: [] as number[], got: [] as number[], easy: 0, easyRefused: 0, payments: 0 };

  private get isCalm(): boolean {
    return world.now >= CALM_FROM && world.now < CALM_UNTIL;
  }

  /** Promise 4. Call the result when the answer is here. A process that is paused is not held to it. */
  expect(what: string, withinMs: number): () => void {
    const { current: process, now } = world;
    const alarm = world.at(now + withinMs, process, () => {
      if (process.pausedUntil < now) world.fail(`promise 4: ${what} took ${process.name} over ${withinMs} ms`);
    });
    return () => {
      alarm.run = undefined;
    };
  }

  afterStep(): void {
    for (const id of BACKED) {
      const [admitted, issued] = [this.admitted.get(id) ?? 0, this.cluster.redis.issued.get(id) ?? 0];
      if (admitted > issued) world.fail(`promise 1: ${id} admitted ${admitted}, but the store issued ${issued}`);
    }
  }

  watch({ view, engine, process }: Node): void {
    view.on('change', () => {
      const kept = view.rules.limits.size === Object.keys(RULES.limits!).length;
      if (!kept) world.fail(`promise 5: ${process.name} lost a rule`);
    });
    engine.breakerStates.on('change', ({ name, state }) => {
      if (name === 'mail' && state.name === 'open') world.fail(`promise 6: a sick client tripped ${process.name}`);
    });
  }

  decided(client: number, checks: readonly Check[], decision: Decision): void {
    const { allowed, degraded } = decision;
    const [first, second] = checks as [Check, Check?];
    world.note(decision.remaining * 4 + Number(allowed) * 2 + Number(degraded));
    if (this.isCalm) this.countCalm(client, first.rule, second !== undefined, decision);
    if (second?.rule === 'witness' && !allowed && !degraded) {
      const charged = this.cluster.redis.get(counterId(second.rule, second.key))?.used;
      if (charged) world.fail('promise 3: a refused request was charged');
    }
    if (!allowed || degraded) return;
    for (const { rule, key } of checks) {
      const id = counterId(rule, key);
      this.admitted.set(id, (this.admitted.get(id) ?? 0) + 1);
    }
    if (this.admitted.get('once:')! > 1) world.fail('promise 5: a counter was reset');
    if (first.rule === 'hot') this.admitHot();
    if (first.rule === 'login') this.admitLogin(decision.checks![0]!.chargedAt);
  }

  turned(client: number, { breaker, to }: Transition): void {
    const failing = world.now > this.paymentsFailAt && world.now < CALM_UNTIL;
    if (breaker === 'payments' && to === 'closed' && failing) {
      world.fail(`promise 5: client${client}'s breaker closed, though no probe had succeeded`);
    }
  }

  /** Whether the call succeeds. */
  paymentsCalled(): boolean {
    const most = PROBES * ((CALM_UNTIL - CALM_FROM) / OPEN_MS + 1);
    if (this.isCalm && ++this.calm.payments > most) world.fail(`promise 6: over ${most} calls to a dead dependency`);
    return world.now < this.paymentsFailAt || world.now >= CALM_UNTIL;
  }

  /** Promise 2, and recovery. */
  conclude(callers: readonly Caller[]): void {
    const { asked, got, easy, easyRefused, payments } = this.calm;
    const total = got.reduce((sum, each) => sum + each, 0);
    const allowed = HOT.limit * CALM_S;
    if (total < 0.99 * allowed - HOT.limit * EDGE_S) world.fail(`promise 2: the fleet got ${total} of ${allowed}`);
    let left = total;
    const lightestFirst = callers.map(({ index }) => index).sort((a, b) => asked[a]! - asked[b]!);
    lightestFirst.forEach((client, place) => {
      const fair = Math.min(asked[client]!, left / (callers.length - place));
      left -= fair;
      if (got[client]! >= 0.9 * fair - (fair / CALM_S) * EDGE_S) return;
      world.fail(`promise 2: client${client} got ${got[client]}, and its fair share was ${fair.toFixed(0)}`);
    });
    if (easyRefused > 0.02 * easy) world.fail(`promise 2 or 3: ${easyRefused} of ${easy} refused below the limit`);
    if (payments === 0) world.fail('recovery: no probe was sent');
    for (const { weir, process } of callers) {
      if (weir?.breakerState('payments') !== 'closed') world.fail(`recovery: ${process.name}'s breaker stays open`);
    }
    const ids = this.cluster.nodes.map(({ view }) => view.id).sort();
    for (const { view, process } of this.cluster.nodes) {
      if (`${[...new Set(view.owners)].sort()}` !== `${ids}`) world.fail(`recovery: ${process.name} has stale shards`);
    }
  }

  private countCalm(client: number, rule: string, paired: boolean, { allowed, degraded }: Decision): void {
    const { calm } = this;
    if (degraded) world.fail(`recovery: client${client} is still degraded on ${rule}`);
    if (rule === 'hot') {
      calm.asked[client] = (calm.asked[client] ?? 0) + 1;
      calm.got[client] = (calm.got[client] ?? 0) + Number(allowed);
    } else if (rule === 'easy' && !paired) {
      calm.easy++;
      if (!allowed) calm.easyRefused++;
    }
  }

  private admitHot(): void {
    const accrued = (ms: number) => (HOT.limit * ms) / 1000;
    if (this.admitted.get('hot:')! > HOT.burst + accrued(world.now))
      world.fail('promise 1: over burst + rate × elapsed');
    this.excess = Math.max(0, this.excess - accrued(world.now - this.excessAt)) + 1;
    this.excessAt = world.now;
    if (this.excess > HOT.burst + accrued(1000)) world.fail('promise 1: an interval is over by more than a lease');
  }

  /** By the time of the charge, since answers take different times to arrive. */
  private admitLogin(chargedAt: number): void {
    const { logins } = this;
    logins.push(chargedAt);
    logins.sort((a, b) => a - b);
    const crowded = logins.some((at, i) => i >= LOGIN.limit && at - logins[i - LOGIN.limit]! < 1000 - 1e-3);
    if (crowded) world.fail(`promise 1: over ${LOGIN.limit} logins in a second`);
  }
}
