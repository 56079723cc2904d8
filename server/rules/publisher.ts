import type { Logger } from 'pino';
import type { WeirError } from '../../core/error.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import type { Coordination } from '../cluster/coordination.js';
import { RULES } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import { type Layered, lacksOriginals } from '../config/edits.js';
import { runJob } from '../config/jobs.js';
import { digest, idsOf, inDetail } from '../config/layer.js';
import { audit } from '../support/audit.js';
import { EditLock } from './edit-lock.js';
import { RuleHistory } from './history.js';

/** A rules file, or a folder's files as one. */
export interface OwnFile {
  /** The rules as JSON. */
  readonly text: string;
  readonly digest: string;
  readonly files?: Layered['files'];
}

export function ownFileOf(rules: RulesDocument): OwnFile {
  const text = JSON.stringify(rules);
  // Of the text, since the order of policies counts.
  return { text, digest: digest(text) };
}

/** Puts this node's rules file in force, under the edits that outlast it. */
export class Publisher {
  /** Why the file as it is now is not in force, or empty. */
  fault = '';
  private readonly history: RuleHistory;
  private readonly lock: EditLock;
  private file: OwnFile | undefined;
  /** The `circumstances` in which this file has been tried. */
  private tried: string | undefined;
  /** The last file of this node's that was in force. */
  private replaced = '{}';
  private unreadable = false;
  /** The revision at which the rules were found too large for release 0.1. */
  private tooLarge: number | undefined;

  constructor(
    private readonly view: ClusterView,
    coordination: Coordination,
    private readonly address: string,
    private readonly log: Logger,
  ) {
    this.history = new RuleHistory(view, coordination);
    this.lock = new EditLock(coordination, view.localClock);
    // An edit, or another node, may have settled a clash.
    view.on('rules', () => {
      if (!this.unreadable && view.rulesVersion.file === this.file?.digest) this.fault = '';
    });
  }

  offer(file: OwnFile): void {
    if (this.file?.digest === this.view.rulesVersion.file) this.replaced = this.file.text;
    this.file = file;
    this.unreadable = false;
    this.withdraw();
  }

  /** The file is not to be in force, so it conflicts with nothing. */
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
    const { file, view, history, circumstances } = this;
    if (file === undefined || view.unreadable.has(RULES) || circumstances === this.tried) return;
    if (history.revision > 0 && view.rulesVersion.file === file.digest) return this.addOriginals(file);
    await this.lock.attempt(() => this.putInForce(file));
  }

  /** Undefined if another change came first. */
  private async putInForce(file: OwnFile): Promise<boolean | undefined> {
    const { view, history, circumstances } = this;
    const { rulesVersion: old, ruleTables: tables } = view;
    const { revision } = history;
    if (revision > 0 && old.file === file.digest) return true;
    const displaced = history.displaced(file.digest);
    const earlier = lacksOriginals(displaced ?? { edits: tables.main('edits'), originals: tables.main('originals') })
      ? [JSON.parse(this.replaced), tables.document(), ...history.wholeRecords().map(({ rules }) => rules)]
      : [];
    const { text, files } = file;
    const stored = tables.toJSON();
    const draft = await runJob('draftFile', { stored, numbered: old.version > 0, text, files, displaced, earlier });
    const refuse = (cause: string): false => {
      this.tried = circumstances;
      this.report(cause);
      return false;
    };
    if (file !== this.file) return false;
    if ('clash' in draft) return refuse(draft.clash);
    const { patch, changes, ended } = draft;
    const what = draft.what + (ended.length > 0 ? `; ended ${ended.length} of the edits` : '');
    const made = { at: Math.round(view.clock.now()), source: 'file', who: `node ${this.address}`, what } as const;
    const next = { file: file.digest, version: old.version + 1, ...made, changed: idsOf(changes) };
    const published = await history.replace(patch, next, { ifRevision: revision }).catch((error: WeirError) => {
      if (error.code === 'invalid-rules' || error.code === 'not-stored') return refuse(error.message);
      throw error;
    });
    if (!published) return this.tried === circumstances ? false : undefined;
    if (file === this.file && revision > 0) this.tried = circumstances;
    if (old.version === 0) return true;
    const detail = { version: next.version, changes: changes.flatMap(inDetail), endedEdits: ended };
    audit(this.log, { name: 'rules file', address: this.address }, 'publish rules', detail);
    return true;
  }

  /** Stores the rules again as release 0.1 reads them, if a node of it has joined and they fit. The version stays. */
  async serveFirstRelease(): Promise<void> {
    const { history, view } = this;
    const { revision } = history;
    if (!history.unreadByFirstRelease || view.unreadable.has(RULES) || revision === this.tooLarge) return;
    if (history.whole([], view.rulesVersion) === undefined) this.tooLarge = revision;
    else await history.replace([], view.rulesVersion, { ifRevision: revision });
  }

  private get circumstances(): string {
    return `${this.history.revision} ${this.view.hasFirstRelease}`;
  }

  /** Completes a record that release 0.1 has edited, while the file under it is at hand. The version stays. */
  private async addOriginals(file: OwnFile): Promise<void> {
    const { circumstances } = this;
    const { rulesVersion, ruleTables: tables } = this.view;
    const { revision } = this.history;
    if (lacksOriginals({ edits: tables.main('edits'), originals: tables.main('originals') })) {
      const patch = await runJob('draftOriginals', { stored: tables.toJSON(), text: file.text });
      if (patch.length > 0) await this.history.replace(patch, rulesVersion, { ifRevision: revision });
    }
    if (file === this.file) this.tried = circumstances;
  }

  private report(cause: string): void {
    this.fault = cause;
    this.log.error({ cause }, 'rules file refused; the rules in force stay');
  }
}
