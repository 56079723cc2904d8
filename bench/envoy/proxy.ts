// A real Envoy with one worker. It asks a rate limit service about each request, and then answers from a second listener.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, Program, scratchFolder } from '../../test/rig/processes.js';
import { sum } from '../rows.js';

const TYPES = 'type.googleapis.com/envoy.extensions';
const ROUTER = { name: 'router', typed_config: { '@type': `${TYPES}.filters.http.router.v3.Router` } };
/** It sets no timeout, so the default of 20 ms applies. */
const RATE_LIMIT = {
  name: 'ratelimit',
  typed_config: {
    '@type': `${TYPES}.filters.http.ratelimit.v3.RateLimit`,
    domain: 'bench',
    rate_limit_service: { transport_api_version: 'V3', grpc_service: { envoy_grpc: { cluster_name: 'limiter' } } },
  },
};

export interface Proxy {
  readonly url: string;
  /** Requests so far that the service allowed, and that passed because it failed or was late. */
  counts(): Promise<{ checked: number; unchecked: number }>;
  stop(): Promise<unknown>;
}

function at(port: number): object {
  return { address: { socket_address: { address: '127.0.0.1', port_value: port } } };
}

function listener(name: string, port: number, host: object, filters: object[]): object {
  const manager = {
    '@type': `${TYPES}.filters.network.http_connection_manager.v3.HttpConnectionManager`,
    stat_prefix: name,
    route_config: { virtual_hosts: [{ name, domains: ['*'], ...host }] },
    http_filters: filters,
  };
  return { ...at(port), filter_chains: [{ filters: [{ name: 'http', typed_config: manager }] }] };
}

function cluster(name: string, port: number): object {
  return { name, load_assignment: { cluster_name: name, endpoints: [{ lb_endpoints: [{ endpoint: at(port) }] }] } };
}

/** A request's key is its `x-user` header. */
export async function startProxy(binary: string, service: string): Promise<Proxy> {
  const [admin, front, app] = [await freePort(), await freePort(), await freePort()];
  const match = { prefix: '/' };
  const limited = {
    rate_limits: [{ actions: [{ request_headers: { header_name: 'x-user', descriptor_key: 'user' } }] }],
    routes: [{ match, route: { cluster: 'app' } }],
  };
  const static_resources = {
    listeners: [
      listener('front', front, limited, [RATE_LIMIT, ROUTER]),
      listener('app', app, { routes: [{ match, direct_response: { status: 200 } }] }, [ROUTER]),
    ],
    clusters: [
      cluster('app', app),
      { ...cluster('limiter', Number(service.split(':')[1])), http2_protocol_options: {} },
    ],
  };
  const file = join(scratchFolder(), 'envoy.json');
  writeFileSync(file, JSON.stringify({ admin: at(admin), static_resources }));
  const flags = ['--config-path', file, '--concurrency', '1', '--disable-hot-restart'];
  const program = await new Program(binary, flags, /starting main dispatch loop/).start();
  return {
    url: `http://127.0.0.1:${front}/`,
    async counts(): ReturnType<Proxy['counts']> {
      const text = await (await fetch(`http://127.0.0.1:${admin}/stats?filter=ratelimit`)).text();
      const count = (name: string): number =>
        sum([...text.matchAll(new RegExp(`ratelimit\\.${name}: (\\d+)`, 'g'))].map(([, value]) => Number(value)));
      return { checked: count('ok'), unchecked: count('failure_mode_allowed') };
    },
    stop: () => program.stop(),
  };
}
