import { exec, spawn } from 'node:child_process';
import { createServer } from 'node:http';
import { afterAll, expect, test } from 'vitest';
import { cleanUp } from '../rig/processes.js';
import { startRedis, WEIR } from '../rig/servers.js';

afterAll(cleanUp);

test.each([
  ['Redis by the rig', () => startRedis()],
  ['an HTTP server', () => createServer().listen(0, '127.0.0.1')],
  ['a server by name', () => spawn('redis-server', ['--version'])],
  ['a server through a shell', () => exec('etcd --version')],
  ['a node in a process of its own', () => spawn(process.execPath, [WEIR, 'serve', '--help'])],
])('a test of this tier cannot start %s', async (_, start) => {
  await expect(async () => start()).rejects.toThrow('a unit test must not');
});
