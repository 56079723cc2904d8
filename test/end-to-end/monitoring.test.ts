import { execFile, spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { connect } from '../../client/index.js';
import { runWeir } from '../rig/cli.js';
import { request } from '../rig/gate.js';
import { freePort, Program, scratchFolder } from '../rig/processes.js';
import { type Cluster, metric, startCluster, until } from '../rig/servers.js';
import { elapse } from '../rig/time.js';

const ODD_KEY = 'mallory\n\x1b[2J';
const rules = {
  limits: {
    api: { limit: 1e6, per: '1s', burst: 1e6 },
    login: { limit: 1, per: '1h' },
    door: { limit: 1, per: '1h' },
    counted: { limit: 10, per: '1h' },
  },
  breakers: { payments: { failureRate: '50%', window: '1m', minCalls: 5, openFor: '1h' }, search: { window: '1m' } },
  policies: {
    p: { trustedProxies: 'none', limits: [{ rule: 'door', by: 'ip', ban: { after: 2, within: '1h', for: '1h' } }] },
  },
};

let cluster: Cluster;
let prometheus: Program;
let prometheusUrl: string;
let clients: Awaited<ReturnType<typeof connect>>[];
let busy = true;
let load: Promise<unknown>;

const query = async (expr: string) => {
  const response = await fetch(`${prometheusUrl}/api/v1/query?query=${encodeURIComponent(expr)}`);
  const answer = JSON.parse(await response.text());
  if (answer.status !== 'success') throw new Error(`${expr}: ${answer.error}`);
  return answer.data.result.filter(({ value }) => value[1] !== 'NaN');
};
const everywhere = async (prefix: string) =>
  (await Promise.all(cluster.nodes.map(({ http }) => metric(http, prefix)))).reduce((a, b) => a + b);
const top = (...flags: string[]) => runWeir(['top', '--address', cluster.nodes[0].address, ...flags]);
const stats = async (...flags: string[]) => JSON.parse((await top('--json', ...flags)).output);
const sum = (counts: number[]) => counts.reduce((a, b) => a + b);

beforeAll(async () => {
  cluster = await startCluster(rules as never, 2, '--store-timeout', '2s');
  const [folder, port] = [scratchFolder(), await freePort()];
  const scrape = { job_name: 'weir', static_configs: [{ targets: cluster.nodes.map(({ http }) => http) }] };
  writeFileSync(
    join(folder, 'config'),
    JSON.stringify({ global: { scrape_interval: '1s' }, scrape_configs: [scrape] }),
  );
  const flags = [
    `--config.file=${folder}/config`,
    `--storage.tsdb.path=${folder}/data`,
    `--web.listen-address=127.0.0.1:${port}`,
  ];
  prometheus = await new Program('prometheus', flags, /ready to receive web requests/).start();
  prometheusUrl = `http://127.0.0.1:${port}`;
  clients = await Promise.all(cluster.nodes.map(({ address }) => connect(address, { deadlineMs: 10_000 })));
  load = Promise.all(
    clients.map(async (weir, node) => {
      const body = JSON.stringify({ checks: [{ rule: 'api', key: 'plain' }] });
      for (let i = 0; busy; i++) {
        await Promise.all([
          ...Array.from({ length: 50 }, () => weir.acquire('api', 'whale')),
          ...Array.from({ length: 10 }, () => weir.acquire('login', ODD_KEY)),
          weir.acquire('api', `cold-${node}-${i}`),
          weir.protect('search', async () => 1),
          fetch(`http://${cluster.nodes[node].http}/v1/acquire`, {
            method: 'POST',
            headers: { 'content-type': 'application/json' },
            body,
          }).then((response) => response.text()),
        ]);
        // This paces the load, so that Prometheus gets its share of the cores.
        await elapse(20);
      }
    }),
  );
});

afterAll(async () => {
  busy = false;
  await load;
  await Promise.all(clients.map((weir) => weir.close()));
  await Promise.all([cluster.stop(), prometheus.stop()]);
});

test('the alerts pass their unit tests, and each has a test and a row in the manual', async () => {
  await promisify(execFile)('promtool', ['test', 'rules', 'deploy/prometheus/alerts.test.yaml']);
  for (const { alert } of parse(readFileSync('deploy/prometheus/alerts.yaml', 'utf8')).groups[0].rules) {
    expect(readFileSync('deploy/prometheus/alerts.test.yaml', 'utf8')).toContain(`alertname: ${alert}\n`);
    expect(readFileSync('docs/operations.md', 'utf8')).toContain(`| \`${alert}\` |`);
  }
});

test('every decision counts once, on whichever node, remembered refusals included', async () => {
  for (const weir of clients) for (let i = 0; i < 100; i++) await weir.acquire('counted', 'alice');
  await until('they are counted', async () => (await everywhere('weir_decisions_total{rule="counted"')) >= 200);
  expect(await everywhere('weir_decisions_total{rule="counted",outcome="refused"')).toBe(190);
  await expect
    .poll(async () => (await stats('--rule', 'counted')).rules.map((each) => [sum(each.allowed), sum(each.refused)]), {
      timeout: 20_000,
    })
    .toEqual([[10, 190]]);
});

test('a breaker that trips and a ban show in the metrics, once each', async () => {
  await until('Prometheus has seen both nodes', async () => (await query('weir_leader')).length === 2);
  await until('the breaker opens', async () => {
    await clients[0].protect('payments', () => Promise.reject(new Error('down'))).catch(() => {});
    return (await everywhere('weir_breakers{breaker="payments",state="open"')) === 2;
  });
  await until('the key is banned', async () => {
    await clients[0].gate(request('/', { address: '192.0.2.1' }));
    return (await everywhere('weir_bans ')) === 2;
  });
  expect(await everywhere('weir_breaker_transitions_total{breaker="payments"')).toBe(1);
  expect(await everywhere('weir_breaker_calls_total{breaker="payments",outcome="failure"')).toBeGreaterThanOrEqual(5);
  expect(await everywhere('weir_bans_total{rule="door"')).toBe(1);
});

test('top shows the whole cluster, with the keys that clients decided locally', async () => {
  const { nodes, busiestKeys, mostRefusedKeys, breakers, transitions } = await stats();
  expect(await everywhere('weir_leased_decisions_total{rule="api"')).toBeGreaterThan(100);
  expect(nodes).toBe(2);
  expect(busiestKeys[0]).toMatchObject({ rule: 'api', key: 'whale', refusedPerSecond: 0 });
  expect(mostRefusedKeys[0]).toMatchObject({ rule: 'login', key: ODD_KEY });
  expect(breakers).toMatchObject([
    { breaker: { name: 'payments' }, state: 'open', failureRate: 1 },
    { breaker: { name: 'search' }, state: 'closed', failureRate: 0, calls: expect.toSatisfy((calls) => calls > 0) },
  ]);
  expect(transitions).toMatchObject([{ breaker: { name: 'payments' }, from: 'closed', to: 'open' }]);

  const { code, output } = await top('--once');
  expect(code).toBe(0);
  expect(output).toMatch(/BUSIEST KEY.*\nwhale +api/);
  expect(output).toMatch(/payments +open +\d+ +100.0%/);
  expect(output).toContain('"mallory\\n\\u001b[2J"');
  expect(await top('--rule', 'nothing')).toMatchObject({ code: 1, output: expect.stringContaining('"nothing"') });
});

test('refusals are logged as text, and a flood on one key makes few lines', () => {
  const lines = cluster.nodes[0].output.split('\n').filter((line) => line.includes('"msg":"refused"'));
  const flood = lines.map((line) => JSON.parse(line)).filter(({ rule }) => rule === 'login');
  expect(flood[0].key).toBe(ODD_KEY);
  expect(flood.length).toBeLessThanOrEqual(2 + process.uptime() / 10);
});

test('every query of the Grafana dashboard has data, and every series that an alert reads exists', async () => {
  const { panels, templating } = JSON.parse(readFileSync('deploy/grafana/weir.json', 'utf8'));
  const alerted = readFileSync('deploy/prometheus/alerts.yaml', 'utf8').match(/weir_\w+(\{.*?\})?/g)!;
  const variables = templating.list.flatMap(({ query: text }) => text.match(/(?<=label_values\().*(?=, \w+\))/) ?? []);
  const drawn = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
  expect(drawn.length).toBeGreaterThanOrEqual(panels.length);
  for (const text of [...drawn, ...variables, ...alerted]) {
    const expr = text.replaceAll('$job', 'weir').replaceAll('$rule', '.*').replaceAll('$__rate_interval', '2m');
    await until(`there is data for ${expr}`, async () => (await query(expr)).length > 0);
  }
});

test('the metrics pass promtool, name no key, and are each in the manual', async () => {
  const text = await (await fetch(`http://${cluster.nodes[0].http}/metrics`)).text();
  const checked = spawnSync('promtool', ['check', 'metrics'], { input: text, encoding: 'utf8' });
  expect(checked).toMatchObject({ status: 0, stderr: '' });
  expect(text).not.toMatch(/whale|mallory/);
  const manual = readFileSync('docs/operations.md', 'utf8');
  for (const name of text.match(/(?<=# TYPE )weir_\w+/g)!) expect(manual).toMatch(new RegExp(`\`${name}[\`{]`));
});

test('the series of removed rules go', async () => {
  const { counted: _, ...limits } = rules.limits;
  writeFileSync(cluster.file, JSON.stringify({ ...rules, limits, breakers: { search: rules.breakers.search } }));
  for (const { http } of cluster.nodes) {
    await until(
      'they are gone',
      async () => !/"(counted|payments)"/.test(await (await fetch(`http://${http}/metrics`)).text()),
    );
  }
  expect(await everywhere('weir_decisions_total{rule="api"')).toBeGreaterThan(0);
});

test('a node that hangs does not hold up the statistics', async ({ onTestFinished }) => {
  const hung = cluster.nodes[1];
  hung.signal('SIGSTOP');
  onTestFinished(() => hung.signal('SIGCONT'));
  const { nodes, silentNodes, rules: busiest } = await stats();
  expect(nodes).toBe(1);
  // On a slow machine it may have left the cluster by now.
  expect([[hung.address], []]).toContainEqual(silentNodes);
  expect(busiest.map(({ rule }) => rule)).toEqual(expect.arrayContaining(['api', 'login']));
});
