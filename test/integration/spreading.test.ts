import { afterEach, expect, test } from 'vitest';
import { freePort } from '../rig/processes.js';
import { TcpProxy } from '../rig/proxy.js';
import { startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

test.each([12, 24].flatMap((clients) => ['listed', 'behind a balancer'].map((way) => [clients, way] as const)))(
  'growing from 2 nodes to 6 leaves none empty, with %i clients and the nodes %s',
  async (clients, way) => {
    const [etcd, redis] = await Promise.all([startEtcd(), startRedis()]);
    const ports = await Promise.all(Array.from({ length: 6 }, freePort));
    const start = (port) => stage.node({ rules: {}, etcd: etcd.url, redis: redis.url, listen: `127.0.0.1:${port}` });
    const nodes = await Promise.all(ports.slice(0, 2).map(start));
    const balancer = stage.keep(await TcpProxy.open(...ports.slice(0, 2)));
    const target = way === 'listed' ? ports.map((port) => `127.0.0.1:${port}`).join() : balancer.address;
    await Promise.all(Array.from({ length: clients }, () => stage.client(target)));
    nodes.push(...(await Promise.all(ports.slice(2).map(start))));
    balancer.ports.push(...ports.slice(2));
    const counts = () => nodes.map((node) => node.status().clients);
    await until('they have spread', () => counts().every((count) => Math.abs(count - clients / 6) <= 1));
    expect(Math.min(...counts())).toBeGreaterThan(0);
  },
);
