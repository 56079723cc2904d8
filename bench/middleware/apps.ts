// A hello-world app in each framework: bare, with a limiter's headers alone, behind Weir, or behind the framework's usual limiter on Redis.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import fastifyRateLimit from '@fastify/rate-limit';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import fastify from 'fastify';
import { Redis } from 'ioredis';
import { type RedisReply, RedisStore } from 'rate-limit-redis';
import { limit as expressLimit } from '../../client/adapters/express.js';
import { limit as fastifyLimit } from '../../client/adapters/fastify.js';
import { connect } from '../../client/index.js';
import { BY_ADDRESS, ONE_KEY } from './limits.js';

export type Framework = 'Fastify' | 'Express';
export type Limiter = 'bare' | 'headers' | 'weir' | 'peer' | 'pipelined peer';

export interface Servers {
  readonly addresses: string;
  readonly redis: string;
  /** One leased key for all, or a limit for each address with the headers that the peers send. */
  readonly byAddress: boolean;
}

const HELLO = { hello: 'world' };
let remaining = 0;

/** What any limiter costs that tells its callers as much. A header that changes costs more than a constant one. */
function headers(byAddress: boolean): Record<string, string> {
  remaining = (remaining || 1_000_000) - 1;
  if (!byAddress) return { ratelimit: `"api";r=${remaining};t=1`, 'ratelimit-policy': '"api";q=1000000;w=1' };
  return { 'x-ratelimit-limit': '1000', 'x-ratelimit-remaining': `${remaining % 1000}`, 'x-ratelimit-reset': '60' };
}

const weirOptions = (byAddress: boolean): object => (byAddress ? { headers: 'legacy' } : { rule: 'api' });
const peerLimit = (byAddress: boolean): { limit: number; ms: number; keyGenerator?: () => string } =>
  byAddress ? { limit: BY_ADDRESS.limit, ms: 60_000 } : { limit: ONE_KEY.limit, ms: 1000, keyGenerator: () => 'all' };

function redisFor(limiter: Limiter, url: string): Redis | undefined {
  return limiter.endsWith('peer') ? new Redis(url, { enableAutoPipelining: limiter !== 'peer' }) : undefined;
}

async function serveFastify(limiter: Limiter, { addresses, redis: url, byAddress }: Servers): Promise<AddressInfo> {
  const redis = redisFor(limiter, url);
  // The peers read the address from the framework.
  const app = fastify({ trustProxy: byAddress && redis ? '127.0.0.1' : false });
  const { limit, ms, ...key } = peerLimit(byAddress);
  if (limiter === 'headers') {
    app.addHook('onRequest', (_request, reply, done) => {
      reply.headers(headers(byAddress));
      done();
    });
  }
  if (limiter === 'weir') app.addHook('onRequest', fastifyLimit(await connect(addresses), weirOptions(byAddress)));
  if (redis) await app.register(fastifyRateLimit, { redis, max: limit, timeWindow: ms, ...key });
  app.get('/', (_request, reply) => {
    reply.send(HELLO);
  });
  await app.listen({ host: '127.0.0.1', port: 0 });
  return app.server.address() as AddressInfo;
}

async function serveExpress(limiter: Limiter, { addresses, redis: url, byAddress }: Servers): Promise<AddressInfo> {
  const app = express();
  const redis = redisFor(limiter, url);
  if (limiter === 'headers') {
    app.use((_request, response, next) => {
      response.set(headers(byAddress));
      next();
    });
  }
  if (limiter === 'weir') app.use(expressLimit(await connect(addresses), weirOptions(byAddress)));
  if (redis) {
    const { limit, ms, ...key } = peerLimit(byAddress);
    app.set('trust proxy', 'loopback');
    const store = new RedisStore({ sendCommand: (name, ...args) => redis.call(name!, ...args) as Promise<RedisReply> });
    app.use(rateLimit({ store, limit, windowMs: ms, ...key }));
  }
  app.get('/', (_request, response) => {
    response.json(HELLO);
  });
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  return server.address() as AddressInfo;
}

/** Resolves to the app's URL. */
export async function serve(framework: Framework, limiter: Limiter, servers: Servers): Promise<string> {
  const { port } = await (framework === 'Fastify' ? serveFastify : serveExpress)(limiter, servers);
  return `http://127.0.0.1:${port}/`;
}
