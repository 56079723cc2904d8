import { setTimeout as sleep } from 'node:timers/promises';
import type { RulesDocument } from '../../core/rules/rules.js';
import { steadyNow } from '../../runtime/clock.js';
import { startCluster } from '../rig/servers.js';
import type { Flow } from './callers.js';
import { type Finding, judge } from './finding.js';
import { Load, type Traffic } from './load.js';
import { clientPatience, nodePatience } from './patience.js';

const CLIENTS = 50;
const RATE = 2000;
const RULES: RulesDocument = {
  limits: {
    leased: { limit: RATE, per: '1s', burst: RATE / 5 },
    login: { limit: 5, per: '1m' },
    open: { limit: 5, per: '1m', onFailure: 'allow' },
    shut: { limit: 1_000_000, per: '1s', onFailure: 'deny' },
  },
};

const flow = (rule: string, key: string, rate: number): Flow => ({ checks: [{ rule, key }], rate });
const admittedIn = ({ exact, loose }: Traffic): number => exact.length + loose.length;

/** Holds the admissions to `allowed`, in place of the rule's own bound. */
function held(
  short: boolean,
  fault: string,
  traffic: Traffic,
  admitted: number,
  allowed: number,
  least: number,
): Finding {
  const claims = { [`${least} to ${allowed} are admitted`]: admitted >= least && admitted <= allowed };
  const terms = { rules: RULES, extra: (): number => Infinity, untimed: short, claims };
  return { ...judge(fault, [traffic], terms), admitted, allowed };
}

function leased(short: boolean, fault: string, traffic: Traffic, from: number): Finding {
  const admitted = [...traffic.exact, ...traffic.loose].filter((time) => time >= from).length;
  const limit = (RATE * (traffic.endedAt - from)) / 1000;
  return held(short, fault, traffic, admitted, Math.floor(1.1 * limit), Math.floor(limit / 2));
}

function joined(one: Traffic, other: Traffic): Traffic {
  return {
    ...other,
    exact: [...one.exact, ...other.exact],
    loose: [...one.loose, ...other.loose],
    degraded: [...one.degraded, ...other.degraded],
    errors: [...one.errors, ...other.errors],
    slowestMs: Math.max(one.slowestMs, other.slowestMs),
  };
}

function obeyed(short: boolean, fault: string, [open, shut]: Traffic[]): Finding[] {
  return [
    held(short, `${fault}: allow`, open!, admittedIn(open!), open!.calls, open!.calls),
    held(short, `${fault}: deny`, shut!, admittedIn(shut!), 0, 0),
  ];
}

export async function* outage(short: boolean): AsyncIterable<Finding> {
  const { nodes, addresses } = await startCluster(RULES, 2, ...nodePatience(short));
  const options = { ...clientPatience(short), connectTimeoutMs: 20_000 };
  const load = await Load.open(Array(CLIENTS).fill(addresses), options);
  // Busy enough to hold a lease in each client.
  const few = await Load.open(Array(6).fill(addresses), options);
  const downMs = short ? 3000 : 10_000;
  const share = RATE / 6;
  const policies = [flow('open', 'a', 5), flow('shut', 'a', 5)];

  let before!: Traffic[];
  let after!: Traffic[];
  let downAt = 0;
  const [logins, light] = await load.during([flow('login', 'a', 2), flow('leased', 'mixed', 8)], async () => {
    const busy = ['busy', 'mixed'].map((key) => flow('leased', key, 2 * share));
    before = await few.during([...busy, flow('leased', 'rising', share / 2)], async () => {
      await sleep(2000);
      await Promise.all(nodes.map((node) => node.stop()));
      downAt = steadyNow();
    });
    after = await few.during([...busy, flow('leased', 'rising', 2 * share), ...policies], () => sleep(downMs));
  });
  const across = (i: number): Traffic => joined(before[i]!, after[i]!);
  yield leased(short, 'Every node down: a leased key over its limit', across(0), downAt);
  yield leased(short, 'Every node down: a leased key whose demand then rises', across(2), downAt);
  yield leased(short, 'Every node down: a leased key with light callers too', joined(across(1), light!), downAt);
  yield held(
    short,
    `Every node down: 5 a minute among ${CLIENTS} clients`,
    logins!,
    admittedIn(logins!),
    5 + CLIENTS,
    5,
  );
  yield* obeyed(short, 'Every node down', after.slice(3));
  await Promise.all([load.close(), few.close()]);

  // It is given one of the rules, and follows its own `onFailure` for the other.
  const late = await Load.open([addresses], { rules: { limits: { open: RULES.limits!.open! } }, onFailure: 'deny' });
  const eager = policies.map((policy) => ({ ...policy, rate: 200 }));
  yield* obeyed(short, 'A client that starts mid-outage', await late.during(eager, () => sleep(300)));
  await late.close();
}
