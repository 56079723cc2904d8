import { expect, test } from 'vitest';
import { simulate } from '../../bench/adaptive/model.js';

const phase = (workers, latencyMs, load, ms = 15_000) => ({ ms, workers, latencyMs, load });
const shapes = ['steady', 'noisy', 'bimodal'] as const;

test.each(shapes)('follows capacity down and up under overload, with %s latency', (shape) => {
  const [, ...results] = simulate([phase(20, 20, 3), phase(10, 20, 6), phase(30, 20, 2)], shape, 1, 1);
  for (const { served, slowdown } of results) {
    expect(served).toBeGreaterThan(0.9);
    expect(slowdown).toBeLessThan(3);
  }
});

test.each(shapes)('refuses nothing below capacity, with %s latency', (shape) => {
  for (const workers of [4, 20, 100]) {
    const results = simulate([phase(workers, 20, 0.02), phase(workers, 20, 0.6, 5000)], shape, 1, workers);
    expect(results.map(({ refused }) => refused)).toEqual([0, 0]);
  }
});

test('does not collapse when the dependency itself gets slower', () => {
  const [, , slower] = simulate([phase(20, 10, 3, 5000), phase(20, 50, 3, 6000), phase(20, 50, 3)], 'steady', 1, 1);
  expect(slower!.served).toBeGreaterThan(0.9);
});

test('lets go once the overload is over', () => {
  const [, , calm] = simulate([phase(20, 20, 3, 5000), phase(20, 20, 0.2), phase(20, 20, 0.7)], 'steady', 1, 1);
  expect(calm!.refused).toBe(0);
});

test.each([4, 10])('%i clients share one dependency', (clients) => {
  const [, shared] = simulate([phase(60, 20, 3, 10_000), phase(60, 20, 3)], 'steady', clients, 1);
  expect(shared!.served).toBeGreaterThan(0.9);
  expect(shared!.slowdown).toBeLessThan(3);
  expect(shared!.leastShare).toBeGreaterThan(0.5);
});

test('does not starve a dependency whose rare calls are very slow', () => {
  const [, ...results] = simulate(Array(4).fill(phase(100, 200, 3, 60_000)), 'bimodal', 1, 2);
  for (const { served } of results) expect(served).toBeGreaterThan(0.85);
});

test('meets an overload from a cold start without a long backlog', () => {
  expect(simulate([phase(40, 20, 3, 10_000)], 'steady', 1, 1)[0].slowdown).toBeLessThan(3);
});
