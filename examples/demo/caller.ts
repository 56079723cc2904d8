// One service process: calls Weir at the rate that the demo asks for, and reports what was admitted.
import { connect } from '../../client/index.js';

/** One second of load. `startAt` is wall-clock time, so that the seconds join up with no gap. */
export interface Order {
  callsPerSecond: number;
  startAt: number;
}

export interface Tally {
  offered: number;
  admitted: number;
  /** Decided in this process, with no call to the cluster. */
  local: number;
  degraded: number;
}

const weir = await connect(process.argv[2]!);

async function call(tally: Tally): Promise<void> {
  tally.offered++;
  const local = weir.tryLocal('api', 'acme');
  const decision = local ?? (await weir.acquire('api', 'acme'));
  if (local) tally.local++;
  if (decision.allowed) tally.admitted++;
  if (decision.degraded) tally.degraded++;
}

async function offer({ callsPerSecond, startAt }: Order): Promise<Tally> {
  const tally: Tally = { offered: 0, admitted: 0, local: 0, degraded: 0 };
  const calls: Promise<void>[] = [];
  for (let elapsed = 0; elapsed < 1000; ) {
    await new Promise((resolve) => setTimeout(resolve, 2));
    elapsed = Math.min(1000, Date.now() - startAt);
    while (tally.offered < Math.floor((callsPerSecond * elapsed) / 1000)) calls.push(call(tally));
  }
  await Promise.all(calls);
  return tally;
}

process.on('message', async (order: Order) => process.send?.(await offer(order)));
process.send?.('ready');
