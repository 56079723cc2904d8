export type { Decision, Reason } from '../core/decision.js';
export { type ErrorCode, WeirError } from '../core/error.js';
export type { Algorithm, LimitSpec, OnFailure } from '../core/limit.js';
export type { RuleSpec, RulesDocument } from '../core/rules.js';
export { type ConnectOptions, connect } from './connect.js';
export type { Check } from './limits/limiter.js';
export type { WaitOptions } from './limits/lines.js';
export type { AcquireOptions, CostOption, Weir } from './weir.js';
