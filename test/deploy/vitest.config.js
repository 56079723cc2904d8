import { defineConfig } from 'vitest/config';
import { timeouts } from '../../vitest.config.js';

export default defineConfig({ test: { ...timeouts, hookTimeout: 300_000, include: ['test/deploy/*.deploy.ts'] } });
