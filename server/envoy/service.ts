import { WeirError } from '../../core/error.js';
import { checkLength, invalid, MAX_CHECKS, MAX_COUNT } from '../../core/input.js';
import { periodLeftMs } from '../../core/limits/limit.js';
import {
  RateLimitResponse_Code as Code,
  type RateLimitRequest,
  type RateLimitResponse,
  type Status,
} from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { authorize, type Caller } from '../access/caller.js';
import type { Match } from '../config/envoy/domains.js';
import type { EnvoyModes } from '../config/envoy/options.js';
import { MAX_UINT32 } from '../config/envoy/units.js';
import type { Engine } from '../engine/engine.js';
import type { Shedder } from '../overload/shedder.js';
import { chargeUnpaid, giveBack } from './adjustments.js';
import { type Claim, decideClaims } from './claims.js';
import { headersOf, metadataOf } from './extras.js';

const MAX_DESCRIPTORS = 1024;
const NO_LIMIT: Status = { code: Code.OK, currentLimit: undefined, limitRemaining: 0, durationUntilReset: undefined };
const UNLIMITED: Status = { ...NO_LIMIT, limitRemaining: MAX_UINT32 };

function statusOf({ decision, target }: Claim): Status {
  const { allowed, reason, remaining, resetMs, retryAfterMs } = decision!;
  const { traits } = target.limit!;
  // A window ends on time even if nothing of it is used.
  const untilMs = traits.aligned ? resetMs || periodLeftMs(target.limit!, Date.now()) : retryAfterMs || resetMs;
  return {
    code: allowed ? Code.OK : Code.OVER_LIMIT,
    currentLimit: target.reported,
    limitRemaining: reason === 'allowed' ? Math.min(remaining, MAX_UINT32) : 0,
    durationUntilReset: { seconds: Math.ceil(untilMs / 1000), nanos: 0 },
  };
}

function replacedBy(matches: readonly (Match | undefined)[]): Set<string | undefined> | undefined {
  let names: Set<string> | undefined;
  for (const match of matches) {
    if (match?.target.spec.replaces === undefined) continue;
    names ??= new Set();
    for (const name of match.target.spec.replaces) names.add(name);
  }
  return names;
}

/** Answers `ShouldRateLimit`, for gRPC and HTTP alike. */
export class EnvoyService {
  constructor(
    private readonly engine: Engine,
    private readonly shedder: Shedder,
    private readonly modes: EnvoyModes,
  ) {}

  /** `call` tells how long its caller will wait. */
  async answer(
    request: RateLimitRequest,
    caller: Caller,
    call?: { getDeadline(): Date | number },
  ): Promise<RateLimitResponse> {
    authorize(caller, 'client');
    const { domain, descriptors } = request;
    const { modes } = this;
    const { client, view, observer } = this.engine;
    const domains = view.envoy;
    if (domain === '') throw invalid('rate limit domain must not be empty');
    if (descriptors.length === 0) throw invalid('rate limit descriptor list must not be empty');
    checkLength(descriptors.length, 'descriptors', MAX_DESCRIPTORS);
    if (domains === undefined)
      throw new WeirError('unavailable', 'no Envoy config is loaded; it comes from --envoy-config or --envoy-xds');
    this.shedder.admit();

    const matches = descriptors.map((descriptor) => domains.match(domain, descriptor));
    const replaced = replacedBy(matches);
    let spare = false;
    let paced = false;
    let refunding = false;
    const claims = matches.map((match, i): Claim | undefined => {
      if (match && match.target.limit === undefined) return undefined;
      if (match === undefined || replaced?.has(match.target.spec.name)) {
        spare ||= modes.quota;
        return undefined;
      }
      const { key, target } = match;
      const cost = Math.min(descriptors[i]!.hitsAddend ?? (request.hitsAddend || 1), MAX_COUNT);
      const quota = modes.quota || target.spec.quota === true;
      paced ||= target.limit!.traits.paces;
      const refund = descriptors[i]!.isNegativeHits;
      refunding ||= refund;
      spare ||= refund && quota;
      return { rule: target.limit!.rule, key, cost, target, quota, refund, decision: undefined };
    });
    const limited = (claims.includes(undefined) ? claims.filter(Boolean) : claims) as Claim[];
    checkLength(limited.length, 'limited descriptors', MAX_CHECKS);
    const open = refunding ? limited.filter(({ refund }) => !refund) : limited;
    if (refunding)
      await giveBack(
        this.engine,
        limited.filter(({ refund }) => refund),
      );
    // A tenth of the time is kept for the answer's way back.
    const withinMs = paced && call ? 0.9 * Math.max(0, Number(call.getDeadline()) - Date.now()) : undefined;
    const passed = await observer.timed('call', () => decideClaims(client, open, spare, withinMs));
    // Nothing marks a cost that is reported after the call, so any cost above the plain 1 may be one.
    const reported = open.some(({ cost }) => cost > 1);
    if (reported || modes.chargeRefused) await chargeUnpaid(this.engine, open, passed, reported);

    const statuses = claims.map((claim, i) => {
      if (claim) return statusOf(claim);
      return matches[i] && matches[i].target.limit === undefined ? UNLIMITED : NO_LIMIT;
    });
    return {
      overallCode: passed || modes.shadow ? Code.OK : Code.OVER_LIMIT,
      statuses,
      responseHeadersToAdd: modes.headers ? headersOf(modes.headers, statuses, claims) : [],
      dynamicMetadata: modes.metadata ? metadataOf(request, claims) : undefined,
    };
  }
}
