import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../rig/processes.js';
import { until } from '../rig/servers.js';

/** In a process group of its own, as a shell would start it, so that the test can see what is left. */
function startDemo(seconds) {
  const folder = scratchFolder();
  const child = spawn(process.execPath, ['dist/examples/demo/main.js', '--seconds', `${seconds}`], {
    detached: true,
    env: { ...process.env, TMPDIR: folder },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const signalGroup = (signal) => {
    try {
      return process.kill(-child.pid, signal);
    } catch {
      return false;
    }
  };
  onTestFinished(() => void signalGroup('SIGKILL'));
  const demo = {
    child,
    signalGroup,
    output: '',
    exit: once(child, 'close').then(([code]) => code),
    rows: () => [...demo.output.matchAll(/^ +\d+ +(\d+) +(\d+) +\d+% /gm)].map((row) => row.slice(1).map(Number)),
    async expectNothingLeft() {
      await until('its processes are gone', () => !signalGroup(0));
      expect(readdirSync(folder)).toEqual([]);
    },
  };
  child.stdout.on('data', (chunk) => {
    demo.output += chunk;
  });
  return demo;
}

test('the demo shows traffic below and above the limit in plain lines, and ends by itself', async () => {
  const demo = startDemo(1);
  expect(await demo.exit).toBe(0);
  const rows = demo.rows();
  expect(rows.map(([offered]) => offered)).toEqual([1200, 6000, 5000, 1200]);
  expect(rows[0][1]).toBeGreaterThan(0);
  const [offered, admitted] = rows[1];
  expect(admitted).toBeLessThan(offered);
  expect(demo.output).toMatch(/^[\n -~]+$/);
  await demo.expectNothingLeft();
});

test.each([
  ['Ctrl-C', (demo) => demo.signalGroup('SIGINT'), 130],
  ['a closed pipe', (demo) => demo.child.stdout.destroy(), 141],
])('the demo cleans up after %s', async (_name, interrupt, code) => {
  const demo = startDemo(100);
  await until('traffic flows', () => demo.rows().length > 0);
  interrupt(demo);
  expect(await demo.exit).toBe(code);
  await demo.expectNothingLeft();
});
