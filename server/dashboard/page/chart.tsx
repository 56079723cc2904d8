import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { timeOfDay } from './format.js';
import { Plot } from './plot.js';
import { period } from './times.js';
import { figureOf, figureText, type Series, type Traffic } from './traffic.js';

interface ChartProps {
  traffic: Traffic;
  series: Series | undefined;
  /** None for all rules together, whose figures stand beside the chart. */
  rule?: string;
  shadow?: boolean;
}

/** A plot under its figures, which are those of the step under the pointer, if it is there. */
export function Chart({ traffic, series, rule, shadow = false }: ChartProps): JSX.Element {
  const [index, setIndex] = useState<number>();
  const { live, sinceMs, stepMs } = traffic;
  const atMs = sinceMs + (index ?? 0) * stepMs;
  const has = (counts: number[] | undefined): boolean => counts?.some(Boolean) ?? false;
  const entry = (tone: string, counts: number[] | undefined, label: string): JSX.Element => (
    <span class={`dot ${has(counts) ? tone : 'muted'}`}>
      <b>{figureText(traffic, index === undefined ? figureOf(traffic, counts) : (counts?.[index] ?? 0))}</b> {label}
    </span>
  );
  return (
    <>
      <p class="row small legend">
        {rule === undefined && index === undefined ? (
          <span class="muted">All rules</span>
        ) : (
          <>
            {entry('allowed', series?.allowed, 'allowed')}
            {(!shadow || has(series?.refused)) && entry('refused', series?.refused, 'refused')}
            {(shadow || has(series?.shadowed)) && entry('shadowed', series?.shadowed, 'would be refused')}
            {!live && has(series?.degraded) && entry('warn', series?.degraded, 'degraded')}
          </>
        )}
        {!series && <span class="muted grow number">No calls</span>}
      </p>
      <Plot
        traffic={traffic}
        series={series}
        rule={rule}
        pointed={index === undefined ? undefined : live ? timeOfDay(atMs) : period(atMs, atMs + stepMs)}
        onPoint={setIndex}
      />
    </>
  );
}
