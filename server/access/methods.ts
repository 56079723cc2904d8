// What a limited token may ask of each RPC, over gRPC and HTTP alike. An RPC that is not listed here is refused.
import { RateLimitServiceService } from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { AdminServiceService, type EditResult } from '../../proto/gen/weir/v1/admin.js';
import {
  type AcquireRequest,
  type Batch,
  type BreakerId,
  type Check,
  LimiterServiceService,
  type ReportRequest,
  type SyncRequest,
} from '../../proto/gen/weir/v1/limiter.js';
import { PeerServiceService } from '../../proto/gen/weir/v1/peer.js';
import { ROOT, ruleNameOf } from '../config/envoy/names.js';
import type { Caller } from './caller.js';
import { mayHave, partFor } from './documents.js';
import { checkFields, type Fields, ownId, ownName, ownNameOrAll, plain, plainFields, type Scope } from './fields.js';
import type { Grant, Right } from './grant.js';

interface MethodCheck<Request, Response> {
  /** The token needs it for every name in the request. */
  readonly right: Right;
  readonly request: Fields<Request>;
  /** Builds the answer anew from what the token may see, so that a field which it does not name is left out. */
  readonly answer: (response: Response, grant: Grant) => Response;
}

interface Definition<Request, Response> {
  readonly path: string;
  requestDeserialize(bytes: Buffer): Request;
  responseDeserialize(bytes: Buffer): Response;
}

type Entry = [path: string, check: MethodCheck<object, unknown> | undefined];

function open<Request, Response>(
  { path, responseDeserialize }: Definition<Request, Response>,
  right: Right,
  request: NoInfer<Fields<Request>>,
  answer: NoInfer<(response: Response, grant: Grant) => Partial<Response>>,
): Entry {
  const filled = (response: unknown, grant: Grant): unknown =>
    answer === whole ? response : { ...responseDeserialize(Buffer.alloc(0)), ...answer(response as Response, grant) };
  return [path, { right, request, answer: filled }];
}

const closed = ({ path }: { path: string }): Entry => [path, undefined];

/** The answer tells only of the names in the request. */
const whole = <Response>(response: Response): Response => response;
/** The handler takes the caller's grant, and answers within it. */
const byHandler = whole;

function readable<Item>(grant: Grant, items: readonly Item[], nameOf: (item: Item) => string): Item[] {
  return items.filter((item) => grant.may('read', nameOf(item)));
}

const ruleOf = ({ rule }: { rule: string }): string => rule;
const breakerOf = ({ breaker }: { breaker?: BreakerId | undefined }): string => breaker!.name;

function ownResult({ result }: { result?: EditResult | undefined }, grant: Grant): { result: EditResult } {
  const changes = result!.changes.filter((change) => mayHave(grant, 'read', change));
  return { result: { version: result!.version, changes } };
}

/** An Envoy domain is granted whole. */
function ownDomain(domain: string, { grant }: Scope): string {
  grant.demand('use', `${ruleNameOf(ROOT, domain)}/*`);
  return domain;
}

function namedSection(section: string, { grant }: Scope): string {
  if (section === 'system') throw grant.refusal('edit system, which holds for every team');
  return section;
}

const KEY = { rule: ownName, key: plain };
const TERMS = plainFields('plan', 'limit', 'anchor');
const FLOW = plainFields('tenant', 'priority');
const CHECK: Fields<Check> = { ...KEY, ...TERMS, ...FLOW, cost: plain };
const BREAKER: Fields<BreakerId> = { name: ownName, key: plain };

const REPORT: Fields<ReportRequest> = {
  client: ownId,
  sequence: plain,
  settlements: {
    ...KEY,
    ...plainFields('charged', 'chargedAt', 'cost', 'id', 'renew', 'ageMs'),
    ...FLOW,
    terms: TERMS,
  },
  renewals: {
    ...KEY,
    ...plainFields('demand', 'cost', 'held', 'consumed', 'returned', 'release', 'direct', 'window'),
    returnedLots: plainFields('tokens', 'chargedAt'),
  },
  usage: {
    rule: ownName,
    ...plainFields('allowed', 'refused', 'shadowed', 'degraded', 'leased', 'allowedKeys', 'refusedKeys'),
    ...plainFields('ageMs', 'spanMs'),
    keys: plainFields('key', 'allowed', 'refused', 'shadowed'),
    duplicates: plainFields('allowed', 'refused', 'shadowed', 'degraded'),
  },
  outcomes: {
    breaker: BREAKER,
    ...plainFields('successes', 'failures', 'slow', 'refused', 'streak', 'successAgeMs', 'probe', 'open'),
  },
  probes: BREAKER,
  strikes: { ...KEY, count: plain },
  resets: KEY,
  pauses: { ...KEY, ms: plain },
  writeBack: { id: ownId, admitted: { ...KEY, ...plainFields('tokens', 'ageMs'), terms: TERMS } },
};

const BATCH: Fields<Batch> = {
  rules: ownName,
  ...plainFields('ruleIndexes', 'keys', 'costs', 'operations', 'joined', 'bounds'),
  terms: TERMS,
  flows: plainFields('tenants', 'priorities'),
};

const ACQUIRE: Fields<AcquireRequest> = {
  checks: CHECK,
  breaker: BREAKER,
  client: ownId,
  ...plainFields('maxWaitMs', 'peek'),
};

const SYNC: Fields<SyncRequest> = {
  ...plainFields('id', 'notAfter'),
  client: ownId,
  batch: BATCH,
  report: REPORT,
  tickets: { batch: BATCH, ...plainFields('ids', 'indexes', 'waitMs', 'withinBurst', 'cancelled', 'clear') },
  // The handler checks a gate's policies, and their rules.
  calls: {
    cancelled: plain,
    calls: { id: plain, acquire: ACQUIRE, gate: plainFields('inputs', 'policies', 'headers') },
  },
};

const [limiter, admin] = [LimiterServiceService, AdminServiceService];

export const METHODS: ReadonlyMap<string, Entry[1]> = new Map([
  open(limiter.acquire, 'use', ACQUIRE, whole),
  open(limiter.report, 'use', REPORT, whole),
  open(limiter.sync, 'use', SYNC, whole),
  open(
    RateLimitServiceService.shouldRateLimit,
    'use',
    {
      domain: ownDomain,
      hitsAddend: plain,
      descriptors: {
        entries: plainFields('key', 'value'),
        limit: plainFields('requestsPerUnit', 'unit'),
        ...plainFields('hitsAddend', 'isNegativeHits'),
      },
    },
    whole,
  ),

  open(admin.getStatus, 'read', {}, byHandler),
  open(
    admin.getRules,
    'read',
    plainFields('version', 'mostOverrides'),
    ({ version, rules, edited, leftOut }, grant) => ({
      version,
      leftOut: readable(grant, leftOut, ruleOf),
      rules: JSON.stringify(partFor(grant, 'read', JSON.parse(rules))),
      edited: edited.filter((id) => mayHave(grant, 'read', id)),
    }),
  ),
  open(admin.diffRules, 'read', plainFields('text', 'fileName', 'upload'), byHandler),
  open(admin.listRuleVersions, 'read', {}, byHandler),
  open(admin.compareRuleVersions, 'read', plainFields('from', 'to'), ({ rules }, grant) => ({
    rules: rules.filter((id) => mayHave(grant, 'read', id)),
  })),
  open(admin.inspectKey, 'read', KEY, whole),
  open(admin.listUsage, 'read', { rule: ownName, ...plainFields('previous', 'pageSize', 'pageToken') }, whole),
  open(admin.listBreakers, 'read', {}, ({ breakers }, grant) => ({ breakers: readable(grant, breakers, breakerOf) })),
  open(admin.listBans, 'read', plainFields('search', 'offset', 'pageSize'), byHandler),
  open(
    admin.getStats,
    'read',
    { rule: ownNameOrAll, ...plainFields('seconds', 'rules', 'keys', 'local', 'patterns') },
    // The handler asks each node for the token's patterns, but an older node gives all.
    ({ untilMs, total, nodes, silentNodes, ...lists }, grant) => ({
      ...{ untilMs, total, nodes, silentNodes },
      rules: readable(grant, lists.rules, ruleOf),
      busiestKeys: readable(grant, lists.busiestKeys, ruleOf),
      mostRefusedKeys: readable(grant, lists.mostRefusedKeys, ruleOf),
      mostShadowedKeys: readable(grant, lists.mostShadowedKeys, ruleOf),
      breakers: readable(grant, lists.breakers, breakerOf),
      transitions: readable(grant, lists.transitions, breakerOf),
    }),
  ),
  open(
    admin.getHistory,
    'read',
    {
      rule: ownNameOrAll,
      ...plainFields('sinceMs', 'untilMs', 'search', 'points', 'rules', 'keys', 'events', 'kinds', 'pageToken'),
    },
    byHandler,
  ),

  open(admin.applyRules, 'edit', plainFields('text', 'fileName', 'upload', 'ifVersion'), ownResult),
  open(
    admin.editRule,
    'edit',
    { section: namedSection, name: ownName, ...plainFields('text', 'keepOverrides', 'ifVersion') },
    ownResult,
  ),
  open(admin.setOverride, 'edit', { ...KEY, ...plainFields('text', 'ifVersion') }, ownResult),
  open(
    admin.importOverrides,
    'edit',
    { rule: ownName, ...plainFields('text', 'fileName', 'upload', 'replace', 'ifVersion') },
    ownResult,
  ),
  open(admin.uploadText, 'edit', plainFields('upload', 'text'), whole),
  open(admin.rollBackRules, 'edit', plainFields('version', 'ifVersion'), ownResult),
  open(admin.resetKey, 'edit', KEY, whole),
  open(admin.pauseKey, 'edit', { ...KEY, ms: plain }, whole),
  open(admin.setBreaker, 'edit', { breaker: BREAKER, state: plain }, whole),
  open(admin.liftBan, 'edit', { rule: ownNameOrAll, ...plainFields('key', 'paused') }, byHandler),

  closed(admin.dismissNode),
  ...Object.values(PeerServiceService).map(closed),
]);

/** Throws unless the token may make this request, which is changed in place. */
export function checkRequest(grant: Grant, path: string, request: object): MethodCheck<object, unknown> {
  const check = METHODS.get(path);
  if (check === undefined) throw grant.refusal(`call ${path}; that needs an admin token`);
  const { right } = check;
  if (right !== 'use' && grant.patterns[right].length === 0) throw grant.refusal(`${right} anything`);
  checkFields(request, check.request, { grant, right, onStream: path === limiter.sync.path });
  return check;
}

/** Every unary call is served through this. For a client's or an admin's token it only calls `handle`. */
export function withinGrant<Response>(
  { grant }: Caller,
  path: string,
  request: unknown,
  handle: () => Promise<Response> | Response,
): Promise<Response> | Response {
  if (grant === undefined) return handle();
  const { answer } = checkRequest(grant, path, request as object);
  return Promise.resolve(handle()).then((response) => answer(response, grant) as Response);
}
