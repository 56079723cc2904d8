import type { Logger } from 'pino';
import type { Coordination } from '../cluster/coordination.js';
import { ENVOY, encodeRecord, type FileKind, type Member, ROLLOUTS, RULES } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import type { EnvoyConfig } from '../config/envoy/config.js';
import { digest } from '../config/layer.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import { type OwnFile, Publisher } from './publisher.js';
import { hasFile, Rollout } from './rollout.js';

const NAMES = { rules: 'rules file', envoy: 'Envoy config' } as const;

/** A node's own rules file and Envoy config. It puts each in force when its rollout has chosen it. */
export class NodeFiles implements ProblemSource {
  readonly publisher: Publisher;
  readonly rules: Rollout;
  readonly envoy: Rollout;
  private envoyRecord: string | undefined;
  private envoyFault = '';
  private storedEnvoy: { value: string; digest: string } | undefined;

  constructor(
    private readonly view: ClusterView,
    private readonly coordination: Coordination,
    private readonly address: string,
    log: Logger,
  ) {
    this.publisher = new Publisher(view, coordination, address, log);
    const rulesInForce = (): string | undefined =>
      coordination.entries.has(RULES) ? view.rulesVersion.file : undefined;
    this.rules = new Rollout('rules', view, coordination, rulesInForce);
    this.envoy = new Rollout('envoy', view, coordination, () => this.envoyInForce());
  }

  get problems(): Problem[] {
    const faults = { rules: this.publisher.fault, envoy: this.envoyFault };
    return [this.rules, this.envoy].flatMap((rollout) => {
      const [name, fault, nodes] = [NAMES[rollout.kind], faults[rollout.kind], this.differing(rollout).join(', ')];
      const differs = `The ${name} of ${nodes} differs from the one in force; give every node the same.`;
      return [
        ...(fault ? [{ kind: 'rules-file', text: `The ${name} was refused: ${fault}` }] : []),
        ...(nodes ? [{ kind: 'rules-differ', text: differs }] : []),
      ];
    });
  }

  /** For this node's member record. */
  get announcement(): Pick<Member, 'hasRules' | 'hasEnvoy' | 'files'> {
    const files = { rules: this.rules.file, envoy: this.envoy.file };
    return { hasRules: files.rules !== undefined, hasEnvoy: files.envoy !== undefined || undefined, files };
  }

  /** A file of this node's is due, and the leader would write over it. */
  get needsLead(): boolean {
    const { leader } = this.view;
    return [this.rules, this.envoy].some(({ pending, kind }) => pending && leader && this.rival(kind) === leader);
  }

  offerRules(file: OwnFile, reworded: boolean): void {
    this.publisher.offer(file);
    this.rules.offer(file.digest, reworded);
  }

  offerEnvoy(read: EnvoyConfig | Error): void {
    this.envoyFault = read instanceof Error ? read.message : '';
    if (read instanceof Error) return;
    this.envoyRecord = encodeRecord({ domains: read });
    this.envoy.offer(digest(this.envoyRecord));
  }

  observe(): void {
    for (const rollout of [this.rules, this.envoy]) rollout.observe();
  }

  /** Makes the writes that are due. Those that fail are told to `failed`, by their key. */
  async publish(failed: (key: string, error: Error) => void): Promise<void> {
    const { rules, envoy, publisher, coordination } = this;
    for (const rollout of [rules, envoy])
      await rollout.choose().catch((error) => failed(ROLLOUTS + rollout.kind, error));
    await publisher.serveFirstRelease().catch((error) => failed(RULES, error));
    if (!rules.chosen) publisher.withdraw();
    else if (!rules.pending || !this.rival('rules')) await publisher.publish().catch((e) => failed(RULES, e));
    if (!envoy.pending || this.rival('envoy') || this.view.unreadable.has(ENVOY)) return;
    const ifRevision = coordination.entries.get(ENVOY)?.revision ?? 0;
    await coordination.write({ key: ENVOY, value: this.envoyRecord, ifRevision }).catch((e) => failed(ENVOY, e));
  }

  private envoyInForce(): string | undefined {
    const value = this.coordination.entries.get(ENVOY)?.value;
    if (value === undefined || this.view.unreadable.has(ENVOY)) return undefined;
    if (value !== this.storedEnvoy?.value) this.storedEnvoy = { value, digest: digest(value) };
    return this.storedEnvoy.digest;
  }

  /**
   * The id of a node of release 0.1 that keeps its own file in force, whatever is chosen. That is the leader, or for an
   * Envoy config that the leader lacks, the first member that has one.
   */
  private rival(kind: FileKind): string | undefined {
    const { members, leader } = this.view;
    const able = [...members.values()].filter((member) => hasFile(member, kind)).map(({ id }) => id);
    const id = able.find((each) => each === leader) ?? (kind === 'envoy' ? able.sort()[0] : undefined);
    return id !== undefined && members.get(id)?.files === undefined ? id : undefined;
  }

  private differing(rollout: Rollout): string[] {
    const others = this.view.others.filter(({ files }) => rollout.differs(files?.[rollout.kind]));
    const own = rollout.differs(rollout.file) || (rollout.pending && this.rival(rollout.kind));
    return [...others.map(({ address }) => address), ...(own ? [this.address] : [])].sort();
  }
}
