import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import UPlot from 'uplot';
import { compact } from './format.js';

const DARK: MediaQueryList = matchMedia('(prefers-color-scheme: dark)');

/** Read at each drawing, so that it follows the system's setting. */
function colour(name: string, alpha: string = ''): () => string {
  return () => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim() + alpha;
}

/** A round number, at least `most`, whose half is round too. */
function ceiling(most: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 2)));
  return unit * [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= most && (step * unit) % 2 === 0)!;
}

/** Refused calls lie on top of the allowed. Where there are none, no line is drawn: it would look like traffic. */
function stacked(allowed: readonly number[], refused: readonly number[]): UPlot.AlignedData {
  const near = (series: readonly number[], i: number): boolean => Boolean(series[i - 1] || series[i] || series[i + 1]);
  return [
    [...allowed.keys()],
    allowed.map((calls, i) => (near(refused, i) ? calls + refused[i]! : null)),
    allowed.map((calls, i) => (near(refused, i) || near(allowed, i) ? calls : null)),
  ];
}

function options(onPoint: (index: number | undefined) => void): UPlot.Options {
  const line = (name: string): UPlot.Series => ({
    stroke: colour(name),
    fill: colour(name, '22'),
    width: 1.5,
    points: { show: false },
  });
  return {
    width: 0,
    height: 0,
    padding: [8, 0, 6, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { x: { time: false }, y: { range: (_, __, most) => [0, ceiling(most ?? 0)] } },
    series: [{}, line('refused'), line('allowed')],
    bands: [{ series: [1, 2] }],
    axes: [
      { show: false },
      {
        side: 1,
        size: 36,
        gap: 6,
        stroke: colour('muted'),
        font: `11px ${getComputedStyle(document.body).fontFamily}`,
        ticks: { show: false },
        grid: { stroke: colour('line'), width: 1 },
        splits: (_, __, ___, top) => [0, top / 2, top],
        values: (_, rates) => rates.map(compact),
      },
    ],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
  };
}

interface PlotProps {
  /** Calls in each second, the oldest first. */
  allowed: readonly number[];
  refused: readonly number[];
  onPoint(index: number | undefined): void;
}

export function Plot({ allowed, refused, onPoint }: PlotProps): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<UPlot>(undefined);
  useEffect(() => {
    const element = box.current!;
    const made = new UPlot(options(onPoint), [[], [], []], element);
    plot.current = made;
    const sizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: element.clientHeight }));
    const redraw = (): void => made.redraw();
    sizes.observe(element);
    DARK.addEventListener('change', redraw);
    return () => {
      DARK.removeEventListener('change', redraw);
      sizes.disconnect();
      made.destroy();
    };
  }, [onPoint]);
  useEffect(() => plot.current!.setData(stacked(allowed, refused)), [allowed, refused]);
  return (
    <>
      <div ref={box} class="plot" role="img" aria-label="Allowed and refused calls a second, over two minutes" />
      <p class="times muted" aria-hidden="true">
        <span>2 min ago</span>
        <span>now</span>
      </p>
    </>
  );
}
