#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { assetPath } from '../support/assets.js';
import { acquireCommand } from './acquire.js';
import { exitCodeOf } from './admin.js';
import { bansCommand } from './bans.js';
import { benchCommand } from './bench.js';
import { breakersCommand } from './breakers.js';
import { keysCommand } from './keys.js';
import { nodesCommand } from './nodes.js';
import { warn } from './output.js';
import { pauseCommand } from './pause.js';
import { ratelimitCommand } from './ratelimit/command.js';
import { rulesCommand } from './rules.js';
import { serveCommand } from './serve.js';
import { statusCommand } from './status.js';
import { tokenCommand } from './token.js';
import { topCommand } from './top.js';
import { usageCommand } from './usage.js';

const { version, description } = JSON.parse(readFileSync(assetPath('package.json'), 'utf8'));

try {
  await new Command('weir')
    .description(description)
    .version(version)
    .addCommand(serveCommand())
    .addCommand(ratelimitCommand())
    .addCommand(statusCommand())
    .addCommand(nodesCommand())
    .addCommand(topCommand())
    .addCommand(rulesCommand())
    .addCommand(acquireCommand())
    .addCommand(keysCommand())
    .addCommand(usageCommand())
    .addCommand(pauseCommand())
    .addCommand(bansCommand())
    .addCommand(breakersCommand())
    .addCommand(tokenCommand())
    .addCommand(benchCommand())
    .addHelpText(
      'after',
      `
Examples:
  weir serve --rules weir.yaml --http 127.0.0.1:8080
  weir acquire login alice
  weir top --address weir.internal:50051
  weir rules --help`,
    )
    .parseAsync();
} catch (error) {
  warn((error as Error).message);
  process.exitCode = exitCodeOf(error);
}
