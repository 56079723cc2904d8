// The calling side of a cell, for each way into Weir.
import { once } from 'node:events';
import { Agent, createServer, type RequestOptions, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { limit } from '../../client/adapters/http.js';
import { type Check, connect, type Weir } from '../../client/index.js';
import * as rls from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { AcquireRequest, AcquireResponse } from '../../proto/gen/weir/v1/limiter.js';
import { dial, unary } from '../servers/exchange.js';
import { type Cell, LIMITS } from './cells.js';

export interface Target {
  readonly address: string;
  readonly http: string;
}

export interface Caller {
  /** Resolves to whether the nth request was allowed. */
  call(checks: Check[], n: number): Promise<boolean>;
  close(): unknown;
}

const open = (address: string): Promise<Weir> => connect(address, { deadlineMs: 10_000, connectTimeoutMs: 30_000 });

function answeredOk(options: RequestOptions, body?: string): Promise<boolean> {
  return new Promise((resolve, reject) => {
    request(options, (response) => response.resume().on('end', () => resolve(response.statusCode === 200)))
      .on('error', reject)
      .end(body);
  });
}

async function sdk({ address }: Target, cell: Cell): Promise<Caller> {
  const clients = await Promise.all(Array.from({ length: cell.clients }, () => open(address)));
  const full = cell.rule === 'full-log';
  // One at a time, so that each is an entry.
  for (let left = full ? LIMITS['full-log'].limit : 0; left > 0; ) {
    left = (await clients[0]!.acquire(cell.rule, 'user-0')).remaining;
  }
  return {
    async call(checks, n): Promise<boolean> {
      const [weir, { rule, key, cost }] = [clients[n % clients.length]!, checks[0]!];
      // A peek goes to the store each time; a refusal would be remembered.
      const { allowed, degraded } = await (full
        ? weir.peekAll(checks)
        : checks.length > 1
          ? weir.acquireAll(checks)
          : weir.acquire(rule, key, { cost }));
      if (degraded) throw new Error('a decision was degraded');
      return allowed;
    },
    close: () => Promise.all(clients.map((weir) => weir.close())),
  };
}

async function grpc({ address }: Target): Promise<Caller> {
  const session = await dial(address);
  const exchange = unary(session, '/weir.v1.LimiterService/Acquire');
  return {
    async call(checks): Promise<boolean> {
      const message = AcquireRequest.encode(AcquireRequest.fromPartial({ checks })).finish();
      return AcquireResponse.decode(await exchange(message)).allowed === true;
    },
    close: () => session.close(),
  };
}

async function envoy({ address }: Target): Promise<Caller> {
  const session = await dial(address);
  const exchange = unary(session, '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit');
  return {
    async call(checks): Promise<boolean> {
      const descriptors = checks.map(({ key }) => ({ entries: [{ key: 'user', value: key }] }));
      const message = rls.RateLimitRequest.encode(rls.RateLimitRequest.fromPartial({ domain: 'bench', descriptors }));
      const { statuses } = rls.RateLimitResponse.decode(await exchange(message.finish()));
      return statuses.every(({ code, currentLimit }) => currentLimit && code === rls.RateLimitResponse_Code.OK);
    },
    close: () => session.close(),
  };
}

async function json({ http }: Target): Promise<Caller> {
  const [[host, port], agent] = [http.split(':'), new Agent({ keepAlive: true })];
  return {
    call: (checks) =>
      answeredOk({ host, port, agent, method: 'POST', path: '/v1/acquire' }, JSON.stringify({ checks })),
    close: () => agent.destroy(),
  };
}

/** The app runs in this process, so its HTTP is part of the figure. */
async function middleware({ address }: Target, { rule }: Cell): Promise<Caller> {
  const [weir, agent] = [await open(address), new Agent({ keepAlive: true })];
  const app = createServer(limit(weir, (_, response) => response.end(), { rule, key: ({ url }) => url }));
  await once(app.listen(0, '127.0.0.1'), 'listening');
  const { port } = app.address() as AddressInfo;
  return {
    call: (checks) => answeredOk({ host: '127.0.0.1', port, agent, path: `/${checks[0]!.key}` }),
    close: () => Promise.all([agent.destroy(), app.close(), weir.close()]),
  };
}

export const CALLERS: Record<Cell['via'], (target: Target, cell: Cell) => Promise<Caller>> = {
  SDK: sdk,
  gRPC: grpc,
  Envoy: envoy,
  HTTP: json,
  middleware,
};
