// Sends the same requests to envoyproxy/ratelimit and to Weir, and compares every field of the answers.
// Usage: node dist/bench/envoy-compare/main.js BINARY SOURCE_FOLDER [REQUESTS_A_RUN] [SEED]
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { Redis } from 'ioredis';
import type { EnvoyOptions } from '../../server/config/envoy/options.js';
import { assetPath } from '../../server/support/assets.js';
import type { JsonAnswer, JsonRequest } from '../../test/rig/envoy.js';
import { startRedis } from '../../test/rig/servers.js';
import { Ledger } from './ledger.js';
import { requestsFor } from './requests.js';
import { rootWith, type Service, startPeer, startWeir } from './services.js';

const [binary, source, count = '200', seed = '1'] = process.argv.slice(2);
if (!binary || !source) throw new Error('give the ratelimit binary and its source folder');

const MODES: readonly EnvoyOptions[] = [
  {},
  { envoyQuota: true },
  { envoyChargeRefused: true, envoyHeaders: true, envoyMetadata: true },
  { envoyChargeRefused: true, envoyHeaders: true, envoyShadow: true, envoyQuota: true },
];

const tally = {
  ...{ configs: 0, refusedByBoth: 0, compared: 0, overLimit: 0, errors: 0 },
  ...{ notModelled: 0, acrossTwoSeconds: 0, differences: 0 },
};
const [peerRedis, weirRedis] = await Promise.all([startRedis(), startRedis()]);
const redis = new Redis(peerRedis.url);

function differ(what: string, details: object): void {
  tally.differences++;
  console.log(`DIFFERENT: ${what}`, JSON.stringify(details).replace(/x{100,}/g, 'x…'));
}

async function ask({ caller }: Service, request: JsonRequest, overGrpc: boolean): Promise<JsonAnswer> {
  const answer = overGrpc ? await caller.grpc(request).catch(() => ({ failed: true })) : await caller.json(request);
  // Go prints one space or two between a message's fields, at random.
  return JSON.parse(JSON.stringify(answer).replaceAll('  unit:', ' unit:'));
}

/** Returns how many it compared. It stops early if a second ends between the two answers: the windows then differ. */
async function compare(
  label: string,
  peer: Service,
  weir: Service,
  requests: JsonRequest[],
  ledger?: Ledger,
): Promise<number> {
  for (const [i, request] of requests.entries()) {
    while (Date.now() % 1000 > 900 || Date.now() % 1000 < 10) await sleep(10);
    const second = Math.floor(Date.now() / 1000);
    const [expected, got] = await Promise.all([ask(peer, request, i % 2 === 0), ask(weir, request, i % 2 === 0)]);
    await ledger?.refund(request, expected, second);
    if (Math.floor(Date.now() / 1000) !== second) return i;
    tally.compared++;
    if (expected.overallCode === 'OVER_LIMIT') tally.overLimit++;
    if (expected.failed) tally.errors++;
    if (!isDeepStrictEqual(expected, got)) differ(label, { request, expected, got });
  }
  return requests.length;
}

async function run(files: string[], base: EnvoyOptions): Promise<void> {
  const root = rootWith(files);
  const ledger = new Ledger(redis);
  tally.configs++;
  for (const [index, mode] of MODES.entries()) {
    const modes = { ...base, ...mode };
    const label = `${files.map((file) => basename(file))} ${Object.keys(modes)}`;
    let left: JsonRequest[] | undefined;
    do {
      const [peer, weir] = await Promise.all([
        startPeer(binary!, root, peerRedis, modes),
        startWeir(root, weirRedis, modes),
      ]);
      if (peer && weir) {
        const requests = left ?? requestsFor(files, Number(count), Number(seed) * MODES.length + index);
        await ledger.survey(peer.caller, requests);
        left = requests.filter((request) => ledger.canModel(request));
        tally.notModelled += requests.length - left.length;
        left = left.slice(await compare(label, peer, weir, left, mode.envoyChargeRefused ? undefined : ledger));
        if (left.length > 0) tally.acrossTwoSeconds++;
      } else if (peer || weir) differ(label, { refusedOnlyBy: peer ? 'Weir' : 'ratelimit' });
      else tally.refusedByBoth++;
      await Promise.all([peer?.stop(), weir?.stop()]);
      if (!(peer && weir)) return;
    } while (left!.length > 0);
  }
}

const files = ['examples/ratelimit/config', 'test/config', 'test/integration/runtime'].flatMap((folder) =>
  readdirSync(join(source, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.yaml'))
    .map((name) => join(source, folder, name)),
);
for (const file of [...files.sort(), assetPath('test/fixtures/envoy/shop.yaml')]) await run([file], {});
for (const pair of [/basic_config|duplicate_domain/, /merge_domain/]) {
  for (const envoyMerge of [false, true])
    await run(
      files.filter((file) => pair.test(file)),
      { envoyMerge },
    );
}
console.table(tally);
process.exit(tally.differences > 0 ? 1 : 0);
