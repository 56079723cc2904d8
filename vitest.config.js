import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

export const timeouts = { testTimeout: 60_000, hookTimeout: 60_000 };

const unit = ['test/{unit,conformance}/**/*.test.ts'];

export default defineConfig({
  test: {
    // Most files wait on servers more than they compute, so no core is left free, as it is by default.
    maxWorkers: availableParallelism(),
    projects: [
      { test: { name: 'unit', ...timeouts, include: unit, setupFiles: 'test/rig/no-servers.ts' } },
      { test: { name: 'rest', ...timeouts, include: ['test/**/*.test.ts'], exclude: unit } },
    ],
  },
});
