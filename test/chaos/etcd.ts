// Nodes that lose touch with etcd, and etcd's own faults.
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Weir } from '../../client/index.js';
import { fail, reaches, succeed } from '../rig/calls.js';
import { plainClient } from '../rig/grpc.js';
import { metric, type Server } from '../rig/servers.js';
import { type Finding, judge } from './finding.js';
import { flowsOn, Load } from './load.js';
import { WARM_MS } from './nodes.js';
import { eventually, leaderOf, SITE_RULES, Site, type SiteNode, timed } from './site.js';

const BACK_WITHIN_MS = 10_000;

function addRule(nodes: readonly SiteNode[], rule: string): void {
  const limits = { ...SITE_RULES.limits, [rule]: { limit: 1, per: '1s' } };
  for (const { file } of nodes) writeFileSync(file, JSON.stringify({ ...SITE_RULES, limits }));
}

async function allKnow(nodes: readonly SiteNode[], rule: string): Promise<boolean> {
  const callers = nodes.map((node) => plainClient(node.address));
  const known = await eventually(async () => {
    const answers = await Promise.allSettled(callers.map((c) => c.acquire({ checks: [{ rule }], peek: true })));
    return answers.every(({ status }) => status === 'fulfilled');
  });
  for (const caller of callers) caller.close();
  return known;
}

/** A client that makes no calls can only learn of either from the fleet. */
async function tripsAndRecovers(site: Site, key: string): Promise<boolean> {
  const open = (node: SiteNode): Promise<Weir> => connect(node.address, site.options);
  const [callers, watchers] = [await Promise.all(site.nodes.map(open)), await Promise.all(site.nodes.map(open))];
  const drive = (dependency: () => unknown, closed: boolean): Promise<boolean> =>
    eventually(async () => {
      await Promise.all(callers.map((weir) => reaches(weir, 'payments', key, dependency)));
      return watchers.every((weir) => (weir.breakerState('payments', key) === 'closed') === closed);
    });
  const held = (await drive(fail, false)) && (await drive(succeed, true));
  await Promise.all([...callers, ...watchers].map((weir) => weir.close()));
  return held;
}

export async function* stale(short: boolean): AsyncIterable<Finding> {
  const site = await Site.open(short, 3);
  let load = await Load.open(site.targets(6), site.options);
  // Clients pick a node at random, and the paused one must have some.
  while ((await site.read('weir_clients')).includes(0)) {
    await load.close();
    load = await Load.open(site.targets(6), site.options);
  }
  const stored: string[] = [];
  const watcher = await site.admin.watch().key('weir/rules').create();
  watcher.on('put', ({ value }) => stored.push(`${value}`));
  const deposing = async (
    fault: string,
    away: (node: SiteNode) => void,
    back: (node: SiteNode) => void,
  ): Promise<Finding> => {
    const old = await site.leader();
    let ms = 0;
    const before = stored.length;
    const rule = `newer-${before}`;
    let known = false;
    const traffic = await load.during(flowsOn(fault), async () => {
      await sleep(WARM_MS);
      away(old);
      ms = await timed(site.settled(site.without(old)));
      // Its file is now an old one, and it has not heard that it no longer leads.
      addRule(site.without(old), rule);
      known = await allKnow(site.without(old), rule);
      back(old);
      await site.settled();
      known &&= await allKnow([old], rule);
    });
    const claims = {
      "the stale node's rules never return": known && stored.slice(before).every((rules) => rules.includes(rule)),
      'it comes back as a follower': (await site.leader()) !== old,
    };
    addRule([old], rule);
    return judge(fault, traffic, { exactOnly: true, untimed: short, claims, recovery: { ms, withinMs: 5000 } });
  };
  yield await deposing(
    'Leader paused past its lease',
    (node) => node.signal('SIGSTOP'),
    (node) => node.signal('SIGCONT'),
  );
  yield await deposing(
    'Leader cut off from etcd',
    (node) => node.ways[0]!.cut(),
    (node) => node.ways[0]!.mend(),
  );
  await watcher.cancel();

  const behind = site.without(await site.leader())[0]!;
  const way = behind.ways[0]!;
  let known = false;
  const traffic = await load.during(flowsOn('compacted'), async () => {
    // On a slow line, each revision that the node lists is compacted before its watch arrives.
    way.delayMs = 100;
    way.mend();
    const endAt = performance.now() + (short ? 2000 : 5000);
    addRule(site.nodes, 'compacted');
    while (performance.now() < endAt) {
      const { header } = await site.admin.put('churn').value('');
      await site.admin.kv.compact({ revision: header.revision });
      await sleep(20);
    }
    way.delayMs = 0;
    known = await allKnow(site.nodes, 'compacted');
    addRule(site.nodes, 'later');
    known &&= await allKnow(site.nodes, 'later');
  });
  yield judge('A compacted watch', traffic, {
    undegraded: true,
    untimed: short,
    claims: { 'no change is missed': known },
  });
  await load.close();
  site.close();
}

export async function* etcd(short: boolean): AsyncIterable<Finding> {
  const site = await Site.open(short, 3, 3);
  const load = await Load.open(site.targets(6), site.options);
  const losing = async (fault: string, members: readonly Server[], downMs: number): Promise<Finding> => {
    const rule = `lost-${members.length}`;
    const claims: Record<string, boolean> = {};
    let ms = 0;
    const traffic = await load.during(flowsOn(fault), async () => {
      await sleep(WARM_MS);
      await Promise.all(members.map((member) => member.stop()));
      const outage = sleep(downMs);
      addRule(site.nodes, rule);
      claims['breakers trip and recover'] = await tripsAndRecovers(site, rule);
      if (members.length === 1) claims['changes go on'] = await allKnow(site.nodes, rule);
      await outage;
      await Promise.all(members.map((member) => member.start()));
      const startedAt = performance.now();
      claims['no change is missed'] = await allKnow(site.nodes, rule);
      await site.settled();
      ms = performance.now() - startedAt;
    });
    const recovery = { ms, withinMs: BACK_WITHIN_MS };
    return judge(fault, traffic, { undegraded: true, untimed: short, claims, recovery });
  };
  const leader = await leaderOf(site.etcds, ({ port }) => metric(`127.0.0.1:${port}`, 'etcd_server_is_leader'));
  yield await losing("One of three etcd members lost, etcd's leader", [leader], 0);
  const seconds = short ? 3 : 30;
  yield await losing(`etcd down for ${seconds} s`, site.etcds, seconds * 1000);
  await load.close();
  site.close();
}
