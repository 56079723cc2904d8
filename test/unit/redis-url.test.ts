import { expect, test } from 'vitest';
import { openRedis } from '../../server/store/redis/connection.js';

test.each([
  'localhost:6379',
  'redis://a:1,b:2',
  'redis://:s3cret/x@127.0.0.1:1',
  'redis://:s3cret%@127.0.0.1:1',
  'redis+sentinel://:s3cret@127.0.0.1:1',
  'redis+ring://:s3cret@127.0.0.1:1',
])('the URL %s is refused, and not repeated', (url) => {
  expect(() => openRedis(url)).toThrow(/^the Redis URL must look like (?!.*s3cret)/);
});

test.each([
  ['redis://127.0.0.1:1/one', 'must be one whole number'],
  ['redis://127.0.0.1:1/-1', 'must be one whole number'],
  ['redis://127.0.0.1:1/1?db=2', 'must be one whole number'],
  ['redis+sentinel://127.0.0.1:1/weir/1x', 'must be one whole number'],
  ['redis+cluster://127.0.0.1:1/3', 'has database 0 only'],
])('the database of %s is refused, not taken for 0', (url, cause) => {
  expect(() => openRedis(url)).toThrow(cause);
});
