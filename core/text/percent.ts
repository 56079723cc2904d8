/** 0.5 for `50%`. */
export function parsePercent(text: string): number {
  return Number.parseFloat(text) / 100;
}
