// The parts of an answer that are off by default.
import { isMapping } from '../../core/input.js';
import {
  RateLimitResponse_Code as Code,
  type Descriptor,
  type Entry,
  type RateLimitRequest,
  type Status,
} from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { MAX_UINT32, UNITS } from '../config/envoy/units.js';
import type { Claim } from './claims.js';

type Fields = Record<string, unknown>;
/** For each descriptor, its claim if it has one. */
type Claims = readonly (Claim | undefined)[];

/** They tell of the last descriptor that refused, or else of the first with the least remaining. */
export function headersOf(names: readonly string[], statuses: readonly Status[], claims: Claims): Entry[] {
  let leading: Status | undefined;
  for (const [i, status] of statuses.entries()) {
    if (status.currentLimit === undefined) continue;
    const refused = status.code === Code.OVER_LIMIT && !claims[i]!.quota;
    if (refused || status.limitRemaining < (leading?.limitRemaining ?? MAX_UINT32)) leading = status;
  }
  if (leading === undefined) return [];
  const values = [leading.currentLimit!.requestsPerUnit, leading.limitRemaining, leading.durationUntilReset!.seconds];
  return names.map((key, i) => ({ key, value: String(values[i]) }));
}

/** Mappings merge; of any other two values, the first stays. */
function merged(first: Fields, second: Fields): Fields {
  const both = Object.entries(first).map(([name, value]) => {
    const other = second[name];
    return [name, isMapping(value) && isMapping(other) ? merged(value, other) : value];
  });
  return { ...second, ...Object.fromEntries(both) };
}

function describe({ entries, limit, hitsAddend }: Descriptor): Fields {
  const unit = UNITS.find(({ wire }) => wire === limit?.unit)?.name.toUpperCase();
  const terms = [limit?.requestsPerUnit && `requests_per_unit:${limit.requestsPerUnit}`, unit && `unit:${unit}`];
  return {
    entries: entries.map(({ key, value }) => `${key}=${value}`),
    ...(limit && { limit: terms.filter(Boolean).join(' ') }),
    ...(hitsAddend !== undefined && { hitsAddend }),
  };
}

/** The request again, with the `metadata` of the descriptors that passed. */
export function metadataOf({ domain, descriptors, hitsAddend }: RateLimitRequest, claims: Claims): Fields {
  const metadata = claims
    .map((claim) => (claim?.decision?.allowed && claim.target.spec.metadata) || {})
    .reduce(merged, {});
  return {
    domain,
    descriptors: descriptors.map(describe),
    ...(hitsAddend > 0 && { hitsAddend }),
    ...(Object.keys(metadata).length > 0 && { metadata }),
  };
}
