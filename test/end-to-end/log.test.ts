import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import { adopt, freePort, scratchFolder } from '../rig/processes.js';
import { rulesFile, until, WEIR } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

function pipe() {
  const path = join(scratchFolder(), 'pipe');
  execFileSync('mkfifo', [path]);
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  return { path, reader, writer: openSync(path, 'w') };
}

const OUTPUTS = {
  'a full disk': () => openSync('/dev/full', 'w'),
  'a closed pipe': () => {
    const { reader, writer } = pipe();
    closeSync(reader);
    return writer;
  },
  'a pipe that nobody reads': () => {
    const { path, writer } = pipe();
    const filler = openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
    expect(() => {
      for (;;) writeSync(filler, Buffer.alloc(4096));
    }).toThrow('EAGAIN');
    return writer;
  },
};

test.each(Object.entries(OUTPUTS))('a node whose output is %s serves, and stops when told', async (_, open) => {
  const [address, http] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const rules = rulesFile({ limits: { ten: { limit: 10, per: '1h' } } });
  const output = open();
  const args = [WEIR, 'serve', '--rules', rules, '--listen', address, '--http', http, '--log-level', 'debug'];
  const node = adopt(spawn(process.execPath, args, { stdio: ['ignore', output, output] }));
  await until('it is ready', async () => (await fetch(`http://${http}/readyz`).catch(() => undefined))?.ok);
  const weir = await stage.client(address);
  expect(await weir.acquire('ten', 'a')).toMatchObject({ remaining: 9, degraded: false });
  await weir.close();
  node.kill('SIGTERM');
  expect(await once(node, 'exit')).toEqual([0, null]);
});

test('a stalled reader is kept a bounded number of whole lines, and later ones reach it again', async () => {
  const program = `
    const log = (await import('./dist/server/support/log.js')).defaultLog();
    for (let i = 0; i < 20_000; i++) log.warn({ i }, 'é'.repeat(500));
    console.log('written');
    setInterval(() => log.warn('again'), 20);`;
  const child = adopt(spawn(process.execPath, ['--input-type=module', '-e', program]));
  await once(child.stdout, 'data');
  let text = '';
  child.stderr.setEncoding('utf8').on('data', (chunk) => {
    text += chunk;
  });
  await until('it logs again', () => text.includes('again'));
  const lines = text.split('\n').slice(0, -1);
  const kept = lines.map((line) => JSON.parse(line).i).filter((i) => i !== undefined);
  expect(kept).toEqual(kept.map((_, i) => i));
  expect(kept.length).toBeGreaterThan(900);
  expect(kept.length).toBeLessThan(2000);
});
