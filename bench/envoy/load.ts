import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { scratchFolder } from '../../test/rig/processes.js';
import { until } from '../../test/rig/servers.js';
import { cpuSeconds } from '../servers/load.js';
import type { Service } from '../servers/rls.js';
import { RUN_MS, WARM_UP_MS } from '../speed/load.js';
import { startProxy } from './proxy.js';

const CONNECTIONS = 64;

export interface Proxied {
  /** Of the service and its Redis together. */
  perCpuSecond: number;
  p99Us: number;
  /** Of a million requests, counted from the service's very first. */
  unchecked: number;
}

function scriptFor(keys: number): string {
  const file = join(scratchFolder(), 'keys.lua');
  const script = `
    local requests, n = {}, 0
    function init() for i = 1, ${keys} do requests[i] = wrk.format(nil, nil, { ["x-user"] = "user-" .. i }) end end
    function request() n = n % ${keys} + 1 return requests[n] end
    function done(_, latency) print("p99 " .. latency:percentile(99)) end`;
  writeFileSync(file, script);
  return file;
}

/** Resolves to the p99 in µs. Throws unless every answer was a success. */
async function wrk(url: string, script: string, ms: number): Promise<number> {
  const flags = ['--threads=1', `--connections=${CONNECTIONS}`, `--duration=${ms / 1000}s`, `--script=${script}`];
  const { stdout } = await promisify(execFile)('wrk', [...flags, url]);
  if (/Non-2xx|Socket errors/.test(stdout)) throw new Error(stdout);
  return Number(/^p99 (\d+)/m.exec(stdout)![1]);
}

/** Loads the service through Envoy, over `keys` keys in turn, and then stops it. */
export async function behindEnvoy(binary: string, service: Service, keys: number): Promise<Proxied> {
  const proxy = await startProxy(binary, service.address);
  try {
    const script = scriptFor(keys);
    await wrk(proxy.url, script, WARM_UP_MS);
    const [warm, cpu] = [await proxy.counts(), cpuSeconds(service.pids)];
    const p99Us = await wrk(proxy.url, script, RUN_MS);
    const spent = cpuSeconds(service.pids) - cpu;
    const { checked, unchecked } = await proxy.counts();
    if (checked === warm.checked) throw new Error('no request was checked');
    // Weir's count of leased decisions lags a little.
    await until(`the service has counted ${checked} calls`, async () => (await service.charged()) >= checked, 5000);
    return {
      perCpuSecond: (checked - warm.checked) / spent,
      p99Us,
      unchecked: (1e6 * unchecked) / (checked + unchecked),
    };
  } finally {
    await Promise.all([proxy.stop(), service.stop()]);
  }
}
