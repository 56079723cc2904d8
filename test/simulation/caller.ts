import type { Weir } from '../../client/api.js';
import type { Check } from '../../client/limits/check.js';
import { connect, spawn } from './cluster.js';
import type { Judge } from './judge.js';
import { CALM_UNTIL, STORM_FROM } from './plot.js';
import type { Process } from './world.js';
import { world } from './world.js';

const FAILURE = new Error('the dependency failed');

/** Calls `act` about `rate` times a second, at uneven times. */
export function repeat(rate: number, until: number, act: () => void): void {
  world.at(world.now + (world.between(0.5, 1.5) * 1000) / rate, world.current, () => {
    if (world.now >= until) return;
    act();
    repeat(rate, until, act);
  });
}

/** A service that uses the shipped SDK. Once all have called `mail`, the first falls sick: its calls there fail. */
export class Caller {
  process!: Process;
  weir: Weir | undefined;

  constructor(
    readonly index: number,
    /** Calls a second on the overloaded key. */
    readonly rate: number,
    private readonly addresses: readonly string[],
    private readonly judge: Judge,
  ) {
    this.start(100);
  }

  restart(): string {
    this.process.alive = false;
    this.start(0);
    return this.process.name;
  }

  private start(afterMs: number): void {
    this.weir = undefined;
    this.process = spawn(`client${this.index}`, 0);
    world.at(world.now + afterMs + world.between(0, 50), this.process, async () => {
      const done = this.judge.expect('connect', 2005);
      this.weir = await connect(this.addresses);
      done();
      this.work(this.weir);
    });
  }

  private work(weir: Weir): void {
    const { judge, index } = this;
    const ask = (...checks: Check[]) => {
      const done = judge.expect('a decision', 250);
      const [{ rule, key }] = checks as [Check];
      (checks.length === 1 ? weir.acquire(rule, key) : weir.acquireAll(checks)).then((decision) => {
        done();
        judge.decided(index, checks, decision);
      });
    };
    repeat(this.rate, CALM_UNTIL, () => ask({ rule: 'hot', key: '' }));
    repeat(3, CALM_UNTIL, () => ask({ rule: 'login', key: '' }, { rule: 'witness', key: `${world.steps}` }));
    if (index === 1) {
      repeat(25, CALM_UNTIL, () => ask({ rule: 'easy', key: '' }));
      repeat(50, CALM_UNTIL, () => ask({ rule: 'easy', key: '' }, { rule: 'once', key: '' }));
    }
    const call = (name: string, works: () => boolean) =>
      weir.protect(name, () => (works() ? true : Promise.reject(FAILURE)), { fallback: () => false });
    weir.onTransition((transition) => judge.turned(index, transition));
    repeat(6, Number.POSITIVE_INFINITY, () => call('payments', () => judge.paymentsCalled()));
    repeat(index === 0 ? 20 : 3, CALM_UNTIL, () => call('mail', () => index > 0 || world.now < STORM_FROM));
  }
}
