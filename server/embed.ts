import { fileURLToPath } from 'node:url';
import type { Weir } from '../client/api.js';
import { CALLER_OPTIONS, type CallerOptions, callerOf } from '../client/connect.js';
import { quote } from '../core/error.js';
import { checkOptionNames, invalid } from '../core/input.js';
import type { RulesDocument } from '../core/rules/rules.js';
import { parseDuration } from '../core/text/duration.js';
import { HostClock } from '../runtime/host-clock.js';
import { ManualClock } from '../runtime/manual-clock.js';
import { EmbeddedNode } from './embedded-node.js';
import { type NodeOptions, settingsOf } from './options.js';
import { openRules } from './rules/source.js';

export interface EmbedOptions extends CallerOptions, Pick<NodeOptions, 'maxKeys' | 'log'> {
  /** With `manual`, time stands still until `advance`. Default: the process's clock, or its fake timers. */
  clock?: 'manual' | undefined;
}

/** A client with a node of its own. Closing it closes the node and its other clients. */
export interface EmbeddedWeir extends Weir {
  /** One more client of the same node, as another process of a fleet would be. */
  connect(options?: CallerOptions): Weir;
  /** Replaces the rules for every client, and keeps usage. Bad rules reject, and those in force stay. */
  changeRules(rules: RulesDocument): Promise<void>;
  /** Moves a manual clock on, by milliseconds or a duration such as `'31d'`. Resolves once all that fell due has run. */
  advance(duration: number | string): Promise<void>;
}

const OPTIONS: readonly string[] = ['maxKeys', 'log', 'clock', ...CALLER_OPTIONS];
/** A hundred years. Far beyond it, a time no longer holds fractions of a millisecond. */
const MAX_ADVANCE_MS = 36_525 * 86_400_000;

function millisecondsOf(duration: unknown): number {
  const ms = typeof duration === 'string' ? parseDuration(duration) : duration;
  if (typeof ms === 'number' && ms >= 0 && ms <= MAX_ADVANCE_MS) return ms;
  throw invalid(`advance takes milliseconds or a duration such as '31d', from 0 to 100 years, not ${quote(duration)}`);
}

/** Throws on what would pass for empty rules, such as a promise that was not awaited. */
function pathOrRules(rules: string | URL | RulesDocument): string | RulesDocument {
  // Not `instanceof`, which fails across Jest's realms.
  const kind = Object.prototype.toString.call(rules).slice('[object '.length, -1);
  if (kind === 'URL' && (rules as URL).protocol === 'file:') return fileURLToPath(rules as URL);
  if (['String', 'Object', 'Module'].includes(kind)) return rules as string | RulesDocument;
  throw invalid(`embed takes rules, or the path or file: URL of a rules file, not ${kind === 'URL' ? rules : kind}`);
}

/**
 * Runs a node inside this process, on a rules file or folder, which is watched, or on rules in its shape.
 * It opens no socket, counts in memory and does not keep the process alive.
 */
export async function embed(rules: string | URL | RulesDocument, options: EmbedOptions = {}): Promise<EmbeddedWeir> {
  const given = pathOrRules(rules);
  checkOptionNames(options, OPTIONS);
  const { clock, name, onDecision, ...nodeOptions } = options ?? {};
  const caller = callerOf({ name, onDecision });
  if (clock !== undefined && clock !== 'manual') {
    throw invalid(`clock must be 'manual' or left out, not ${quote(clock)}`);
  }
  const { maxKeys, log } = settingsOf({ ...nodeOptions, rules: given });
  const source = await openRules(given);
  const manual = clock && new ManualClock();
  const node = new EmbeddedNode(maxKeys, manual ?? new HostClock(), log);
  await node.start(source);
  let closing: Promise<void> | undefined;
  return Object.assign(node.connect(caller), {
    connect(own?: CallerOptions): Weir {
      checkOptionNames(own, CALLER_OPTIONS);
      return node.connect(callerOf(own ?? {}));
    },
    changeRules: (changed: RulesDocument) => node.changeRules(changed),
    async advance(duration: number | string): Promise<void> {
      if (!manual) throw invalid("advance needs a manual clock: embed(rules, { clock: 'manual' })");
      node.checkOpen();
      await manual.advance(millisecondsOf(duration));
    },
    close(): Promise<void> {
      closing ??= node.close();
      return closing;
    },
  });
}
