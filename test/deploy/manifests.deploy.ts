// The tests follow an operator's steps, so each builds on the one before.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { connect } from '../../client/connect.js';
import { Authority } from '../rig/certificates.js';
import { gatewayVariables, writeCerts } from '../rig/envoy-gateway.js';
import { cleanUp, freePort, Program, scratchFolder } from '../rig/processes.js';
import { metric, startRedis, until } from '../rig/servers.js';
import { startApiServer } from './api-server.js';
import { buildImage } from './image.js';
import { place, podsOf, project, READ_ONLY, runPod, selects } from './pods.js';
import { startPrometheus } from './prometheus.js';

const STRICT = '--validate=strict --warnings-as-errors';
const WORKLOADS = 'deployments,statefulsets,cronjobs';
let api: Awaited<ReturnType<typeof startApiServer>>;
let image: Awaited<ReturnType<typeof buildImage>>;
let nodes = [];
let stores = {};

const list = async (kinds) => (await api.get(kinds)).items;
const credentials = async () => (await api.get('secret weir-credentials')).data;

async function start(workloads, replicas = undefined) {
  const [objects, services] = await Promise.all([list('secrets,configmaps'), list('services')]);
  const pods = place(
    workloads.flatMap((workload) => podsOf(workload, workload.kind === 'Deployment' ? replicas : undefined)),
    services,
  );
  const imageOf = (pod) => (pod.spec.containers[0].image.startsWith('weir:') ? image : undefined);
  const running = await Promise.all(pods.map((pod) => runPod(pod, objects, imageOf(pod))));
  for (const { pod, healthy, program } of running) {
    await until(`${pod.metadata.name} passes its probes`, healthy, 60_000).catch((error) => {
      throw new Error(`${error.message}\n${program.output}`);
    });
  }
  return running;
}

/** The sum of the series that match. */
async function gauge(node, series) {
  const headers = { authorization: `Bearer ${node.variables.WEIR_CLIENT_TOKEN}` };
  const text = await (await fetch(`http://${node.address('http')}/metrics`, { headers })).text();
  return [...text.matchAll(new RegExp(`^${series} (.*)`, 'gm'))]
    .map(([, value]) => Number(value))
    .reduce((a, b) => a + b);
}

async function acquire(node, rule, key) {
  const token = node.variables.WEIR_CLIENT_TOKEN;
  const weir = await connect(node.address('grpc'), { token, deadlineMs: 10_000, connectTimeoutMs: 10_000 });
  return weir.acquire(rule, key).finally(() => weir.close());
}

/** Seven calls on a limit of five, over the nodes in turn. A busy machine may degrade one, so it tries new keys. */
async function expectOneLimit(over) {
  let decisions = [];
  await until('the store decides every call', async () => {
    const key = crypto.randomUUID();
    decisions = [];
    for (let i = 0; i < 7; i++) decisions.push(await acquire(over[i % over.length], 'login', key));
    return decisions.every(({ degraded }) => !degraded);
  });
  expect(decisions.map(({ allowed }) => allowed)).toEqual([true, true, true, true, true, false, false]);
}

beforeAll(async () => {
  [api, image] = await Promise.all([startApiServer(), buildImage('deploy/Dockerfile')]);
});
afterAll(cleanUp);

test('the image names a user other than root, and holds no sources or build tools', () => {
  expect(image.user).toMatch(/^[1-9]\d*:[1-9]\d*$/);
  const unwanted = ['server', 'dist/test', 'node_modules/typescript', 'node_modules/vitest', '.npmrc'];
  expect(unwanted.filter((path) => existsSync(join(image.cwd, path)))).toEqual([]);
});

test("/bin/ratelimit passes Envoy Gateway's probe, with its variables and a read-only root", async () => {
  const [redis, certs] = [await startRedis(), writeCerts(scratchFolder(), new Authority('gateway'))];
  const [{ status }] = place([{}], []);
  const places = { certs, ip: status.podIP, redis: `127.0.0.1:${redis.port}`, xds: `127.0.0.1:${await freePort()}` };
  const env = { ...image.env, ...gatewayVariables(places), NODE_OPTIONS: READ_ONLY };
  const service = await new Program(join(image.root, 'bin/ratelimit'), [], /Weir is listening/, env).start();
  expect(await (await fetch(`http://${status.podIP}:8080/healthcheck`)).text()).toBe('OK');
  expect(await metric(`${status.podIP}:19001`, 'weir_problems{kind="xds-down"')).toBe(1);
  expect(await service.stop('SIGTERM')).toBe(0);
  // Envoy Gateway runs it as user 65534, who owns none of the image.
  const find = (args) => execFileSync('find', args.split(' '), { cwd: image.root, encoding: 'utf8' });
  expect(find('bin app ! -perm -o=r -o -type d ! -perm -o=x')).toBe('');
  expect(find('-L bin/ratelimit app/bin/weir ! -perm -o=x')).toBe('');
});

test('one command makes the Secret, and a second run leaves it alone', async () => {
  const output = await api.run('deploy/create-secret.sh', []);
  const first = await credentials();
  const values = Object.values(first).map(atob);
  expect(new Set(values).size).toBe(3);
  for (const value of values) expect(output).not.toContain(value);
  await expect(api.run('deploy/create-secret.sh', [])).rejects.toThrow('Nothing was changed');
  expect(await credentials()).toEqual(first);
});

test.each(readdirSync('deploy/overlays'))('the %s overlay and its Pods are admitted', async (overlay) => {
  const { items } = JSON.parse(await api.kubectl(`apply ${STRICT} -k deploy/overlays/${overlay} -o json`));
  const pods = items.filter(({ kind }) => /Deployment|StatefulSet|CronJob/.test(kind)).flatMap((item) => podsOf(item));
  expect(pods).not.toEqual([]);
  await api.kubectl(`create ${STRICT} -f -`, { apiVersion: 'v1', kind: 'List', items: pods });
  await api.kubectl('delete pods --all --wait=false');

  const policies = items.filter(({ kind }) => kind === 'NetworkPolicy');
  for (const { spec } of items.filter(({ kind }) => kind === 'Service')) {
    expect(spec.type).toBe('ClusterIP');
    const pod = pods.find((pod) => selects(spec.selector, pod));
    expect(policies.filter((policy) => selects(policy.spec.podSelector.matchLabels, pod))).toHaveLength(1);
  }
});

test('a Pod below the restricted level is refused, and so is an unknown field', async () => {
  const [pod] = podsOf(await api.get('deployment weir'));
  const create = (spec) => api.kubectl(`create ${STRICT} -f -`, { ...pod, spec: { ...pod.spec, ...spec } });
  await expect(create({ securityContext: {} })).rejects.toThrow('forbidden: violates PodSecurity "restricted');
  await expect(create({ misspelt: true })).rejects.toThrow('unknown field "spec.misspelt"');
});

test("the bundled overlay's three nodes pass their probes and share a limit", async () => {
  await api.kubectl('delete --wait=false -k deploy/overlays/ghz');
  await api.kubectl(`apply ${STRICT} -k deploy/overlays/bundled`);
  const running = await start(await list(WORKLOADS), (await api.get('hpa weir')).spec.minReplicas);
  nodes = running.filter(({ pod }) => pod.metadata.name.startsWith('weir-'));
  stores = Object.fromEntries(running.map((member) => [member.pod.metadata.name, member]));
  expect(running).toHaveLength(7);
  for (const node of nodes) {
    await until('each node has a third of the shards', async () => {
      const shards = await Promise.all(nodes.map((other) => gauge(other, 'weir_shards')));
      return Math.min(...shards) > 0 && Math.max(...shards) - Math.min(...shards) <= 1;
    });
    expect((await fetch(`http://${node.address('http')}/metrics`)).status).toBe(401);
  }
  await expectOneLimit(nodes);
});

test("Prometheus finds each node and no store, and keeps the nodes' counters apart", async ({ onTestFinished }) => {
  // As the kubelet would.
  for (const { pod, ip } of Object.values(stores)) {
    await api.kubectl('create -f -', { apiVersion: 'v1', kind: 'Pod', metadata: pod.metadata, spec: pod.spec });
    const status = JSON.stringify({ status: { phase: 'Running', podIP: ip, podIPs: [{ ip }] } });
    await api.kubectl(`patch pod ${pod.metadata.name} --subresource=status -p ${status}`);
  }
  const { query, stop } = await startPrometheus(api.kubeconfig, atob((await credentials())['client-token']));
  onTestFinished(stop);
  const answers = (expr) => expect.poll(() => query(expr), { timeout: 60_000 });
  await answers('up').toEqual({ 'weir-0': 1, 'weir-1': 1, 'weir-2': 1 });

  const counted = 'sum by (pod) (weir_decisions_total{rule="login"})';
  const before = await Promise.all(nodes.map((node) => gauge(node, 'weir_decisions_total{rule="login".*')));
  for (let i = 0; i < 4; i++) await acquire(nodes[1], 'login', crypto.randomUUID());
  await answers(counted).toEqual({ 'weir-0': before[0], 'weir-1': before[1] + 4, 'weir-2': before[2] });

  const { panels } = JSON.parse(readFileSync('deploy/grafana/weir.json', 'utf8'));
  const panel = (name) => panels.find(({ title }) => title === name).targets[0].expr.replace('$job', 'weir');
  await answers(panel('Nodes')).toEqual({ all: 3 });
  await answers(panel('Leaders')).toEqual({ all: 1 });
  await answers('ALERTS{alertname=~"WeirDown|WeirNoLeader|WeirTokenRefused"}').toEqual({});
});

test("the operator's objects name the nodes' open port and their token, and hold the alerts", async () => {
  const print = (...labels) => api.run('deploy/prometheus/operator.sh', labels);
  const [monitor, rule] = parseAllDocuments(await print('release=1')).map((each) => each.toJS());
  expect([monitor, rule].map(({ metadata }) => metadata.labels.release)).toEqual(['1', '1']);
  expect(rule.spec).toEqual(parse(readFileSync('deploy/prometheus/alerts.yaml', 'utf8')));
  expect(Object.values(stores).filter(({ pod }) => selects(monitor.spec.selector.matchLabels, pod))).toEqual(nodes);

  const [{ port, authorization }] = monitor.spec.podMetricsEndpoints;
  const token = atob((await api.get(`secret ${authorization.credentials.name}`)).data[authorization.credentials.key]);
  const headers = { authorization: `Bearer ${token}` };
  expect((await fetch(`http://${nodes[0].address(port)}/metrics`, { headers })).status).toBe(200);
  const [{ from, ports }] = (await api.get('networkpolicy weir')).spec.ingress;
  expect(from).toContainEqual({ namespaceSelector: { matchLabels: { 'weir-client': 'true' } } });
  expect(ports).toContainEqual({ port, protocol: 'TCP' });
  await expect(print('--help')).rejects.toThrow('usage:');
});

test('Redis needs its password, keeps an append-only file and does not evict', async () => {
  const { exec, ip } = stores['redis-0'];
  expect(await exec('env', '-u', 'REDISCLI_AUTH', 'redis-cli', '-h', ip, 'ping')).toContain('NOAUTH');
  expect(await exec('redis-cli', '-h', ip, 'info')).toMatch(/maxmemory_policy:noeviction[\s\S]*aof_enabled:1/);
});

test("the CLI works in a node's pod, with its variables", async () => {
  const [node] = nodes;
  const output = await node.exec('weir', 'bench', 'api', '--calls', '20', '--address', node.address('grpc'));
  // It fails while any node is late or has just found a store slow.
  const status = () => node.exec('weir', 'status', '--address', node.address('grpc'));
  await expect.poll(status, { timeout: 30_000 }).toContain(nodes[1].address('grpc'));
  expect(output).toMatch(/allowed +20 /);
});

test('a change of rules reaches the nodes with no rollout', async () => {
  const copy = scratchFolder();
  cpSync('deploy', copy, { recursive: true });
  writeFileSync(join(copy, 'base/rules/weir.yaml'), '  added: { limit: 1, per: 1h }\n', { flag: 'a' });
  const before = await api.get('deployment weir');
  await api.kubectl(`apply ${STRICT} -k ${copy}/overlays/bundled`);
  expect((await api.get('deployment weir')).spec.template).toEqual(before.spec.template);
  const { data } = await api.get('configmap weir-rules');
  for (const node of nodes) project(node.mounts.rules, data);
  for (const node of nodes) await until('it has the rule', () => acquire(node, 'added', '').then(Boolean, () => false));
});

test('a node of the external overlay finds its stores in the Secret', async () => {
  const { WEIR_REDIS, WEIR_ETCD } = nodes[0].variables;
  await api.kubectl('delete secret weir-credentials');
  await api.run('deploy/create-secret.sh', [], { variables: { WEIR_REDIS, WEIR_ETCD } });
  await api.kubectl(`apply ${STRICT} -k deploy/overlays/external`);
  // They hold the old tokens.
  expect(await Promise.all(nodes.map(({ program }) => program.stop('SIGTERM')))).toEqual([0, 0, 0]);
  const [node] = await start([await api.get('deployment weir')], 1);
  await until('it reaches etcd', async () => (await gauge(node, 'weir_coordination_up')) === 1);
  await expectOneLimit([node]);
});

test('the compose file is valid, needs tokens and publishes only on loopback', async () => {
  const config = (variables) =>
    api.run('docker-compose', ['-f', 'deploy/compose.yaml', 'config', '--format', 'json'], { variables });
  await expect(config({})).rejects.toThrow('export a token');
  const { services } = JSON.parse(await config({ WEIR_CLIENT_TOKEN: 'client', WEIR_ADMIN_TOKEN: 'admin' }));
  const ports = Object.values(services).flatMap(({ ports = [] }) => ports);
  expect(new Set(ports.map((port) => port.host_ip))).toEqual(new Set(['127.0.0.1']));
  expect(new Set(ports.map((port) => port.target))).toEqual(new Set(image.ports));
});
