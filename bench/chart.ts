// Prints the first table of the performance page as a Vega-Lite chart.
import { readFileSync } from 'node:fs';
import { assetPath } from '../server/support/assets.js';

const table: string = /^(\|.*\n)+/m.exec(readFileSync(assetPath('docs/performance.md'), 'utf8'))![0];
const values: object[] = table
  .replaceAll('`', '')
  .split('\n')
  .slice(2, -1)
  .map((line) => {
    const [, path, against, , , ratio, target] = line.split('|').map((cell) => cell.trim());
    // Where less is better, the inverse is drawn.
    const gain = (text: string): number => Number(/[\d.]+/.exec(text)![0]) ** (target!.startsWith('at most') ? -1 : 1);
    const result = target!.includes('missed') ? 'missed' : 'met';
    return { row: `${path} · ${against}`, gain: gain(ratio!), target: gain(target!), result };
  });

const y = { field: 'row', sort: null, title: null, axis: { labelLimit: 520, ticks: false, domain: false } };
const x = {
  type: 'quantitative',
  scale: { type: 'log', domain: [0.1, 500] },
  axis: { values: [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500], labelExpr: 'datum.value + "×"' },
  title: 'Times better than the other side; a tick marks the target',
};
const color = { field: 'result', title: null, scale: { domain: ['met', 'missed'], range: ['#2f7fb8', '#d98a2b'] } };

console.log(
  JSON.stringify({
    width: 380,
    data: { values },
    layer: [
      { mark: 'bar', encoding: { y, x: { ...x, field: 'gain' }, x2: { datum: 1 }, color } },
      { mark: { type: 'tick', color: '#222', thickness: 2 }, encoding: { y, x: { ...x, field: 'target' } } },
    ],
  }),
);
