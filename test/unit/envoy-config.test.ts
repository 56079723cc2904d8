import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { readEnvoyFolder } from '../../server/config/envoy/folder.js';
import { config, folderWith, users } from '../rig/envoy-config.js';
import { cleanUp } from '../rig/processes.js';

afterAll(cleanUp);

test.each([
  [[config('key: a', '{ key: b, rate_limt: {} }')], /0.yaml:4: descriptors.1.rate_limt is not a known field/],
  [[config('value: a')], /0.yaml:3: descriptors.0.key is missing/],
  [[config('key: a', 'key: a')], /0.yaml:4: .* repeats the descriptor/],
  [[config('{ key: a, rate_limit: { unit: eon } }')], /unit must be one of second/],
  [[config('{ key: a, rate_limit: { unit: day, unlimited: true } }')], /unit cannot be given with unlimited/],
  [[config('{ key: a, rate_limit: { unit: day, requests_per_unit: -1 } }')], /must be a whole number/],
  [[config('{ key: a, rate_limit: { unit: day, name: n, replaces: [name: n] } }')], /names its own limit/],
  [[config('{ key: a, share_threshold: true }')], /needs a value with a \*/],
  [[config('{ key: a, rate_limit: { unit: day, weir: { per: 5m } } }')], /cannot be given with weir.per/],
  [[config('{ key: a, rate_limit: { unit: day, weir: { concurrency: 5 } } }')], /weir.concurrency is not one of/],
  [[config('{ key: a, rate_limit: { weir: { per: soon } } }')], /weir.per must be a duration/],
  [[''], /domain is missing/],
  [['domain: shop\ndescriptors: [\n{ key: a }\n'], /0.yaml:\d: Flow sequence .* end with a \]/],
  [[users(1), config('key: b')], /1.yaml:1: another file has the domain/],
])('a bad config is refused with its line and cause: %#', async (texts, message) => {
  await expect(readEnvoyFolder(folderWith(...texts), false)).rejects.toThrow(message);
});

test('YAML is read as that service reads it', async () => {
  const text = `${config('{ key: a, key: b, unit: day, rate_limit: { unit: day, requests_per_unit: 010 } }')}---\n`;
  const [shop] = await readEnvoyFolder(folderWith(text), false);
  expect(shop!.descriptors).toEqual([{ match: 'b', limit: { limit: 8, per: '1d' } }]);
});

test.each([
  ['a map', 'descriptors:\n  - key: a\n    rate_limit: { unit: day,\nrequests_per_unit: 8\n}\n  - key: b'],
  ['a list', 'descriptors: [\n{ key: a, rate_limit: { unit: day, requests_per_unit: 8 } },\n{ key: b }\n]'],
  ['comments', 'descriptors:\n- key: "a"# c\n  rate_limit: {# c\n unit: day, requests_per_unit: 8 }# c\n- key: \'b\'#'],
  ['quotes', 'descriptors:\n- key: a\n  rate_limit:\n    unit: "d\\\nay"\n    requests_per_unit: 8\n- key: b'],
])('YAML that only that service would read: %s', async (_, text) => {
  const [shop] = await readEnvoyFolder(folderWith(`${text}\ndomain: shop\n`), false);
  expect(shop!.descriptors).toEqual([{ match: 'a', limit: { limit: 8, per: '1d' } }, { match: 'b' }]);
});

test('links that lead nowhere, or to a folder that is read anyway, are passed over', async () => {
  const folder = folderWith(users(1));
  const links = { gone: 'nowhere', under: '0.yaml/x', loop: 'loop', again: '.' };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(folder, name));
  expect((await readEnvoyFolder(folder, false)).map(({ domain }) => domain)).toEqual(['shop']);
});

test('files of one domain merge on request', async () => {
  const [shop] = await readEnvoyFolder(
    folderWith(`\ufeff${users(1).replaceAll('\n', '\r\n')}`, config('key: b')),
    true,
  );
  expect(shop!.descriptors.map(({ match }) => match)).toEqual(['user', 'b']);
  await expect(readEnvoyFolder(folderWith(users(1), users(2)), true)).rejects.toThrow(
    /another file has this descriptor/,
  );
});
