// The Go and Python examples, which share a limit with a Node client. `make test-interop` runs it.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { adopt, cleanUp } from '../rig/processes.js';
import { spawnNode } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const EXAMPLES = {
  go: ['.tools/bin/go-example'],
  python: ['.tools/venv/bin/python', 'examples/python/main.py'],
};
const stage = new Stage();

afterAll(async () => {
  await stage.close();
  await cleanUp();
});

test.for(Object.entries(EXAMPLES))('the %s example gets the logins that Node has left', async ([, program]) => {
  const { address } = await spawnNode('--rules', 'examples/weir.yaml');
  const weir = await stage.client(address);
  expect(await admitted(2, () => weir.acquire('login', 'alice'))).toBe(2);

  const env = { ...process.env, PYTHONPATH: 'sdk/python/src' };
  const running = promisify(execFile)(program[0], [...program.slice(1), address], { env });
  adopt(running.child);
  expect((await running).stdout).toMatch(/^(allowed\n){3}(refused: retry in .*\n){3}order 7 is paid\n$/);
});
