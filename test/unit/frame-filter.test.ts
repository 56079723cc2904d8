import { setImmediate as turn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { ConnectionThrottle } from '../../server/overload/connection-throttle.js';
import { FrameFilter } from '../../server/overload/frame-filter.js';
import { FrameType, frame, HeaderTable, NO_HEADER_TABLE } from '../../server/overload/frames.js';
import { Shedder } from '../../server/overload/shedder.js';

const { data, headers, reset, settings, windowUpdate, continuation } = FrameType;
const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');

function raw(type, flags, id, payload = '') {
  const header = frame(type, id);
  header.writeUIntBE(hex(payload).length, 0, 3);
  header[4] = flags;
  return Buffer.concat([header, hex(payload)]);
}

test.each([
  ['fields from the table', '82 ff 01', false],
  ['a field that is not added', '04 01 40', false],
  ['one with a name of its own', '10 01 40 01 40', false],
  ['one with a long index and value', `0f 2f 7f 01 ${'40'.repeat(128)}`, false],
  ['a field that is added', '82 04 01 61 44 01 61', true],
  ['a new size', '20 82', true],
  ['a cut string', '04 05 61', true],
  ['a cut number', 'ff 80', true],
])('whether a block changes the table: %s', (_, block, changes) => {
  expect(new HeaderTable().changedBy(hex(block))).toBe(changes);
});

test('nothing is added to a table of size 0, until it grows again', () => {
  const table = new HeaderTable();
  const adds = (block) => {
    table.follow(hex(block));
    return table.changedBy(hex('44 01 61'));
  };
  expect(['82 82', '20 82', '82 82', '20 3f e1 1f', '20 82', '20'].map(adds)).toEqual([
    true,
    false,
    false,
    true,
    false,
    true,
  ]);
});

// Each frame, and whether Node gets it. No call is admitted.
const TRAFFIC: [Buffer, boolean][] = [
  [Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'), true],
  [raw(settings, 1, 0), true],
  [raw(headers, 4, 1, '44 01 61'), true],
  [raw(headers, 4, 3, '82 be'), false],
  [raw(data, 0, 3, '00 00 00'), false],
  [raw(data, 1, 1, '00'), true],
  [raw(settings, 1, 0), false],
  [raw(headers, 4, 5, '20 44 01 61'), true],
  [raw(headers, 4 | 8 | 32, 7, '01 20000000 10 44 01 61 00'), false],
  [raw(headers, 0, 9, '82 82'), true],
  [raw(continuation, 4, 9, '82'), true],
  [raw(data, 1, 3, '00 00'), false],
  [frame(reset, 7, 8), false],
  [frame(reset, 5, 8), true],
  [frame(windowUpdate, 0, 9), true],
  [raw(data, 0, 9, '00'.repeat(16_385)), true],
  [raw(headers, 4, 11, '82 82'), false],
];

test.each([1, 2, 7, 10, 33, 1000, 100_000])('the same frames are dropped in chunks of %i bytes', (size) => {
  const sent: Buffer[] = [];
  const filter = new FrameFilter((frames) => sent.push(frames));
  filter.setLimit({ admits: () => false, exceeded: () => {} });
  expect(sent.splice(0)).toEqual([NO_HEADER_TABLE]);
  const bytes = Buffer.concat(TRAFFIC.map(([each]) => each));
  const kept: Buffer[] = [];
  for (let at = 0; at < bytes.length; at += size) kept.push(...filter.read(bytes.subarray(at, at + size)));
  expect(Buffer.concat(kept).toString('hex')).toBe(
    Buffer.concat(TRAFFIC.flatMap(([each, passes]) => (passes ? [each] : []))).toString('hex'),
  );

  const replies = Buffer.concat(sent);
  const resets: number[] = [];
  let window = 0;
  for (let at = 0; at < replies.length; at += 13) {
    if (replies[at + 3] === reset) resets.push(replies.readUInt32BE(at + 5));
    else window += replies.readUInt32BE(at + 9);
  }
  expect({ resets, window }).toEqual({ resets: [3, 7, 11], window: 5 });
});

test("a connection gets its share each turn, and none while the caller's window is full", async () => {
  const session = { state: { remoteWindowSize: 1 } };
  const throttle = new ConnectionThrottle(session as never, new Shedder(50), () => 2);
  const admitted = async (remoteWindowSize) => {
    await turn();
    session.state = { remoteWindowSize };
    return [1, 2, 3].filter(() => throttle.admits()).length;
  };
  expect([await admitted(1), await admitted(0), await admitted(1)]).toEqual([2, 0, 2]);
});
