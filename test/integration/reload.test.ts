import { rmSync, writeFileSync } from 'node:fs';
import { pino } from 'pino';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import type { Weir } from '../../client/index.js';
import { parseRules } from '../../server/config/parse.js';
import type { WeirNode } from '../../server/index.js';
import { rulesFile, until } from '../rig/servers.js';
import { admitted, leased, Stage } from '../rig/stage.js';

vi.mock('../../server/config/parse.js', { spy: true });

const stage = new Stage();
const api = { limit: 100, per: '1h' };
const busy = { limit: 1000, per: '1s', burst: 1000 };
let file: string;
let node: WeirNode;
let weir: Weir;
let errors: string[];

beforeEach(async () => {
  file = rulesFile({ limits: { api, busy } });
  errors = [];
  node = await stage.node({ rules: file, log: pino({ level: 'error' }, { write: (line) => errors.push(line) }) });
  weir = await stage.client(node.address);
});
afterEach(() => stage.close());

async function reload(limits) {
  writeFileSync(file, JSON.stringify({ limits: { ...limits, added: api } }));
  await until('the client has the rules', () => weir.peek('added').then(Boolean, () => false));
}

test('a limit cut from 100 to 10 with 2 used leaves 8', async () => {
  await weir.acquire('api', 'a', { cost: 2 });
  await reload({ api: { ...api, limit: 10 } });
  expect(await admitted(20, () => weir.acquire('api', 'a'))).toBe(8);
  await expect(weir.acquire('busy', 'a')).rejects.toThrow('unknown rule');
});

test('a raised limit lifts a remembered refusal', async () => {
  expect(await admitted(101, () => weir.acquire('api', 'a'))).toBe(100);
  await reload({ api: { ...api, limit: 105 } });
  expect(await admitted(20, () => weir.acquire('api', 'a'))).toBe(5);
});

test('a limit cut to 0 stops a leased key', async () => {
  await leased(weir, 'busy', 'a');
  await reload({ busy: { ...busy, limit: 0 } });
  expect(await admitted(50, () => weir.acquire('busy', 'a'))).toBe(0);
});

test('a large file is parsed off the thread that decides', async () => {
  expect(parseRules).toHaveBeenCalled();
  vi.mocked(parseRules).mockClear();
  await reload(Object.fromEntries(Array.from({ length: 5000 }, (_, i) => [`rule${i}`, api])));
  expect(await weir.acquire('rule4999', 'a')).toMatchObject({ allowed: true, remaining: 99 });
  expect(parseRules).not.toHaveBeenCalled();
});

test.each([
  ['a bad', () => writeFileSync(file, 'limits:\n  api:\n    limit: lots\n    per: 1h\n'), /weir\.yaml:3/],
  ['an emptied', () => writeFileSync(file, ''), /weir\.yaml/],
  ['a missing', () => rmSync(file), /ENOENT/],
])('%s file keeps the rules in force, until a good one comes', async (_, spoil, cause) => {
  spoil();
  await until('the file is refused', () => errors.length > 0, 20_000);
  expect(errors[0]).toMatch(cause);
  expect(await weir.acquire('api', 'a')).toMatchObject({ allowed: true, remaining: 99 });
  await reload({ api });
  expect((await weir.peek('api', 'a')).remaining).toBe(99);
});
