import { openClient } from '../../client/connect.js';
import type { Decision, Permit, Weir, WeirError } from '../../client/index.js';
import { AcquireResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import type { Transport } from '../../wire/transport.js';
import { jsonForm, kindOf, type Step } from './transcript.js';

const DECISION = jsonForm('AcquireResponse', AcquireResponse);

/** Makes a transcript's calls on the real client, and notes what it is told. */
export class Application {
  private weir!: Weir;
  /** The decisions of the calls that have an `as`. */
  private readonly kept = new Map<string, Decision>();

  constructor(
    private readonly surroundings: { clock: Clock; transport: Transport },
    private readonly tell: (step: Step) => void,
  ) {}

  call({ call, as, times = 1 }: Step): void {
    const method = kindOf(call);
    for (let i = 0; i < times; i++) {
      this.invoke(method, call[method], as).then(
        (told) => this.tell({ told }),
        (error: WeirError) => this.tell({ told: { error: error.code ?? error.message } }),
      );
    }
  }

  private async invoke(method: string, args: Step, name: string): Promise<object> {
    const { weir, kept } = this;
    const { rule, key, cost } = args;
    const decided = (decision: Decision) => {
      kept.set(name, decision);
      return DECISION.write(AcquireResponse.fromPartial(decision as Partial<AcquireResponse>));
    };
    switch (method) {
      case 'connect':
        return this.connect(args.addresses);
      case 'acquire':
      case 'peek':
      case 'permit':
        return decided(await weir[method](rule, key, { cost }));
      case 'acquireAll':
        return decided(await weir.acquireAll(args.checks));
      case 'settle':
        return { settled: await weir.settle(kept.get(args.decision)!, cost) };
      case 'release':
        await (kept.get(args.decision) as Permit).release();
        return { released: true };
      case 'protect':
        return { outcome: await this.protect(args.name, args.fails) };
      case 'gate': {
        const { method, path, address } = args;
        const { status, headers } = await weir.gate({ method, path, address, header: () => undefined });
        return { status, headers };
      }
      case 'close':
        await weir.close();
        return { closed: true };
      default:
        throw new Error(`a transcript has no call named ${method}`);
    }
  }

  private async connect(addresses: string[]): Promise<object> {
    const { client, ready } = openClient(addresses, {}, this.surroundings);
    this.weir = client;
    client.onTransition((transition) => this.tell({ told: { transition } }));
    await ready;
    return { connected: true };
  }

  private protect(name: string, fails: boolean): Promise<string> {
    const dependency = async () => (fails ? Promise.reject(new Error('down')) : 'succeeded');
    return this.weir.protect(name, dependency, { fallback: ({ reason }) => reason });
  }
}
