import { execFileSync } from 'node:child_process';
import { afterAll, expect, test } from 'vitest';
import { checkRules } from '../../core/rules/schema/document.js';
import { cleanUp } from '../rig/processes.js';
import { rulesFile, WEIR } from '../rig/servers.js';

afterAll(cleanUp);

test.each([
  [{ concurrency: 1, per: '1s' }, 'a.per applies to a rate'],
  [{ concurrency: 1, overrides: { k: { burst: 2 } } }, 'a.overrides.k.burst applies to a rate'],
  [{ limit: 1, per: '1s', overrides: { k: { concurrency: 2 } } }, 'k.concurrency applies only to a rule that has'],
  [{ expiresAfter: '5s' }, 'a.expiresAfter applies only to a rule that has concurrency'],
  [{ concurrency: 1, expiresAfter: '10ms' }, 'must be at least 1s'],
])('refuses %j', (a, message) => expect(() => checkRules({ limits: { a } })).toThrow(message));

test('weir rules check describes concurrency rules and breakers', () => {
  const jobs = { concurrency: 3, expiresAfter: '1h', overrides: { solo: { concurrency: 1 } } };
  const breakers = { pay: {}, mail: { consecutiveFailures: 5, openFor: '2s', maxOpenFor: '1m', probes: 3 } };
  const file = rulesFile({ limits: { jobs }, breakers });
  expect(`${execFileSync(process.execPath, [WEIR, 'rules', 'check', file])}`.trimEnd().split('\n')).toEqual([
    'jobs: concurrency 3, permits expire after 1h; admits at most 3 at once',
    '  key "solo": concurrency 1, permits expire after 1h; admits at most 1 at once',
    'breaker pay: opens at 50% failures in 10s (of 20 calls or more); stays open 30s; closes after 1 of 1 probe',
    'breaker mail: opens at 5 failures in a row; stays open 2s to 1m; closes after 3 of 3 probes',
    'OK: 1 rule, 2 breakers',
  ]);
});
