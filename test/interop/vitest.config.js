import { defineConfig } from 'vitest/config';
import { timeouts } from '../../vitest.config.js';

export default defineConfig({ test: { ...timeouts, include: ['test/interop/*.interop.ts'] } });
