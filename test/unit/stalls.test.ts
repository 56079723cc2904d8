// How a client tells its own stall or burst from a failure of the cluster.
import { expect, test } from 'vitest';
import { SendWindow } from '../../client/connection/send-window.js';
import { Deadlines } from '../../runtime/deadline.js';

test('a deadline ends even in a process that stalls in every turn', async () => {
  let [turns, expired] = [0, false];
  new Deadlines().start(80, () => {
    expired = true;
  });
  for (; !expired; turns++) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    await new Promise(setImmediate);
  }
  expect(turns).toBeGreaterThan(3);
  expect(turns).toBeLessThan(12);
});

test.each([
  ['one burst, and then a trickle', (ms) => (ms === 0 ? 200 : 1), false],
  ['a burst, and as many new calls as answers', (ms) => (ms === 0 ? 200 : 2), false],
  ['half as much again as the node can take', () => 3, true],
  ['bursts that come faster than they drain', (ms) => (ms % 100 === 0 ? 100 : 0), true],
  ['four bursts, one after another', (ms) => (ms < 40 ? 200 : 0), false],
  ['twice what the node can take, for a moment', (ms) => (ms < 100 ? 4 : 0), false],
])('%s: an overload is told from a burst', async (_, arrivals, overloaded) => {
  let now = 0;
  const window = new SendWindow(225, () => now);
  window.sent(1024);
  for (; now < 1000 && !window.refuses(); now += 10) {
    for (let i = 0; i < arrivals(now); i++) window.add({ checks: 256 });
    await new Promise(setImmediate);
    window.next();
    window.next();
  }
  expect(now < 1000).toBe(overloaded);
});
