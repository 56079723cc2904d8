// Runs a module's exported function in a process of its own, so that no contender warms or fills another's heap.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { adopt } from '../test/rig/processes.js';

const SELF: string = fileURLToPath(import.meta.url);

type Jobs = Record<string, (...args: never[]) => unknown>;

export interface Worker<T extends Jobs> {
  run<K extends keyof T & string>(job: K, ...args: Parameters<T[K]>): Promise<Awaited<ReturnType<T[K]>>>;
  stop(): Promise<void>;
}

/** One job at a time. */
export function startWorker<T extends Jobs>(module: URL): Worker<T> {
  const child = adopt(fork(SELF, [module.href], { serialization: 'advanced' }));
  const exited = once(child, 'exit');
  return {
    async run(job, ...args): Promise<never> {
      child.send({ job, args });
      const failed = exited.then(() => Promise.reject(new Error(`the worker died in ${job}`)));
      return (await Promise.race([once(child, 'message'), failed]))[0].result as never;
    },
    async stop(): Promise<void> {
      child.disconnect();
      await exited;
    },
  };
}

if (process.argv[1] === SELF) {
  const jobs = import(process.argv[2]!);
  process.on('message', async ({ job, args }) => process.send!({ result: await (await jobs)[job](...args) }));
  process.on('disconnect', () => process.exit());
}
