import { readFileSync } from 'node:fs';
import { loadavg } from 'node:os';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import type { ShedReason, SystemSpec } from '../../core/adaptive/shedding.js';
import { parseDuration } from '../../core/text/duration.js';
import { parsePercent } from '../../core/text/percent.js';

export const SAMPLE_MS = 250;
const LOOP_TICK_MS = 10;
/** The quota and its period, in cgroup v2 and v1. */
const QUOTA_FILES = [['cpu.max'], ['cpu/cpu.cfs_quota_us', 'cpu/cpu.cfs_period_us']];

export interface Gauge {
  readonly reason: ShedReason;
  /** The mean since the last reading, `elapsedMs` ago, over its bound. */
  pressure(elapsedMs: number): number;
  stop?(): void;
}

/** JavaScript runs on one thread, so one core is all there is, or less under a container's quota. */
function usableCores(): number {
  for (const files of QUOTA_FILES) {
    try {
      const [quota, period] = files.flatMap((file) => readFileSync(`/sys/fs/cgroup/${file}`, 'utf8').trim().split(' '));
      if (Number(quota) > 0) return Math.min(1, Number(quota) / Number(period));
    } catch {
      // This system has no such cgroup.
    }
  }
  return 1;
}

function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

function cpuGauge(bound: string): Gauge {
  const cores = usableCores() * parsePercent(bound);
  let usedMs = cpuMs();
  return {
    reason: 'cpu',
    pressure: (elapsedMs) => {
      const before = usedMs;
      usedMs = cpuMs();
      return (usedMs - before) / elapsedMs / cores;
    },
  };
}

function loopGauge(boundMs: number): Gauge {
  const ticks = monitorEventLoopDelay({ resolution: LOOP_TICK_MS });
  ticks.enable();
  return {
    reason: 'event-loop-delay',
    pressure: (elapsedMs) => {
      // A loop that was blocked throughout has recorded no tick, but it makes this reading late.
      const delayMs = ticks.count > 0 ? ticks.mean / 1e6 - LOOP_TICK_MS : elapsedMs - SAMPLE_MS;
      ticks.reset();
      return Math.max(0, delayMs) / boundMs;
    },
    stop: () => ticks.disable(),
  };
}

/** Starts a gauge for each bound that needs sampling. `meanResponseMs` gives the mean since it was last called. */
export function startGauges(spec: SystemSpec, meanResponseMs: () => number): Gauge[] {
  const { cpu, loadAverage, eventLoopDelay, responseTime } = spec;
  const gauges: Gauge[] = [];
  if (cpu) gauges.push(cpuGauge(cpu));
  if (loadAverage) gauges.push({ reason: 'load-average', pressure: () => loadavg()[0]! / loadAverage });
  if (eventLoopDelay) gauges.push(loopGauge(parseDuration(eventLoopDelay)));
  if (responseTime) {
    const boundMs = parseDuration(responseTime);
    gauges.push({ reason: 'response-time', pressure: () => meanResponseMs() / boundMs });
  }
  return gauges;
}
