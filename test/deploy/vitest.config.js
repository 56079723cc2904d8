import { defineConfig } from 'vitest/config';
import suite from '../../vitest.config.js';

export default defineConfig({ test: { ...suite.test, hookTimeout: 300_000, include: ['test/deploy/*.deploy.ts'] } });
