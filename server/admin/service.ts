import type { Logger } from 'pino';
import type { AdminServiceService } from '../../proto/gen/weir/v1/admin.js';
import type { Engine } from '../engine.js';
import type { Peers } from '../peers.js';
import { getStats } from '../stats/cluster.js';
import type { Monitor } from '../stats/monitor.js';
import type { AdminCaller } from './audit.js';
import { liftBan, listBans } from './bans.js';
import { listBreakers, setBreaker } from './breakers.js';

export interface AdminMethod<Request, Response> {
  /** It changes nothing. */
  readonly reads: boolean;
  readonly handle: (request: Request, caller: AdminCaller) => Promise<Response> | Response;
}

type Service = typeof AdminServiceService;

export type AdminMethods = {
  readonly [Name in keyof Service]?: AdminMethod<
    ReturnType<Service[Name]['requestDeserialize']>,
    ReturnType<Service[Name]['responseDeserialize']>
  >;
};

export interface AdminParts {
  readonly engine: Engine;
  readonly log: Logger;
  readonly monitor: Monitor;
  readonly peers: Peers;
}

/** AdminService, whichever port serves it. The port checks that the caller is an admin. */
export function adminMethods({ engine, monitor, peers }: AdminParts): AdminMethods {
  const { view, board, bans } = engine;
  return {
    listBreakers: { reads: true, handle: () => listBreakers(view.rules, board) },
    setBreaker: { reads: false, handle: (request) => setBreaker(view.rules, board, request) },
    getStats: { reads: true, handle: (request) => getStats(engine, monitor, peers, request) },
    listBans: { reads: true, handle: () => listBans(bans) },
    liftBan: { reads: false, handle: (request) => liftBan(bans, request) },
  };
}
