// To record again: npx vitest run test/conformance/record.test.ts --update
import { expect, test } from 'vitest';
import { NAMES, pathOf, read } from './files.js';
import { record } from './player.js';
import { format } from './transcript.js';

test.for(NAMES)('%s is what a real client and a real node say to each other', async (name) => {
  await expect(format(await record(read(name)))).toMatchFileSnapshot(pathOf(name));
});
