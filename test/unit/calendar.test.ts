import fc from 'fast-check';
import { Temporal } from 'temporal-polyfill';
import { expect, test } from 'vitest';
import { calendarOf, isAnchor, RESETS } from '../../core/limits/calendar.js';

const iso = (time) => new Date(time).toISOString().replace(':00.000', '');
const periodAt = (time, ...rule) =>
  calendarOf(...rule)
    .around(Date.parse(time))
    .slice(1, 3)
    .map(iso)
    .join(' ');

test.each([
  ['2027-01-31T23:59:59.999Z', 'monthly', 'UTC', undefined, '2027-01-01T00:00Z 2027-02-01T00:00Z'],
  ['2027-01-31T23:00Z', 'monthly', 'Europe/Berlin', undefined, '2027-01-31T23:00Z 2027-02-28T23:00Z'],
  ['2027-03-28T12:00Z', 'daily', 'Europe/Berlin', undefined, '2027-03-27T23:00Z 2027-03-28T22:00Z'],
  ['2027-01-02T12:00Z', 'weekly', 'UTC', undefined, '2026-12-28T00:00Z 2027-01-04T00:00Z'],
  ['2027-02-28T00:00Z', 'monthly', 'UTC', '2026-03-31', '2027-02-28T00:00Z 2027-03-31T00:00Z'],
  ['2028-02-28T00:00Z', 'monthly', 'UTC', '2026-03-31', '2028-01-31T00:00Z 2028-02-29T00:00Z'],
  ['2027-06-01T00:00Z', 'yearly', 'UTC', '2024-02-29', '2027-02-28T00:00Z 2028-02-29T00:00Z'],
  // A day with no midnight, one with two, and a day that was left out.
  ['2027-03-14T12:00Z', 'daily', 'America/Havana', undefined, '2027-03-14T05:00Z 2027-03-15T04:00Z'],
  ['2027-11-07T05:30Z', 'daily', 'America/Havana', undefined, '2027-11-07T04:00Z 2027-11-08T05:00Z'],
  ['2011-12-30T09:00Z', 'daily', 'Pacific/Apia', undefined, '2011-12-29T10:00Z 2011-12-30T10:00Z'],
])('at %s, a %s period in %s from %s is %s', (time, resets, zone, anchor, period) => {
  expect(periodAt(time, resets, zone, anchor)).toBe(period);
});

test('periods are those that Temporal counts from the anchor', () => {
  const UNITS = { daily: 'days', weekly: 'weeks', monthly: 'months', yearly: 'years' };
  const zones = ['UTC', 'America/Santiago', 'America/Havana', 'Asia/Beirut', 'Australia/Lord_Howe', 'Asia/Kathmandu'];
  const property = fc.property(
    fc.constantFrom(...RESETS),
    fc.constantFrom(...zones, 'Pacific/Kiritimati'),
    fc.nat(1500),
    fc.nat(40),
    (resets, zone, days, count) => {
      const anchor = Temporal.PlainDate.from('2024-01-29').add({ days });
      const startOf = (n) => anchor.add({ [UNITS[resets]]: n }).toZonedDateTime(zone).epochMilliseconds;
      const expected = [-1, 0, 1, 2].map((n) => startOf(count + n));
      for (const time of [expected[2] - 1, expected[1]]) {
        expect(calendarOf(resets, zone, `${anchor}`).around(time)).toEqual(expected);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('an anchor is a date that exists', () => {
  expect(['2028-02-29', '2026-12-31'].filter(isAnchor)).toHaveLength(2);
  expect(['2027-02-29', '2026-04-31', '2026-13-01', '31.03.2026', '2026-3-1', '', 20260331].filter(isAnchor)).toEqual(
    [],
  );
});
