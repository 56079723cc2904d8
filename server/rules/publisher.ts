import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { RulesDocument } from '../../core/rules/rules.js';
import type { Coordination } from '../cluster/coordination.js';
import { RULES } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import { overFile } from '../config/edits.js';
import { checkLayered } from '../config/jobs.js';
import { changesBetween, digest, inDetail, summary } from '../config/layer.js';
import { audit } from '../support/audit.js';
import { RuleHistory } from './history.js';

function faultIn(rules: RulesDocument): Promise<string | undefined> {
  return checkLayered(rules).then(
    () => undefined,
    (error: Error) => error.message,
  );
}

/** Puts this node's rules file in force, under the edits that outlast it. */
export class Publisher {
  /** Why the file as it is now is not in force, or empty. */
  fault = '';
  private readonly history: RuleHistory;
  private file: { rules: RulesDocument; digest: string } | undefined;
  /** The revision that this file has been tried against. */
  private tried: number | undefined;
  /** The last file of this node's that was in force. */
  private replaced: RulesDocument = {};
  private unreadable = false;

  constructor(
    private readonly view: ClusterView,
    coordination: Coordination,
    private readonly address: string,
    private readonly log: Logger,
  ) {
    this.history = new RuleHistory(view, coordination);
    // An edit, or another node, may have settled a clash.
    view.on('rules', () => {
      if (!this.unreadable && view.rulesRecord.file === this.file?.digest) this.fault = '';
    });
  }

  /** Returns the file's digest. */
  offer(rules: RulesDocument): string {
    if (this.file?.digest === this.view.rulesRecord.file) this.replaced = this.file.rules;
    // As text, since the order of policies counts.
    this.file = { rules, digest: digest(JSON.stringify(rules)) };
    this.unreadable = false;
    this.withdraw();
    return this.file.digest;
  }

  /** The file is not to be in force, so it clashes with nothing. */
  withdraw(): void {
    this.tried = undefined;
    if (!this.unreadable) this.fault = '';
  }

  /** The file has changed, and cannot be read. */
  refuse(cause: string): void {
    this.unreadable = true;
    this.report(cause);
  }

  async publish(): Promise<void> {
    const { file, view } = this;
    const old = view.rulesRecord;
    const { revision } = this.history;
    if (file === undefined || view.unreadable.has(RULES) || revision === this.tried) return;
    if (revision > 0 && old.file === file.digest) return this.addOriginals(file.rules);
    let past: RulesDocument[] | undefined;
    const earlier = (): RulesDocument[] => {
      past ??= [this.replaced, ...this.history.versions().map((record) => record.rules)];
      return past;
    };
    const { rules, edits, originals } = overFile(file.rules, this.history.displaced(file.digest) ?? old, earlier);
    const refusal = rules === file.rules ? undefined : await faultIn(rules);
    if (file !== this.file) return;
    if (refusal) {
      this.tried = revision;
      const ids = Object.keys(edits).slice(0, 10).join(', ');
      this.report(`the file clashes with the edits of ${ids}: ${refusal}`);
      return;
    }
    const changes = changesBetween(old.version > 0 ? old.rules : {}, rules);
    const ended = Object.keys(old.edits).filter((id) => !(id in edits));
    const what = summary(changes) + (ended.length > 0 ? `; ended ${ended.length} of the edits` : '');
    const made = { at: Math.round(view.clock.now()), source: 'file', who: `node ${this.address}`, what } as const;
    const next = { rules, edits, originals, file: file.digest, version: old.version + 1, ...made };
    if (!(await this.history.replace(old, next, { ifRevision: revision }))) return;
    if (file === this.file && revision > 0) this.tried = revision;
    if (old.version === 0) return;
    const detail = { version: next.version, changes: changes.flatMap(inDetail), endedEdits: ended };
    audit(this.log, { name: 'rules file', address: this.address }, 'publish rules', detail);
  }

  /** Completes a record that release 0.1 has edited, while the file under it is at hand. The version stays. */
  private async addOriginals(file: RulesDocument): Promise<void> {
    const old = this.view.rulesRecord;
    const { revision } = this.history;
    const { originals } = overFile(file, old, () => []);
    if (!isDeepStrictEqual(originals, old.originals)) {
      await this.history.replace(old, { ...old, originals }, { ifRevision: revision });
    }
    if (file === this.file?.rules) this.tried = revision;
  }

  private report(cause: string): void {
    this.fault = cause;
    this.log.error({ cause }, 'rules file refused; the rules in force stay');
  }
}
