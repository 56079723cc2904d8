import type { Logger } from 'pino';
import type { AdminServiceService } from '../../proto/gen/weir/v1/admin.js';
import type { Caller } from '../access/caller.js';
import { listBreakers } from '../breakers/list.js';
import type { Coordination } from '../cluster/coordination.js';
import type { Peers } from '../cluster/peers.js';
import type { Engine } from '../engine/engine.js';
import type { Health } from '../health/health.js';
import type { History } from '../history/history.js';
import { Editor } from '../rules/editor.js';
import { getStats } from '../stats/cluster.js';
import type { Monitor } from '../stats/monitor.js';
import type { RedisStore } from '../store/redis/redis.js';
import { type AdminCaller, type Auditor, audit, describeCaller } from '../support/audit.js';
import { liftBan, listBans } from './bans.js';
import { setBreaker } from './breakers.js';
import { KeysAdmin } from './keys.js';
import { liftOwnBans } from './limited-bans.js';
import { LimitedRulesAdmin } from './limited-rules.js';
import type { LocalAdmin } from './local.js';
import { dismissNode } from './nodes.js';
import { RulesAdmin } from './rules.js';
import { getStatus } from './status.js';
import { Uploads } from './uploads.js';
import { UsageAdmin } from './usage.js';

type Operator = AdminCaller & Pick<Caller, 'grant'>;

export interface AdminMethod<Request, Response> {
  /** It changes nothing. */
  readonly reads: boolean;
  readonly handle: (request: Request, caller: Operator) => Promise<Response> | Response;
}

type Service = typeof AdminServiceService;

export type AdminMethods = {
  readonly [Name in keyof Service]: AdminMethod<
    ReturnType<Service[Name]['requestDeserialize']>,
    ReturnType<Service[Name]['responseDeserialize']>
  >;
};

export interface AdminParts {
  readonly engine: Engine;
  readonly local: LocalAdmin;
  readonly coordination: Coordination;
  readonly redis: RedisStore | undefined;
  readonly log: Logger;
  readonly monitor: Monitor;
  readonly peers: Peers;
  readonly health: Health;
  readonly history: History;
}

/** AdminService, whichever port serves it. The port checks that the caller is an admin, or passes `checkRequest`. */
export function adminMethods(parts: AdminParts): AdminMethods {
  const { engine, peers, health, history, local, coordination, monitor, log } = parts;
  const { view, breakerStates, bans } = engine;
  const editor = new Editor(view, coordination);
  const rulesWith = (given: Editor): RulesAdmin => new RulesAdmin(view, given, log);
  const rules = rulesWith(editor);
  const rulesOf = ({ grant }: Operator): RulesAdmin | LimitedRulesAdmin =>
    grant ? new LimitedRulesAdmin(grant, view, editor, rulesWith) : rules;
  const uploads = new Uploads(view.localClock);
  const keys = new KeysAdmin(engine, peers, local);
  const usage = new UsageAdmin(engine, parts.redis, health);
  const savedWithout = history.trafficWithout.bind(history);
  const auditorOf =
    (caller: AdminCaller): Auditor =>
    (action, what) => {
      audit(log, caller, action, what);
      history.audited(action, what, describeCaller(caller));
    };
  return {
    getStatus: { reads: true, handle: (_, { grant }) => getStatus(view, health, local, grant) },
    dismissNode: { reads: false, handle: (request, caller) => dismissNode(health.lost, request, auditorOf(caller)) },
    getRules: { reads: true, handle: (request) => rules.get(request) },
    diffRules: { reads: true, handle: (request, caller) => rulesOf(caller).diff(uploads.join(request)) },
    listRuleVersions: { reads: true, handle: (_, caller) => rulesOf(caller).history() },
    compareRuleVersions: { reads: true, handle: (request) => rules.compare(request) },
    applyRules: { reads: false, handle: (request, caller) => rulesOf(caller).apply(uploads.join(request), caller) },
    editRule: { reads: false, handle: (request, caller) => rulesOf(caller).edit(request, caller) },
    setOverride: { reads: false, handle: (request, caller) => rulesOf(caller).override(request, caller) },
    importOverrides: {
      reads: false,
      handle: (request, caller) => rulesOf(caller).importOverrides(uploads.join(request), caller),
    },
    uploadText: { reads: false, handle: (request) => uploads.add(request) },
    rollBackRules: { reads: false, handle: (request, caller) => rulesOf(caller).rollBack(request, caller) },
    inspectKey: { reads: true, handle: (request) => keys.inspect(request) },
    resetKey: { reads: false, handle: (request, caller) => keys.reset(request, auditorOf(caller)) },
    pauseKey: { reads: false, handle: (request, caller) => keys.pause(request, auditorOf(caller)) },
    listUsage: { reads: true, handle: (request) => usage.list(request) },
    listBreakers: { reads: true, handle: () => listBreakers(view.rules, breakerStates) },
    getStats: {
      reads: true,
      handle: (request, { grant }) =>
        getStats(
          engine,
          monitor,
          peers,
          savedWithout,
          grant ? { ...request, patterns: [...grant.patterns.read] } : request,
        ),
    },
    getHistory: {
      reads: true,
      handle: (request, { grant }) => history.get(request, grant && ((name) => grant.may('read', name))),
    },
    setBreaker: {
      reads: false,
      handle: (request, caller) => setBreaker(view.rules, breakerStates, request, auditorOf(caller)),
    },
    listBans: { reads: true, handle: (request, { grant }) => listBans(bans, request, grant) },
    liftBan: {
      reads: false,
      handle: (request, caller) => {
        const lift = (one: typeof request): ReturnType<typeof liftBan> => liftBan(bans, keys, one, auditorOf(caller));
        return caller.grant && request.rule === '' ? liftOwnBans(caller.grant, bans, request, lift) : lift(request);
      },
    },
  };
}
