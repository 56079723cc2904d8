// The files of examples/istio agree with each other. Neither Istio nor Envoy runs here.
import { readFileSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { envoyCaller } from '../rig/envoy.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());

/** The entry that Envoy makes of an action. */
const entryOf = ({ header_value_match: match }) =>
  match ? { key: 'header_match', value: match.descriptor_value } : { key: 'remote_address', value: '192.0.2.1' };

test('each descriptor of the filter meets a limit, and the sixth login is refused', async () => {
  const { configPatches } = parse(readFileSync('examples/istio/envoy-filter.yaml', 'utf8')).spec;
  const patch = (part) => configPatches.find(({ applyTo }) => applyTo === part).patch.value;
  const request = {
    domain: patch('HTTP_FILTER').typed_config.domain,
    descriptors: patch('VIRTUAL_HOST').rate_limits.map(({ actions }) => ({ entries: actions.map(entryOf) })),
  };
  const node = await stage.node({ envoyConfig: 'examples/istio/limits' });
  const envoy = stage.keep(envoyCaller(node.address, node.httpAddress));
  const answers = [];
  for (let i = 0; i < 6; i++) answers.push(await envoy.grpc(request));
  expect(answers[0].statuses.map(({ currentLimit }) => currentLimit.requestsPerUnit)).toEqual([600, 5]);
  expect(answers.map(({ overallCode }) => overallCode)).toEqual([...Array(5).fill('OK'), 'OVER_LIMIT']);
});
