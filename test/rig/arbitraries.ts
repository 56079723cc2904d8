// What the fuzz tests build their input from.
import fc, { type Arbitrary } from 'fast-check';

export const runs = (numRuns: number) => ({ seed: Number(process.env.SEED ?? 1), numRuns });
export const mostly = (usual: Arbitrary<unknown>, odd: Arbitrary<unknown>) =>
  fc.oneof({ arbitrary: usual, weight: 12 }, odd);
export const some = (shape: Record<string, Arbitrary<unknown>>) => fc.record(shape, { requiredKeys: [] });
export const few = (item: Arbitrary<unknown>) => fc.array(item, { maxLength: 3 });
export const number = mostly(
  fc.nat(5),
  fc.oneof(fc.double(), fc.constantFrom(-1, 0.5, 1e12, 2 ** 53 - 1, Number.NaN, 1 / 0)),
);
export const odd = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('__proto__', '#once', 'k'.repeat(1025)));
