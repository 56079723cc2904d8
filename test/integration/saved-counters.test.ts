import {
  appendFileSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import fc from 'fast-check';
import { pino } from 'pino';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { TRAITS } from '../../core/limits/algorithms/table.js';
import { applySteps } from '../../core/limits/apply-steps.js';
import { ALGORITHMS, compileLimit } from '../../core/limits/limit.js';
import { BoundedTable } from '../../core/limits/memory-table/table.js';
import { CHARGE, PEEK, SETTLE, step } from '../../core/limits/step.js';
import { steadyNow } from '../../runtime/clock.js';
import { shiftSince } from '../../server/state/clock-stamp.js';
import { CountersFile } from '../../server/state/counters-file.js';
import { LocalState } from '../../server/state/local-state.js';
import { cleanUp, Program, scratchFolder } from '../rig/processes.js';
import { until } from '../rig/servers.js';

afterAll(cleanUp);
const log = pino({ level: 'silent' });
const limits = ALGORITHMS.map((algorithm) => compileLimit(algorithm, { algorithm, limit: 1e6, per: '1h' }));
const longLog = limits[4];
const scratch = () => join(scratchFolder(), 'state');

async function opened(path, maxKeys = 100_000) {
  const table = new BoundedTable(maxKeys);
  const file = new CountersFile(path, table, log);
  onTestFinished(() => file.invalidate());
  await file.load();
  const charge = (limit, key, cost, now = steadyNow()) => applySteps(table, [step(limit, key, CHARGE, cost)], now)[0];
  return { table, file, charge };
}

function contents(table) {
  const ids = Array.from({ length: table.rows.end }, (_, row) => table.rows.idOf(row)).filter(Boolean);
  const live = ({ entries = [], head, ...rest }) => ({ ...rest, entries: entries.slice(head) });
  return Object.fromEntries(ids.map((id) => [id, live(table.get(id))]));
}

async function started(state, options = {}) {
  const local = new LocalState({ state, maxKeys: 1000, redis: undefined, log, ...options });
  onTestFinished(() => local.close());
  await local.coordination.start();
  await local.start();
  const used = (key) => local.memory.table.get(`${longLog.rule}:${key}`)?.used;
  return { local, used, charge: (key, cost) => local.memory.apply([step(longLog, key, CHARGE, cost)]) };
}

test('the file gives back the table, whatever is charged, refunded, deleted or evicted while it is written', async () => {
  const action = fc.tuple(fc.nat(9), fc.nat(4), fc.nat(5), fc.nat(400));
  const holds = async (actions) => {
    const path = scratch();
    let { table, file, charge } = await opened(path, 100);
    let [now, saving] = [steadyNow(), file.save()];
    for (const [kind, rule, key, n] of actions) {
      const limit = limits[rule];
      const { entries = [] } = table.get(`${limit.rule}:${key}`) ?? {};
      const chargedAt = entries[(2 * n) % entries.length] ?? now;
      if (kind < 4) {
        for (let i = 0; i < n; i++, now += 3000 * kind + 1) charge(limit, `${key}`, 2, now);
      } else if (kind < 6) applySteps(table, [step(limit, `${key}`, SETTLE, -1, chargedAt)], now);
      else if (kind === 6) table.delete(`${limit.rule}:${key}`);
      else await saving;
      if (kind === 9) {
        await file.save();
        const before = contents(table);
        ({ table, file, charge } = await opened(path, 100));
        expect(contents(table)).toEqual(before);
      }
      if (kind > 6) saving = file.save();
      await new Promise(setImmediate);
    }
    await saving;
    await file.save();
    expect(contents((await opened(path, 100)).table)).toEqual(contents(table));
  };
  await fc.assert(fc.asyncProperty(fc.array(action, { minLength: 40, maxLength: 80 }), holds), {
    numRuns: 15,
    seed: 1,
  });
});

test('a long log costs only what has changed in it', async () => {
  const path = scratch();
  const { table, file, charge } = await opened(path);
  let now = steadyNow();
  const first = now + 1;
  for (let i = 0; i < 100_000; i++) charge(longLog, 'k', 1, ++now);
  while (!existsSync(path)) await file.save();
  const { size } = statSync(path);
  for (let i = 0; i < 20; i++) {
    charge(longLog, 'k', 1, ++now);
    if (i % 2) applySteps(table, [step(longLog, 'k', SETTLE, -1, first + 1000 * i)], now);
    await file.save();
  }
  expect(statSync(path).size - size).toBeLessThan(20_000);
  expect(JSON.stringify(contents((await opened(path)).table))).toBe(JSON.stringify(contents(table)));
});

test('the file stays bounded, and a crash in a compaction loses nothing', async () => {
  const path = scratch();
  const { table, file, charge } = await opened(path);
  for (let round = 0; round < 30; round++) {
    for (let i = 0; i < 1000; i++) charge(limits[3], `${i}`.padEnd(500), 1);
    await file.save();
    expect(statSync(existsSync(path) ? path : `${path}.next`).size).toBeLessThan(7e6);
  }
  while (file.busy) await file.save();
  const old = readFileSync(path);
  const second = await opened(path);
  second.charge(longLog, 'new', 1);
  do await second.file.save();
  while (second.file.busy);
  writeFileSync(`${path}.next`, readFileSync(path).subarray(0, 200_000));
  writeFileSync(path, old);
  const third = await opened(path);
  expect(third.table.size).toBe(table.size + 1);
  await third.file.save();
  expect(contents((await opened(path)).table)).toEqual(contents(second.table));
});

test('a torn end is ignored, and a file of another kind or format is refused', async () => {
  const path = scratch();
  const { file, charge } = await opened(path);
  for (const key of ['kept', 'torn']) {
    charge(longLog, key, 1);
    await file.save();
  }
  writeFileSync(path, readFileSync(path).subarray(0, -5));
  expect(Object.keys(contents((await opened(path)).table))).toEqual(['sliding-log:kept']);
  appendFileSync(path, Buffer.alloc(100));
  expect((await opened(path)).table.size).toBe(1);
  writeFileSync(path, 'WEIRCNT\n\x02\0\0\0');
  await expect(opened(path)).rejects.toThrow('stored in format 2');
  writeFileSync(path, "somebody else's file");
  await expect(opened(path)).rejects.toThrow('not a file of counters');
});

test('format 1 is read whole', async () => {
  const path = scratch();
  copyFileSync('test/fixtures/counters-1.bin', path);
  const found = contents((await opened(path)).table);
  expect(Object.keys(found).sort()).toEqual(ALGORITHMS.map((rule) => `${rule}:acmé`).sort());
  for (const algorithm of ALGORITHMS) {
    expect(found[`${algorithm}:acmé`]).toMatchObject({ algorithm: TRAITS[algorithm], used: expect.closeTo(40, 1) });
  }
  expect(found['sliding-log:acmé'].entries.filter((_, i) => i % 2)).toEqual(Array(39).fill(1));
});

test('a flood is still known after a restart, and pays for a smaller table', async () => {
  const path = scratch();
  const before = await opened(path, 1000);
  for (let i = 0; i < 5000; i++) before.charge(limits[i < 600 ? 4 : 3], `${i}`, 1);
  await before.file.save();
  const { table, charge } = await opened(path, 800);
  for (let i = 0; i < 100; i++) charge(longLog, `new ${i}`, 1);
  expect(table.size).toBe(800);
  expect(Object.keys(contents(table)).filter((id) => id.startsWith(longLog.rule))).toHaveLength(700);
});

test('a missing folder is a problem from the start, and all is saved once it is there', async () => {
  const folder = scratch();
  const { local, charge } = await started(join(folder, 'state'));
  expect(local.problems).toMatchObject([{ kind: 'state-file', text: expect.stringContaining('ENOENT') }]);
  await charge('k', 7);
  await local.coordination.write({ key: 'backlog/1', value: '{"any":"thing"}' });
  for (const again of [true, false]) {
    mkdirSync(folder);
    await until('it clears', () => local.problems.length === 0);
    if (!again) break;
    rmSync(folder, { recursive: true, maxRetries: 5 });
    await until('it shows with no traffic', () => local.problems.length > 0);
  }
  await local.close();
  const next = await started(join(folder, 'state'));
  expect(next.used('k')).toBe(7);
  expect(next.local.coordination.entries.get('backlog/1').value).toBe('{"any":"thing"}');
  await next.local.coordination.write({ key: 'backlog/1', value: undefined });
  await next.local.close();
  expect((await started(join(folder, 'state'))).local.coordination.entries.size).toBe(0);
});

test('a disk that fills in the middle of a write is a problem, and nothing is lost once it has room', async () => {
  const state = scratch();
  const { local, charge } = await started(state);
  const handle = await open(`${state}.lock`);
  await handle.close();
  const { write } = Object.getPrototypeOf(handle);
  const disk = vi
    .spyOn(Object.getPrototypeOf(handle), 'write')
    .mockRejectedValue(new Error('ENOSPC'))
    .mockImplementationOnce(function (buffer, from, _length, position) {
      return write.call(this, buffer, from, 20, position);
    });
  onTestFinished(() => disk.mockRestore());
  await charge('before', 1);
  await until('it shows', () => local.problems[0]?.text.includes('ENOSPC'));
  await charge('during', 2);
  disk.mockRestore();
  await until('it clears', () => local.problems.length === 0);
  expect(['before', 'during'].map((await started(state)).used)).toEqual([1, 2]);
});

test('a second node on a file reports it, and takes it over with what both have counted', async () => {
  const state = scratch();
  const [first, second] = [await started(state), await started(state)];
  expect(first.local.problems).toEqual([]);
  expect(second.local.problems).toMatchObject([{ kind: 'state-file', text: expect.stringContaining('another') }]);
  await Promise.all([first.charge('a', 1), first.charge('both', 5), second.charge('both', 2), second.charge('b', 3)]);
  await first.local.coordination.write({ key: 'backlog/1', value: '{}' });
  await first.local.close();
  await until('it clears', () => second.local.problems.length === 0);
  await second.local.close();
  const third = await started(state);
  expect(['a', 'both', 'b'].map(third.used)).toEqual([1, 5, 3]);
  expect([...third.local.coordination.entries.keys()]).toEqual(['backlog/1']);
});

test.each([
  ['nothing was set', { wall: 5000 }, 0],
  ['the clock stepped back', { node: -55_000, wall: -55_000 }, -60_000],
  ['the clock stepped ahead', { node: 605_000, wall: 605_000 }, 600_000],
  ['the machine slept', { node: 65_000, wall: 65_000, uptime: 65_000 }, 0],
  ['the machine rebooted', { boot: 'b', monotonic: 1, uptime: 1 }, 0],
  ['it rebooted, and the clock stepped back', { boot: 'b', node: -55_000, wall: -55_000 }, -55_000],
])('saved times are moved rightly if %s', (_, now, shift) => {
  const at = (time) => ({ node: time, wall: time, boot: 'a', monotonic: time, uptime: time });
  expect(shiftSince(at(0), { ...at(5000), ...now })).toBe(shift);
});

test.each([
  ['started slow and was set right', -600_000, 0],
  ['ran on a clock that has since stepped back', 60_000, 60_000],
])('usage, bans and open times last as long after a node that %s', async (_, startMs, laterMs) => {
  const state = scratch();
  const script = `
    Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + ${startMs} });
    const wall = Date.now;
    Date.now = () => wall() + ${startMs};
    const { LocalState } = await import('./dist/server/state/local-state.js');
    const { steadyNow } = await import('./dist/runtime/clock.js');
    const { ALGORITHMS, compileLimit } = await import('./dist/core/limits/limit.js');
    const { CHARGE, step } = await import('./dist/core/limits/step.js');
    const local = new LocalState({ state: ${JSON.stringify(state)}, maxKeys: 100 });
    await local.coordination.start();
    await local.start();
    const since = steadyNow();
    const limits = ALGORITHMS.map((algorithm) => compileLimit(algorithm, { algorithm, limit: 1e6, per: '1h' }));
    await local.memory.apply(limits.map((limit) => step(limit, 'k', CHARGE, 1e6, 0)));
    await local.coordination.write({ key: 'bans/a:k', value: JSON.stringify({ since, until: since + 300000 }) });
    await local.coordination.write({ key: 'breakers/a:', value: JSON.stringify({ state: { since } }) });
    Date.now = () => wall() + ${laterMs};
    await local.close();
    console.log('saved');`;
  const from = steadyNow() - 200;
  await new Program(process.execPath, ['--input-type=module', '-e', script], /saved/).start();
  const { local } = await started(state);
  const record = (key) => JSON.parse(local.coordination.entries.get(key).value);
  const sliding = limits.filter(({ algorithm }) => algorithm !== 'fixed-window');
  const verdicts = await local.memory.apply(sliding.map((limit) => step(limit, 'k', PEEK, 0)));
  const charged = verdicts.map(({ at, resetMs }) => at + resetMs - 3_600_000);
  const stamps = sliding.map(({ rule }) => local.memory.table.get(`${rule}:k`).at);
  for (const time of [...charged, ...stamps, record('bans/a:k').until - 300_000, record('breakers/a:').state.since]) {
    expect(time).toBeGreaterThan(from);
    expect(time).toBeLessThan(steadyNow() + 200);
  }
});
