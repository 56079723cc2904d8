import { RateLimit_Unit as Wire } from '../../../proto/gen/envoy/service/ratelimit/v3/rls.js';

/** The most that a limit or a remainder can be on the wire. */
export const MAX_UINT32 = 2 ** 32 - 1;

export interface Unit {
  readonly name: string;
  readonly per: string;
  readonly wire: Wire;
}

/** Stands for the period in the key of a descriptor's own limit. */
export const CALENDAR_MONTH = 'month';

export const UNITS: readonly Unit[] = [
  { name: 'second', per: '1s', wire: Wire.SECOND },
  { name: 'minute', per: '1m', wire: Wire.MINUTE },
  { name: 'hour', per: '1h', wire: Wire.HOUR },
  { name: 'day', per: '1d', wire: Wire.DAY },
  { name: 'week', per: '7d', wire: Wire.WEEK },
  { name: 'month', per: '30d', wire: Wire.MONTH },
  { name: 'year', per: '365d', wire: Wire.YEAR },
];
