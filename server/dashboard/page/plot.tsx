import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import UPlot from 'uplot';
import { Marks } from './events.js';
import { compact, span } from './format.js';
import { queryOf } from './range.js';
import { showRange } from './range-picker.js';
import { minute } from './times.js';
import type { Series, Traffic } from './traffic.js';

const DARK: MediaQueryList = matchMedia('(prefers-color-scheme: dark)');
/** A shorter drag is a click that slipped. */
const LEAST_DRAG_PX = 4;
const UNITS: Record<number, string> = { 1000: 'a second', 60000: 'a minute', 3600000: 'an hour' };

/** Read at each drawing, so that it follows the system's setting. */
function colour(name: string, alpha: string = ''): () => string {
  return () => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim() + alpha;
}

/** A round number, at least `most`, whose half is round too. */
function ceiling(most: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 2)));
  return unit * [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= most && (step * unit) % 2 === 0)!;
}

/** From the top: the refused, those that a shadow rule would have refused, and the other allowed. */
function stacked({ sinceMs, stepMs, total, live }: Traffic, series: Series | undefined): UPlot.AlignedData {
  const { allowed = [], refused = [], shadowed = [] } = series ?? {};
  // The last step needs a point at its end too.
  const points = [...total.allowed.keys(), total.allowed.length];
  const at = (counts: readonly number[], i: number): number => counts[Math.min(i, counts.length - 1)] ?? 0;
  // Where there are no calls, no line is drawn: it would look like traffic.
  const line = (own: readonly number[], height: (i: number) => number): (number | null)[] =>
    points.map((i) => (at(own, i) || (live && (at(own, i - 1) || at(own, i + 1))) ? height(i) : null));
  return [
    points.map((i) => sinceMs + i * stepMs),
    line(refused, (i) => at(allowed, i) + at(refused, i)),
    line(shadowed, (i) => at(allowed, i)),
    line(allowed, (i) => at(allowed, i) - at(shadowed, i)),
  ];
}

function showSelected(plot: UPlot): void {
  const { left, width } = plot.select;
  plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  if (width >= LEAST_DRAG_PX) showRange(queryOf(plot.posToVal(left, 'x'), plot.posToVal(left + width, 'x')));
}

function options(live: boolean, onPoint: (index: number | undefined) => void): UPlot.Options {
  // A range's counts stand as bars, each as wide as its step.
  const look = (name: string): UPlot.Series => ({
    ...(live
      ? { stroke: colour(name), fill: colour(`${name}-fill`), width: 1.5 }
      : { fill: colour(`${name}-bar`), width: 0, paths: UPlot.paths.bars!({ align: 1, size: [0.9, Infinity] }) }),
    points: { show: false },
  });
  function point(plot: UPlot): void {
    const [times, { left = -1 }] = [plot.data[0], plot.cursor];
    onPoint(
      left < 0
        ? undefined
        : Math.min(times.length - 2, Math.floor((left / plot.over.clientWidth) * (times.length - 1))),
    );
  }
  return {
    width: 0,
    height: 0,
    padding: [8, 0, 6, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: true, y: false, setScale: false } },
    scales: { x: { time: false }, y: { range: (_, __, most) => [0, ceiling(most ?? 0)] } },
    series: [{}, look('refused'), look('shadowed'), look('allowed')],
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
        values: (_, counts) => counts.map(compact),
      },
    ],
    hooks: { setCursor: [point], setSelect: [showSelected] },
  };
}

interface PlotProps {
  traffic: Traffic;
  /** Undefined if there were no calls. */
  series: Series | undefined;
  /** Whose events to mark, beside those of the whole cluster. By default, everyone's. */
  rule: string | undefined;
  /** The time under the pointer. */
  pointed: string | undefined;
  onPoint(index: number | undefined): void;
}

export function Plot({ traffic, series, rule, pointed, onPoint }: PlotProps): JSX.Element {
  const { live, sinceMs, stepMs, total } = traffic;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<UPlot>(undefined);
  useEffect(() => {
    const element = box.current!;
    const made = new UPlot(options(live, onPoint), [[], [], [], []], element);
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
  }, [live, onPoint]);
  useEffect(() => plot.current!.setData(stacked(traffic, series)), [live, total, series]);
  const unit = UNITS[stepMs] ?? `per ${span(stepMs)}`;
  return (
    <>
      <div ref={box} class="plot" role="img" aria-label={`Allowed and refused calls ${unit}`} />
      <Marks traffic={traffic} rule={rule} />
      <p class="times muted" aria-hidden="true">
        <span>{minute(sinceMs)}</span>
        {pointed ? <b>{pointed}</b> : <span>calls {unit}</span>}
        <span>{minute(sinceMs + stepMs * total.allowed.length)}</span>
      </p>
    </>
  );
}
