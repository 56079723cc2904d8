import { once } from 'node:events';
import { createServer } from 'node:http';
import { Metadata, status } from '@grpc/grpc-js';
import { createAdaptorServer } from '@hono/node-server';
import express from 'express';
import fastify from 'fastify';
import { Hono } from 'hono';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { limit as expressLimit } from '../../client/adapters/express.js';
import { limit as fastifyLimit } from '../../client/adapters/fastify.js';
import { decisionOf, limit as grpcLimit } from '../../client/adapters/grpc.js';
import { limit as honoLimit, limitFetch } from '../../client/adapters/hono.js';
import { limit as httpLimit } from '../../client/adapters/http.js';
import { embed } from '../../server/index.js';
import { startEcho } from '../rig/echo.js';
import { until } from '../rig/servers.js';

async function overHttp(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return async (password, signal) => {
    const response = await fetch(`http://127.0.0.1:${server.address().port}/${password}`, { signal });
    return { status: response.status, text: await response.text(), told: response.headers.has('retry-after') };
  };
}

const lastOf = (url) => url.split('/').at(-1);
const overFetch = (fetch) => overHttp(createAdaptorServer({ fetch, overrideGlobalObjects: false }));
const nodeHandler = (logIn) => async (request, response) => {
  response.statusCode = await logIn(lastOf(request.url), request.weirDecision);
  response.end();
};
const CODES = { 200: status.OK, 401: status.UNAUTHENTICATED, 429: status.RESOURCE_EXHAUSTED, 500: status.INTERNAL };

/** Each `serve` answers with the status that `logIn(password, decision)` gives. `refuse` sends the text of `word(answer)`. */
const APPS = {
  http: {
    serve: (weir, options, logIn) =>
      overHttp(createServer(httpLimit(weir, nodeHandler(logIn), { ...options, onError: () => {} }))),
    refuse: (word) => async (_, response, answer) => response.end(await word(answer)),
  },
  express: {
    serve: (weir, options, logIn) =>
      overHttp(createServer(express().use(expressLimit(weir, options), nodeHandler(logIn)))),
    refuse: (word) => async (_, response, answer) => response.send(await word(answer)),
  },
  fastify: {
    async serve(weir, options, logIn) {
      const app = fastify().setErrorHandler((_error, _request, reply) => reply.code(500).send());
      app.get('/*', { onRequest: fastifyLimit(weir, options) }, async ({ url, weirDecision }, reply) =>
        reply.code(await logIn(lastOf(url), weirDecision)).send(),
      );
      return overHttp((await app.ready()).server);
    },
    refuse: (word) => (_request, _reply, answer) => word(answer),
  },
  hono: {
    serve: (weir, options, logIn) =>
      overFetch(
        new Hono()
          .use(honoLimit(weir, options))
          .get('/*', async (c) => c.text('', await logIn(lastOf(c.req.url), c.get('weirDecision'))))
          .onError((_, c) => c.text('', 500)).fetch,
      ),
    refuse: (word) => async (c, answer) => c.text(await word(answer)),
  },
  fetch: {
    serve(weir, options, logIn) {
      const handler = async (r) => new Response('', { status: await logIn(lastOf(r.url), r.weirDecision) });
      return overFetch(limitFetch(weir, handler, options));
    },
    refuse: (word) => async (_, answer) => new Response(await word(answer), { status: answer.status }),
  },
  grpc: {
    async serve(weir, options, logIn) {
      const get = async (call, answer) => {
        const code = CODES[await logIn(call.request, decisionOf(call))];
        answer(code ? { code, details: '' } : null, '');
      };
      const { client, stop } = await startEcho({ get }, { server: [grpcLimit(weir, { ...options, onError() {} })] });
      onTestFinished(stop);
      return (password, signal) =>
        new Promise((resolve) => {
          const call = client.get(password, new Metadata(), (error) => {
            const http = Object.keys(CODES).find((each) => CODES[each] === (error?.code ?? 0));
            const told = error?.metadata.get('grpc-retry-pushback-ms').length > 0;
            resolve({ status: Number(http), text: error?.details, told });
          });
          signal?.addEventListener('abort', () => call.cancel());
        });
    },
    refuse: (word) => async (_, answer) => ({ details: await word(answer) }),
  },
};

const RULES = { limits: { login: { limit: 5, per: '15m' }, pool: { concurrency: 2, expiresAfter: '1h' } } };
const succeeded = (_, response) => response.code === status.OK || (response.statusCode ?? response.status) === 200;

describe.each(Object.keys(APPS))('%s', (name) => {
  async function setUp(options) {
    const weir = await embed(RULES);
    onTestFinished(() => weir.close());
    const decisions = [];
    const held = [];
    const logIn = async (password, decision) => {
      decisions.push(decision);
      if (password === 'slow') await new Promise((resolve) => held.push(resolve));
      return password === 'right' ? 200 : 401;
    };
    const send = await APPS[name].serve(weir, { key: async () => 'alice', ...options }, logIn);
    const left = async (rule = 'login') => (await weir.peek(rule, 'alice', { cost: 0 })).remaining;
    return { weir, send, decisions, held, left };
  }

  test('only failed logins count, and twenty parallel guesses let only the limit through', async () => {
    const { send, held, left } = await setUp({ rule: 'login', refundIf: succeeded });
    for (let i = 0; i < 7; i++) {
      expect((await send('right')).status).toBe(200);
      await until('it is refunded', async () => (await left()) === 5);
    }
    const statuses = [];
    const guesses = Array.from({ length: 20 }, async () => statuses.push((await send('slow')).status));
    await until('each is refused or being checked', () => statuses.length + held.length === 20);
    for (const release of held) release();
    await Promise.all(guesses);
    expect(statuses).toEqual([...Array(15).fill(429), ...Array(5).fill(401)]);
    expect([(await send('right')).status, await left()]).toEqual([429, 0]);
  });

  test('a guess whose caller leaves before the answer is not free', async () => {
    const { send, held, left } = await setUp({ rules: ['login', 'pool'], refundIf: succeeded });
    const caller = new AbortController();
    const guess = send('slow', caller.signal).catch(() => {});
    await until('it is being checked', () => held.length === 1);
    caller.abort();
    await guess;
    await until('the server has seen it go', async () => (await left('pool')) === 2);
    held[0]();
    await send('wrong');
    expect(await left()).toBe(3);
  });

  test('a test that throws refunds nothing, and warns', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const { send, left } = await setUp({ rule: 'login', refundIf: () => Promise.reject(new Error('no session')) });
    expect((await send('right')).status).toBe(200);
    await until('it has warned', () => warn.mock.calls.some(([text]) => `${text}`.includes('no session')));
    expect(await left()).toBe(4);
  });

  test('the application gets the decision, and may word a refusal', async () => {
    const onRefused = APPS[name].refuse(async ({ decision }) => `${decision.key} must wait`);
    const { send, decisions } = await setUp({ rule: 'login', cost: 3, onRefused });
    await send('wrong');
    expect(await send('right')).toEqual({ status: 429, text: 'alice must wait', told: true });
    expect(decisions).toMatchObject([{ allowed: true, rule: 'login', key: 'alice', remaining: 2 }]);
  });

  test('a handler for refusals that fails lets nobody in', async () => {
    const onRefused = APPS[name].refuse(() => Promise.reject(new Error('no template')));
    const { send, decisions } = await setUp({ rule: 'login', cost: 6, onRefused });
    expect((await send('right')).status).toBeGreaterThanOrEqual(429);
    expect(decisions).toEqual([]);
  });

  test('a key that rejects with nothing lets nobody in', async () => {
    const { send, decisions } = await setUp({ rule: 'login', key: () => Promise.reject() });
    expect([(await send('right')).status, decisions]).toEqual([500, []]);
  });
});
