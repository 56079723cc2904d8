import type { OnFailure } from '../../core/limits/limit.js';
import { missingRule } from '../../core/rules/missing.js';
import type { Rules, RulesDocument } from '../../core/rules/rules.js';
import type { Clock } from '../../runtime/clock.js';
import { Dependency } from './dependency.js';

/** The dependencies that this process has called, by their breaker's name. */
export class Dependencies {
  private readonly called = new Map<string, Dependency>();
  private latest: Dependency | undefined = undefined;
  private document: RulesDocument = {};

  /** Until the cluster's rules arrive, any name is taken and follows `beforeContact`. */
  constructor(
    private beforeContact: OnFailure | undefined,
    private readonly clock: Clock,
  ) {}

  setRules({ document }: Rules, final: boolean): void {
    if (final) this.beforeContact = undefined;
    this.latest = undefined;
    this.document = document;
    for (const [name, dependency] of this.called) if (!this.update(dependency)) this.called.delete(name);
  }

  get(name: string): Dependency {
    if (this.latest === undefined || this.latest.name !== name)
      this.latest = this.called.get(name) ?? this.create(name);
    return this.latest;
  }

  private create(name: string): Dependency {
    const dependency = new Dependency(name, this.clock);
    if (typeof name !== 'string' || !this.update(dependency)) throw missingRule(this.document, name, 'breaker');
    this.called.set(name, dependency);
    return dependency;
  }

  /** False if its name is unknown. */
  private update(dependency: Dependency): boolean {
    const { breakers = {}, limits } = this.document;
    if (Object.hasOwn(breakers, dependency.name)) dependency.change(breakers[dependency.name]!, undefined, limits);
    else if (this.beforeContact) dependency.change({}, this.beforeContact);
    else return false;
    return true;
  }
}
