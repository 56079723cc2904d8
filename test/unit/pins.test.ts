// A private member of a library may change in any release, so each library whose private members are used is pinned to
// one version. To raise a pin, read each member below in the new version, and then run the suite and `make chaos`.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

/** For each pinned library: the files that force the pin, and the private members that each uses. */
const PINS: Record<string, Record<string, string[]>> = {
  '@grpc/grpc-js': {
    'wire/channel.ts': ['_createSecureConnector'],
    'wire/credentials.ts': ['_createSecureConnector', 'connectionOptions'],
    'server/transport/grpc/server.ts': ['_streamHandler'],
  },
  ioredis: {
    'server/store/redis/connection.ts': ['_readyCheck', 'readyCheck', 'handleError', 'connectToSentinel', 'stream'],
    'server/store/redis/partition.ts': ['sendCommand', 'slots', 'stream'],
    'server/store/redis/redis.ts': ['stream'],
  },
  yaml: {
    'server/config/lenient.ts': ['indentNext', 'parseFlowCollection', 'parseQuotedScalar'],
  },
};

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

test('the libraries listed here are pinned, and no other is', () => {
  const pinned = Object.keys(dependencies).filter((name) => /^\d+\.\d+\.\d+$/.test(dependencies[name]));
  expect(pinned).toEqual(Object.keys(PINS));
});

test.each(Object.entries(PINS))('%s is installed at its pin, which each listed use still forces', (name, uses) => {
  expect(JSON.parse(readFileSync(`node_modules/${name}/package.json`, 'utf8')).version).toBe(dependencies[name]);
  for (const [file, members] of Object.entries(uses)) {
    const source = readFileSync(file, 'utf8');
    expect(
      members.filter((member) => !source.includes(member)),
      `gone from ${file}`,
    ).toEqual([]);
  }
});
