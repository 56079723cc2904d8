import { expect, test } from 'vitest';
import { checkRules } from '../../core/rules/schema/document.js';
import { readOverridesCsv } from '../../server/config/csv.js';

const context = checkRules({ limits: { api: { limit: 5, resets: 'monthly', plans: { pro: { limit: 9 } } } } });
const read = (text) =>
  Object.fromEntries(readOverridesCsv(text, 't.csv', context, 'api').map(([key, spec]) => [key, JSON.parse(spec)]));

test.each([
  ['plain', 'key,plan,limit\n007,pro,\n"a,b",,12000\nfree,,'],
  ['with a BOM and CRLF', '\ufeffkey,plan,limit\r\n007,pro,\r\n"a,b",,"12,000"\r\nfree,,\r\n'],
  ['with semicolons', 'sep=;\nKEY;Plan;Limit\n007;pro\na,b;;12.000,00\nfree'],
  ['with tabs and CR', 'Key\t plan \tlimit\r007\tpro\t\ra,b\t\t12\u00a0000\rfree\t\t'],
  ['with a title and blanks', 'Our "plans"\n,,,\n,limit,"key",plan,\n,, 007 , pro,\n\n,,,,\n,12000.00,"a,b",,\n,,free'],
  ['with notes, and a plan in capitals', 'key,# Notes,plan,limit\n007,big,Pro,\n"a,b",,,12000\nfree,left'],
  ['with a row twice', 'key,plan,limit\n007,pro,\n"a,b",,12000\nfree,,\n007,pro,'],
])('a file %s is read', (_, text) => {
  expect(read(text)).toEqual({ '007': { plan: 'pro' }, 'a,b': { limit: 12_000 }, free: null });
});

test.each([
  ['2026/1/2', '2026.03.31'],
  ['1/2/2026', '3/31/2026'],
  ['02/01/2026', '31/03/2026'],
  ['2.1.2026', '2026-03-31'],
])('%s is the 2nd of January beside %s', (first, second) => {
  expect(read(`key,anchor\na,${first}\nb,${second}`)).toEqual({
    a: { anchor: '2026-01-02' },
    b: { anchor: '2026-03-31' },
  });
});

test('every field has a column', () => {
  expect(read('key,Anchor,Time Zone,notify_at,callerLimit\na,2026-03-31,Europe/Berlin,"80%, 100%",TRUE')).toEqual({
    a: { anchor: '2026-03-31', timeZone: 'Europe/Berlin', notifyAt: ['80%', '100%'], callerLimit: true },
  });
});

test.each([
  ['key,plan\n"two\nlines",pro\n\nb,gold', /^t.csv:5: .*"gold" is unknown/],
  ['key,limit\na,1.000', /^t.csv:2: .*must be a whole number/],
  ['key,limit\na,1,000', /^t.csv:2: "000" has no heading/],
  ['key,anchor\na,01/02/2026', /^t.csv:2: .*such as 2026-03-31/],
  ['key,limit\na,1\na,2', /^t.csv:3: "a" is also on line 2/],
  ['key,anchor\na,13/01/2026\nb,01/13/2026', /^t.csv:2: .*such as 2026-03-31/],
  ['key,limit\na,1\nTotal,1', /^t.csv:3: .*row of sums/],
  ['key,limit\n,1', /^t.csv:2: the key is blank/],
  ['key,limit\n1.23457E+15,1', /^t.csv:2: .*keep that column as text/],
  ['key,limit\na,1\n"b,2\nc,3', /^t.csv:3: a quotation mark/],
  ['key,limit\ncaf\ufffd,1', /^t.csv:2: .*UTF-8/],
  ['key,limit\n__proto__,1', /^t.csv:2: .*reserved/],
  ['key,limt\na,1', /^t.csv:1: "limt" is no column/],
  ['key,limit,Limit\na,1,2', /^t.csv:1: limit is given twice/],
  ['key\na', /^t.csv:1: add a column/],
  ['key,plan\n', /^t.csv:1: no rows/],
  ['a,pro', /^t.csv:1: no column is headed key/],
])('%j is refused at its line', (text, fault) => {
  expect(() => read(text)).toThrow(fault);
});
