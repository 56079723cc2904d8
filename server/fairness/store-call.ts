import type { Step, Store, Verdict } from '../../core/limits/step.js';

type Answer = (verdicts: Verdict[] | undefined) => void;

/** The steps of one call to the store, each with what to do about its verdicts. */
export class StoreCall {
  private readonly steps: Step[] = [];
  private readonly parts: { readonly size: number; readonly onVerdicts: Answer }[] = [];

  get size(): number {
    return this.parts.length;
  }

  add(steps: readonly Step[], onVerdicts: Answer): void {
    for (const s of steps) this.steps.push(s);
    this.parts.push({ size: steps.length, onVerdicts });
  }

  /** If the store fails, each part gets nothing. */
  async run(store: Store): Promise<void> {
    if (this.parts.length === 0) return;
    const verdicts = await store.apply(this.steps).catch(() => undefined);
    let offset = 0;
    for (const { size, onVerdicts } of this.parts) {
      onVerdicts(verdicts?.slice(offset, offset + size));
      offset += size;
    }
  }
}
