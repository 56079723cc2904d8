import { connect, openClient } from '../../client/connect.js';
import type { Decision, Permit, Transition, Weir, WeirError } from '../../client/index.js';
import { AcquireResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import type { Transport } from '../../wire/transport.js';
import { jsonForm, kindOf, type Step } from './transcript.js';

const DECISION = jsonForm('AcquireResponse', AcquireResponse);

export interface Surroundings {
  clock: Clock;
  transport: Transport;
}

/** Makes a transcript's calls on one SDK. */
export interface Application {
  /** Resolves to what the application is told. */
  call(call: Step, name?: string): Promise<Step>;
  /** Resolves when a client in another process has done all that it can. False if there was nothing to wait for. */
  idle?(): Promise<boolean>;
}

/** On the Node SDK. Without `surroundings`, it has the real clock and network. */
export class NodeApplication implements Application {
  private weir!: Weir;
  /** Of the calls that have an `as`. */
  private readonly kept = new Map<string | undefined, Decision>();
  private readonly cancels = new Map<string | undefined, AbortController>();

  constructor(
    private readonly surroundings?: Surroundings,
    private readonly onTransition: (transition: Transition) => void = () => {},
  ) {}

  call(call: Step, name?: string): Promise<Step> {
    const method = kindOf(call);
    return this.invoke(method, call[method], name).catch((error: WeirError) => ({
      error: error.name === 'AbortError' ? 'cancelled' : (error.code ?? error.message),
    }));
  }

  private async invoke(method: string, args: Step, name: string | undefined): Promise<Step> {
    const { weir, kept } = this;
    const { rule, key, checks, ...options } = args;
    const { cost } = options;
    if (name && options.maxWaitMs) options.signal = this.cancels.set(name, new AbortController()).get(name)!.signal;
    const decided = (decision: Decision) => {
      kept.set(name, decision);
      return DECISION.write(AcquireResponse.fromPartial(decision as Partial<AcquireResponse>));
    };
    switch (method) {
      case 'connect':
        return this.connect(args);
      case 'acquire':
      case 'peek':
      case 'permit':
        return decided(await weir[method](rule, key, options));
      case 'acquireAll':
        return decided(await weir.acquireAll(checks, options));
      case 'cancel':
        this.cancels.get(args.call)!.abort();
        return {};
      case 'reset':
        return { confirmed: await weir.reset(rule, key) };
      case 'pause':
        return { confirmed: await weir.pause(rule, key, args.ms) };
      case 'settle':
        return { settled: await weir.settle(kept.get(args.decision)!, cost) };
      case 'release':
        await (kept.get(args.decision) as Permit).release();
        return { released: true };
      case 'protect':
        return { outcome: await this.protect(args.name, key, args.fails) };
      case 'gate': {
        const { method, path, address, headers: sent = {} } = args;
        const { status, message, headers } = await weir.gate({ method, path, address, header: (name) => sent[name] });
        return { status, ...(message && { message }), headers };
      }
      case 'close':
        await weir.close();
        return { closed: true };
      default:
        throw new Error(`a transcript has no call named ${method}`);
    }
  }

  private async connect({ addresses, ...options }: Step): Promise<Step> {
    if (this.surroundings === undefined) {
      this.weir = await connect(addresses, options);
      return { connected: true };
    }
    const { client, ready } = openClient(addresses, options, this.surroundings);
    this.weir = client;
    client.onTransition(this.onTransition);
    await ready;
    return { connected: true };
  }

  private protect(name: string, key: string | undefined, fails: boolean): Promise<string> {
    const dependency = async () => (fails ? Promise.reject(new Error('down')) : 'succeeded');
    return this.weir.protect(name, dependency, { key, fallback: ({ reason }) => reason });
  }
}
