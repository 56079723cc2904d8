import { execFile } from 'node:child_process';
import { expect, test } from 'vitest';

// A planted fault changes the shipped classes, so each run has a process of its own.
function simulate(...flags: string[]) {
  return new Promise<{ ok: boolean; output: string }>((resolve) => {
    execFile(process.execPath, ['dist/test/simulation/main.js', ...flags], (error, stdout, stderr) =>
      resolve({ ok: error === null, output: stdout + stderr }),
    );
  });
}

test.concurrent.for([1, 101])('the promises hold for 100 seeds from %i', { timeout: 300_000 }, async (from) => {
  expect(await simulate('--from', `${from}`, '--seeds', '100')).toEqual({ ok: true, output: '100 seeds, 0 failed\n' });
});

test('a seed has one trace, whatever ran before it', async () => {
  const traces = async (...flags: string[]) =>
    (await simulate('--trace', ...flags)).output.match(/(?<=: )\d+:\w+ \d+:\w+$/gm)!;
  const [all, last] = await Promise.all([traces('--seeds', '6'), traces('--from', '4', '--seeds', '3')]);
  expect(new Set(all).size).toBe(6);
  expect(last).toEqual(all.slice(3));
});

test.concurrent.for([
  ['extra-token', 1],
  ['unmarked-grant', 1],
  ['dropped-tokens', 2],
  ['split-request', 3],
  ['long-timeout', 4],
  ['forgetful-reconnect', 5],
  ['worst-client-counts', 6],
  ['probes-without-permit', 6],
  ['no-write-back', 7],
  ['late-batch-counts', 7],
  ['unread-receipts', 7],
  ['no-restore', 7],
  ['forgetful-client', 7],
  ['no-handover', 7],
  ['old-expiry', 7],
  ['old-file-returns', 7],
] as const)('the planted fault %s breaks promise %i', { timeout: 300_000 }, async ([plant, promise]) => {
  const { ok, output } = await simulate('--plant', plant, '--seeds', '100');
  expect(ok).toBe(false);
  expect(output).toContain(`failed: promise ${promise}`);
  expect(output).toContain('planted fault caught');
  expect(output).toMatch(new RegExp(`replay: make simulate FROM=\\d+ SEEDS=1 PLANT=${plant}`));
});

test.concurrent('leased windows keep their bound, and deliver, for 40 seeds', { timeout: 300_000 }, async () => {
  expect(await simulate('--scenario', 'windows', '--seeds', '40')).toEqual({
    ok: true,
    output: '40 seeds, 0 failed\n',
  });
});

test.concurrent.for(['undated-draw', 'outlives-window'])('the planted fault %s breaks the bound', async (plant) => {
  const { output } = await simulate('--scenario', 'windows', '--plant', plant, '--seeds', '40');
  expect(output).toContain('failed: promise 1');
});

test.concurrent('optimistic keys keep their bound, for 16 seeds', { timeout: 300_000 }, async () => {
  const result = await simulate('--scenario', 'optimistic', '--seeds', '16');
  expect(result).toEqual({ ok: true, output: '16 seeds, 0 failed\n' });
});

test.concurrent.for(['deaf-optimist', 'whole-allowance'])('the planted fault %s breaks that bound', async (plant) => {
  const { output } = await simulate('--scenario', 'optimistic', '--plant', plant, '--seeds', '16');
  expect(output).toContain('failed: promise 1');
});

test.concurrent.for([
  ['token-bucket', 10],
  ['leaky-bucket, (no wait|waiting, cancelling)|(flood|tenants), (sliding-window|fixed-window), waiting$', 8],
] as const)('a contended key is shared fairly: %s', { timeout: 300_000 }, async ([only, cases]) => {
  const result = await simulate('--scenario', 'fairness', '--seeds', '60', '--only', only);
  expect(result).toEqual({ ok: true, output: `${cases} seeds, 0 failed\n` });
});
