import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test('the shop spares its payment service in an outage, and recovers', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['dist/examples/shop/main.js'], { timeout: 50_000 });
  const [healthy, failing, recovered] = stdout.split('\n\n');
  expect(healthy).toMatch(/\d+ paid/);
  expect(failing).toMatch(/breaker: open/);
  const [, orders, calls] = /(\d+) orders made (\d+) calls/.exec(failing);
  expect(Number(calls)).toBeLessThan(Number(orders));
  expect(recovered).toMatch(/breaker: closed[\s\S]* paid/);
}, 60_000);
