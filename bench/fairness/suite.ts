// One limit shared by 20 clients, in 4 processes, on 3 nodes with etcd and Redis. Every figure is from what callers saw.
//
// Tenants: 50 tenants ask for 3 times a limit of 100 in 500 ms; test/rig/fairness/traffic.ts has the mix. Calls come as
//   planned, whatever the answers. After 2 s, 100 periods are judged, in which a share is 40 of the costliest calls.
//   `PERIODS` shortens that for a rough look. Bucket and window, waiting and not, run two at a time, each on its own key.
// Flood: paid calls, with a share of 90%, ask for half of the limit. Then batch calls bring the whole to 3 times the
//   limit. Every paid call from that moment counts.
// Pause: five keys of each kind are paused 20 times for 150 ms, each time by a random client. The time runs from the
//   call of `pause` to the last admission in any client. A client calls each leased key about every 20 ms.
// Scheduled: 1,000 callers wait their turn on one key, and ask again. Weir runs under three limits. Bottleneck, on the
//   same Redis, has a limit that never binds, and runs with 20 clients and with one a process. The best of each counts.
// Uncontended: two processes take short turns, one naming tenants and a priority on a rule that has priorities.
//
// `ROWS` picks by what stands before a row's colon, such as `ROWS='tenants, window|pause'`.
import { startCluster } from '../../test/rig/servers.js';
import type { Row } from '../rows.js';
import { CONTENDED_RULES, floodRows, pauseRows, tenantRows, warmUp } from './contention.js';
import { startFleet } from './fleet.js';
import { SPEED_RULES, scheduledRows, uncontendedRows } from './speed.js';

export async function* fairness(): AsyncIterable<Row> {
  const cluster = await startCluster({ limits: { ...CONTENDED_RULES, ...SPEED_RULES } }, 3);
  const fleet = await startFleet(cluster);
  await warmUp(fleet);
  yield* tenantRows(fleet);
  yield* floodRows(fleet);
  yield* pauseRows(fleet);
  yield* scheduledRows(fleet, cluster);
  await Promise.all(fleet.map((worker) => worker.stop()));
  yield* uncontendedRows(cluster);
  await cluster.stop();
}
