import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json, text } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { runWeir } from '../rig/cli.js';
import { adopt, cleanUp, freePort, scratchFolder } from '../rig/processes.js';
import { metric, type NodeProcess, rulesFile, spawnNode, until, WEIR } from '../rig/servers.js';

const TOKEN = 'a-client-token-for-the-bench';
const rules = { limits: { few: { limit: 6, per: '1h' }, wide: { limit: 1e9, per: '1s', burst: 1e9 } } };
let node: NodeProcess;

const bench = (args, env = { WEIR_CLIENT_TOKEN: TOKEN }) =>
  runWeir(['bench', '--address', node.address, ...args.split(' ')], env);
const reportOf = async (args) => JSON.parse((await bench(`${args} --json`)).output);
const sum = (values) => values.reduce((a, b) => a + b, 0);

/** A run on a node of its own, once that node has heard from it. */
async function underWay(...args) {
  const own = await spawnNode('--rules', rulesFile(rules));
  const child = adopt(spawn(process.execPath, [WEIR, 'bench', 'wide', '--address', own.address, '--json', ...args]));
  const ended = Promise.all([text(child.stdout), once(child, 'exit')]);
  await until('the load arrives', async () => (await metric(own.http, 'weir_decisions_total')) > 5);
  return { own, child, ended: ended.then(([output, [code]]) => ({ report: JSON.parse(output), code })) };
}

beforeAll(async () => {
  node = await spawnNode('--rules', rulesFile(rules), '--client-token', TOKEN);
});
afterAll(cleanUp);

test('it counts what the node decided, and draws no bar off a terminal', async () => {
  const { code, output } = await bench('few --via grpc --calls 100 --keys 4 --cost 2 --key-prefix unary-');
  expect(code).toBe(0);
  expect(output).toMatch(/calls +100 .*\nallowed +12 .*\nrefused +88 .*\ndegraded +0 .*\nfailed +0 /);
  expect(output).toMatch(/P50 .*\n[\d.]+ ms/);
  expect(output).not.toMatch(/[[%]/);
});

test("the SDK's run is written in ghz's format, with no token in it", async () => {
  const file = join(scratchFolder(), 'report.json');
  const report = await reportOf(`few --calls 100 --keys 4 --connections 2 --output ${file}`);
  expect(JSON.parse(readFileSync(file, 'utf8'))).toEqual(report);
  expect(report).toMatchObject({ count: 100, endReason: 'normal', statusCodeDistribution: { OK: 100 } });
  expect(Number(report.tags.allowed) + Number(report.tags.refused)).toBe(100);
  expect(sum(report.histogram.map((bucket) => bucket.count))).toBe(100);
  const times = [report.fastest, ...report.latencyDistribution.map(({ latency }) => latency), report.slowest];
  expect(times).toEqual(times.toSorted((a, b) => a - b));
  expect([...times, report.total, report.average].every(Number.isInteger)).toBe(true);
  expect(JSON.stringify(report)).not.toContain(TOKEN);
});

test('--rate holds calls back, and --duration ends the run', async () => {
  const report = await reportOf('wide --rate 20 --duration 500ms');
  expect(report.count).toBeLessThanOrEqual(10);
  expect(report.total).toBeGreaterThanOrEqual(500e6);
  expect(report.endReason).toBe('timeout');
});

test('Ctrl-C ends a run on a leased key with its report', async () => {
  const { child, ended } = await underWay('--keys', '1', '--duration', '1h');
  child.kill('SIGINT');
  expect(await ended).toMatchObject({ code: 0, report: { endReason: 'cancel' } });
});

test('a node that dies gives failed calls by gRPC, and degraded ones by the SDK', async () => {
  const [unary, sdk] = await Promise.all(
    ['grpc', 'sdk'].map(async (via) => {
      const { own, ended } = await underWay('--via', via, '--rate', '200', '--calls', '800', '--keys', '800');
      await own.stop();
      return ended;
    }),
  );
  expect(unary.code).toBe(1);
  expect(unary.report.statusCodeDistribution.Unavailable).toBeGreaterThan(0);
  expect(sum(Object.values(unary.report.statusCodeDistribution))).toBe(800);
  expect(Number(sdk.report.tags.degraded)).toBeGreaterThan(0);
});

test('it posts to a new project or a given one, and keeps its figures if the post fails', async () => {
  const posts = [];
  const web = createServer(async (request, response) => {
    posts.push([request.url, (await json(request)).count]);
    if (request.url.includes('/9/')) response.writeHead(404).end('record not found');
    else response.writeHead(201).end(JSON.stringify({ project: { id: 3 }, report: { id: 7 } }));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => web.close());
  await once(web, 'listening');
  const post = `wide --calls 5 --post http://127.0.0.1:${web.address().port}`;
  expect((await bench(post)).output).toContain('report 7 of project 3');
  const failed = await bench(`${post}/ghz/ --project 9`);
  expect(failed).toEqual({ code: 1, output: expect.stringMatching(/calls +5 [\s\S]*404 "record not found"/) });
  expect(posts).toEqual([
    ['/api/ingest/', 5],
    ['/ghz/api/projects/9/ingest/', 5],
  ]);
});

test.concurrent.each([
  ['nope', /nope/],
  ['wide --token not-the-right-token', /token/],
  ['wide --concurrency 0', /whole number from 1/],
  ['wide --project 1', /--project needs --post/],
  ['wide --post ghz-web:8080', /http or https URL/],
  ['wide --output /dev/null/report.json', /ENOTDIR/],
])('%s is refused before any load', async (args, cause) => {
  const { code, output } = await bench(args);
  expect([code, output]).toEqual([1, expect.stringMatching(cause)]);
  expect(output).not.toContain('COUNT');
});

test('it exits with 2 if no node answers', async () => {
  expect((await bench(`wide --address 127.0.0.1:${await freePort()}`)).code).toBe(2);
});
