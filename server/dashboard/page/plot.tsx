import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import UPlot from 'uplot';
import { compact, timeOfDay } from './format.js';

/** Times in seconds, then allowed and refused calls a second. */
export type Points = [number[], number[], number[]];

const DARK: MediaQueryList = matchMedia('(prefers-color-scheme: dark)');

/** Read at each drawing, so that it follows the system's setting. */
function colour(name: string, alpha: string = ''): () => string {
  return () => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim() + alpha;
}

function options(onPoint: (index: number | undefined) => void): UPlot.Options {
  const axis = {
    stroke: colour('muted'),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    ticks: { show: false },
  };
  const line = (name: string): UPlot.Series => ({
    stroke: colour(name),
    fill: colour(name, '1c'),
    width: 1.5,
    points: { show: false },
  });
  return {
    width: 0,
    height: 0,
    padding: [8, 0, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { y: { range: (_, __, most) => [0, Math.max(2, most * 1.1)] } },
    series: [{}, line('allowed'), line('refused')],
    axes: [
      {
        ...axis,
        size: 20,
        gap: 6,
        space: 80,
        grid: { show: false },
        // A label at the very edge would be cut off.
        values: (plot, times) =>
          times.map((time) => (plot.valToPos(time, 'x') > plot.width - 64 ? '' : timeOfDay(time * 1000))),
      },
      {
        ...axis,
        size: 38,
        gap: 6,
        space: 28,
        grid: { stroke: colour('line'), width: 1 },
        values: (_, rates) => rates.map(compact),
      },
    ],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
  };
}

export function Plot({
  points,
  label,
  onPoint,
}: {
  points: Points;
  label: string;
  onPoint(index: number | undefined): void;
}): JSX.Element {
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
  useEffect(() => plot.current!.setData(points), [points]);
  return <div ref={box} class="plot" role="img" aria-label={label} />;
}
