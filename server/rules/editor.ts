import { once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { WeirError } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import type { Coordination } from '../cluster/coordination.js';
import { RULES, type RulesRecord } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import { afterEdit } from '../config/edits.js';
import { checkLayered } from '../config/jobs.js';
import { type Change, changesBetween, summary } from '../config/layer.js';
import { RuleHistory } from './history.js';

/** How long this node's copy may take to show what etcd has. */
const CATCH_UP_MS = 2000;
/** Their notes share one etcd value with the rules. */
const MAX_EDITS = 2000;

export interface Edit {
  readonly who: string;
  /** The version that the caller saw, if it says. */
  readonly ifVersion: number | undefined;
  /** With no `ifVersion`, it may not change a rule that has an edit: the caller may never have seen that. */
  readonly blind?: boolean;
  /** Leads its line in the history. */
  readonly note?: string;
  /** The part of the rules that it replaces. A change to that part while it is under way is a conflict. */
  readonly subject: (rules: RulesDocument) => unknown;
  readonly apply: (rules: RulesDocument) => object;
}

export interface Edited {
  readonly version: number;
  readonly changes: readonly Change[];
}

function conflict(cause: string, { version, who, what }: RulesRecord): WeirError {
  const last = who && ` (${who}: ${what})`;
  return new WeirError('conflict', `${cause}; nothing was changed. The rules are at version ${version}${last}`);
}

/** Makes edits, each by a compare-and-swap on the rules in force. */
export class Editor {
  readonly history: RuleHistory;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly view: ClusterView,
    private readonly coordination: Coordination,
  ) {
    this.history = new RuleHistory(view, coordination);
  }

  /** Resolves once the edit is stored. One node's edits take turns, so that they do not spoil each other's swaps. */
  edit(edit: Edit): Promise<Edited> {
    const seen = this.view.rulesRecord;
    const result = this.queue.then(() => this.make(edit, seen));
    this.queue = result.catch(() => {});
    return result;
  }

  private async make(edit: Edit, seen: RulesRecord): Promise<Edited> {
    const { view, history } = this;
    await this.until(() => view.rulesRecord.version >= (edit.ifVersion ?? 0));
    for (;;) {
      if (this.coordination.full) throw new WeirError('not-stored', 'etcd is full; nothing was changed');
      if (!this.coordination.connected) throw new WeirError('not-stored', 'etcd is not answering; nothing was changed');
      if (view.unreadable.has(RULES)) throw new WeirError('not-stored', 'the rules are stored in a newer format');
      const [old, ifRevision] = [view.rulesRecord, history.revision];
      const [next, changes] = await this.draft(edit, seen, old);
      // Even an edit that changes nothing is swapped in: only that shows that this node's copy was current.
      const stored = await history.replace(old, next, { ifRevision, durable: next !== old }).catch((error) => {
        if (error.code === 'not-stored') throw error;
        throw new WeirError('not-stored', `etcd did not confirm the edit, so look at the history: ${error.message}`);
      });
      const current = await this.until(() => history.revision !== ifRevision);
      if (stored) return { version: next.version, changes };
      if (!current) throw new WeirError('not-stored', "this node's copy of the rules is behind; nothing was changed");
    }
  }

  private async draft(edit: Edit, seen: RulesRecord, old: RulesRecord): Promise<[RulesRecord, Change[]]> {
    const { who, ifVersion, blind, note, subject } = edit;
    const rules = await checkLayered(edit.apply(old.rules));
    const changes = changesBetween(old.rules, rules);
    // An edit that is already in force cannot conflict, so a retry is safe.
    if (changes.length === 0) return [old, changes];
    if (ifVersion !== undefined && ifVersion !== old.version) {
      throw conflict(`this edit was made for version ${ifVersion}`, old);
    }
    if (ifVersion === undefined && !isDeepStrictEqual(subject(seen.rules), subject(old.rules))) {
      throw conflict('another change came first', old);
    }
    const unseen = blind && ifVersion === undefined && changes.find(({ id }) => id in old.edits);
    if (unseen) throw conflict(`${unseen.id} has an edit, so say which version you mean to replace`, old);
    const layered = afterEdit(old, rules, changes);
    if (Object.keys(layered.edits).length > MAX_EDITS) {
      throw invalid(`more than ${MAX_EDITS} rules would differ from the rules file; change the file`);
    }
    const what = (note ? `${note}: ` : '') + summary(changes);
    const made = { at: Math.round(this.view.clock.now()), source: 'edit', who, what } as const;
    return [{ ...old, ...layered, version: old.version + 1, ...made }, changes];
  }

  private async until(holds: () => boolean): Promise<boolean> {
    const signal = AbortSignal.timeout(CATCH_UP_MS);
    while (!holds() && !signal.aborted) await once(this.view, 'change', { signal }).catch(() => {});
    return holds();
  }
}
