#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { assetPath } from '../assets.js';
import { exitCodeOf } from './admin.js';
import { breakersCommand } from './breakers.js';
import { rulesCommand } from './rules.js';
import { serveCommand } from './serve.js';

const { version, description } = JSON.parse(readFileSync(assetPath('package.json'), 'utf8'));

try {
  await new Command('weir')
    .description(description)
    .version(version)
    .addCommand(serveCommand())
    .addCommand(rulesCommand())
    .addCommand(breakersCommand())
    .parseAsync();
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = exitCodeOf(error);
}
