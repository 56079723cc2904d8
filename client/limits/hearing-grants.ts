import { DRAW, step, verdict } from '../../core/limits/step.js';
import type { Levels } from '../../core/usage/levels.js';
import type { Clock } from '../../runtime/clock.js';
import type { Upstream } from '../connection/upstream.js';
import type { LocalRules } from './local-rules.js';

/** The same upstream, which also notes the level that each grant tells. A leased key has no other news of the store. */
export function hearingGrants(upstream: Upstream, rules: LocalRules, levels: Levels, clock: Clock): Upstream {
  return Object.assign(Object.create(upstream), {
    async report(report): ReturnType<Upstream['report']> {
      const response = await upstream.report(report);
      for (const [i, { rule, key }] of (report.renewals ?? []).entries()) {
        const { remaining = 0, resetMs = 0 } = response.grants[i] ?? {};
        const limit = resetMs > 0 && rules.get(rule)?.rule.limitFor(key);
        if (limit)
          levels.remember(step(limit, key, DRAW, 0), verdict(true, remaining, 0, resetMs, 0, false), clock.now());
      }
      return response;
    },
  } satisfies Partial<Upstream>);
}
