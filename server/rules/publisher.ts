import type { Logger } from 'pino';
import { steadyNow } from '../../client/clock.js';
import type { RulesDocument } from '../../core/rules.js';
import { audit } from '../admin/audit.js';
import type { Coordination, Write } from '../coordination/coordination.js';
import { RULES } from '../coordination/records.js';
import type { ClusterView } from '../coordination/view.js';
import { checkLayered } from './jobs.js';
import { changesBetween, digest, inDetail, overFile, summary } from './layer.js';
import { Ledger } from './ledger.js';

function faultIn(rules: RulesDocument): Promise<string | undefined> {
  return checkLayered(rules).then(
    () => undefined,
    (error: Error) => error.message,
  );
}

/** Puts a leader's rules file in force, under the edits that outlast it. */
export class Publisher {
  /** Why the file as it is now is not in force, or empty. */
  fault = '';
  private readonly ledger: Ledger;
  private file: { rules: RulesDocument; digest: string } | undefined;
  /** The revision that this file has been tried against. */
  private tried: number | undefined;
  private unreadable = false;

  constructor(
    private readonly view: ClusterView,
    coordination: Coordination,
    private readonly address: string,
    private readonly log: Logger,
  ) {
    this.ledger = new Ledger(view, coordination);
    // An edit, or another leader, may have settled a clash.
    view.on('rules', () => {
      if (!this.unreadable && view.rulesRecord.file === this.file?.digest) this.fault = '';
    });
  }

  get hasFile(): boolean {
    return this.file !== undefined;
  }

  offer(rules: RulesDocument): void {
    // As text, since the order of policies counts.
    this.file = { rules, digest: digest(JSON.stringify(rules)) };
    this.tried = undefined;
    this.unreadable = false;
    this.fault = '';
  }

  /** The file has changed, and cannot be read. */
  refuse(cause: string): void {
    this.unreadable = true;
    this.report(cause);
  }

  async publish(fence: NonNullable<Write['fence']>): Promise<void> {
    const { file, view } = this;
    const old = view.rulesRecord;
    const { revision } = this.ledger;
    if (file === undefined || view.unreadable.has(RULES) || revision === this.tried) return;
    if (revision > 0 && old.file === file.digest) return;
    const { rules, edits } = overFile(file.rules, old);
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
    const made = { at: Math.round(steadyNow()), source: 'file', who: `node ${this.address}`, what } as const;
    const next = { rules, edits, file: file.digest, version: old.version + 1, ...made };
    if (!(await this.ledger.replace(old, next, { ifRevision: revision, fence }))) return;
    if (file === this.file && revision > 0) this.tried = revision;
    if (old.version === 0) return;
    const detail = { version: next.version, changes: changes.flatMap(inDetail), endedEdits: ended };
    audit(this.log, { name: 'rules file', address: this.address }, 'publish rules', detail);
  }

  private report(cause: string): void {
    this.fault = cause;
    this.log.error({ cause }, 'rules file refused; the rules in force stay');
  }
}
