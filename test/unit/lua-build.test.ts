import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { inline } from '../../scripts/lua/inline.js';
import { withSourceLines } from '../../server/store/redis/script.js';
import { BATCH_SCRIPT } from '../../server/store/redis/scripts.gen.js';

const built = (...texts) => inline(texts.map((text, i) => ({ path: `${'ab'[i]}.lua`, text })));

test('a constant is written into code, and not into strings or field names', () => {
  expect(built('local EXPIRE = 5 -- seconds', "call('EXPIRE', t.EXPIRE, { EXPIRE = EXPIRE })")).toBe(
    "call('EXPIRE', t.EXPIRE, { EXPIRE = 5 }) -- b.lua:1\n",
  );
});

test('inlined lines keep their file and line', () => {
  const library = 'local n\nlocal function half(x) return x / 2 end\n\nlocal function cut()\n  n = half(n)\nend';
  expect(built(library, '-- Why.\nif n then cut() end').split('\n')).toEqual([
    'local n -- a.lua:1',
    'if n then do -- b.lua:2',
    'n = (n / 2) -- a.lua:5',
    'end end -- b.lua:2',
    '',
  ]);
});

test.each([
  ['local n\nif n then local n = 1 end', 'b.lua:2: n is also a top-level name'],
  ['local function f() n = 1 end\nlocal n', 'b.lua:1: n is used before it is declared'],
  ['local function f()\nreturn 1\nend', 'b.lua:2: a function with no parameters'],
  ['local function f() g() end\npcall(f)', 'b.lua:2: f is inlined'],
  ['local function f(x) return x + x end\ny = f(g())', 'b.lua:2: this function is inlined'],
  ['\nx = = 1', 'b.lua:2: '],
])('code that cannot be inlined fails the build: %j', (text, message) => {
  expect(() => built('-- First.\n', text)).toThrow(message);
});

test("each line of the script that calls Redis leads to that call's line in lua/", () => {
  const calls = [...BATCH_SCRIPT.split('\n').entries()].filter(([, line]) => /call\('/.test(line));
  expect(calls.length).toBeGreaterThan(10);
  for (const [i, line] of calls) {
    const [path, number] = withSourceLines(`@user_script:${i + 1}`).split(':');
    expect(readFileSync(path, 'utf8').split('\n')[number - 1]).toContain(/call\('\w+/.exec(line)[0]);
  }
});
