import { afterAll, expect, test } from 'vitest';
import { rulesFile, spawnNode } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());

test('a node starts on a rules file so large that a thread reads it', async () => {
  const overrides = Object.fromEntries(Array.from({ length: 20_000 }, (_, i) => [`tenant-${i}`, { limit: 7 }]));
  const node = await spawnNode('--rules', rulesFile({ limits: { api: { limit: 1, per: '1h', overrides } } }));
  expect(await (await stage.client(node.address)).peek('api', 'tenant-19999')).toMatchObject({ limit: 7 });
});
