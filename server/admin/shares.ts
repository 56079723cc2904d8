import type { Line, Tenant } from '../../core/fairness/line.js';
import type { KeyLine, KeyShare } from '../../proto/gen/weir/v1/admin.js';

/** A key may have 160,000 tenants, and the dashboard asks each second. */
const MOST_SHARES = 500;
const RECENT_MS = 5000;

const wants = ({ demand }: KeyShare): number => demand ?? Number.MAX_SAFE_INTEGER;

/** A line remembers tenants for a while after they have left. */
function isActive(tenant: Tenant, now: number): boolean {
  return tenant.isUnsatisfied(now) || tenant.held > 0 || now - tenant.seenAt <= RECENT_MS;
}

function shareOf(line: Line, tenant: Tenant, now: number): KeyShare {
  const { priority, waiters, queued, held } = tenant;
  const demand = 1000 * tenant.demand(now);
  return {
    tenant: tenant.name,
    priority: priority.name,
    plan: line.limit.terms?.plan ?? '',
    demand: Number.isFinite(demand) ? demand : undefined,
    share: line.limit.concurrent ? undefined : 1000 * priority.tenants.rateOf(tenant),
    waiters,
    queued,
    held,
  };
}

/** Who shares a key, from its lines, of which each plan has one. Undefined if it has none. */
export function describeLines(lines: readonly Line[], now: number): KeyLine | undefined {
  if (lines.length === 0) return undefined;
  const shares = lines
    .flatMap((line) =>
      [...line.priorities.members.values()].flatMap(({ tenants }) =>
        [...tenants.members.values()]
          .filter((tenant) => isActive(tenant, now))
          .map((tenant) => shareOf(line, tenant, now)),
      ),
    )
    .sort((a, b) => b.queued - a.queued || b.held - a.held || wants(b) - wants(a));
  return {
    waiters: shares.reduce((sum, { waiters }) => sum + waiters, 0),
    queued: shares.reduce((sum, { queued }) => sum + queued, 0),
    tenants: shares.length,
    shares: shares.slice(0, MOST_SHARES),
  };
}
