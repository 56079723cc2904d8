import './ticks.js';

export type { StateName } from '../core/breaking/state.js';
export type { ShedReason, SystemSpec } from '../core/capacity/shedding.js';
export type { Decision, Reason } from '../core/decision.js';
export { type ErrorCode, WeirError } from '../core/error.js';
export type { Algorithm, LimitSpec, OnFailure } from '../core/limit.js';
export type { PolicySpec } from '../core/policy/spec.js';
export type { ProtectionSpec, RuleSpec, RulesDocument } from '../core/rules.js';
export type { Transition } from './breakers/local-breaker.js';
export { type ConnectOptions, connect } from './connect.js';
export type { GateAnswer, GateOptions, GateRequest, HeaderStyle } from './gateway/types.js';
export type { Check } from './limits/limiter.js';
export type { WaitOptions } from './limits/lines.js';
export type { Permit } from './limits/permits.js';
export type { TlsOptions } from './link/identity.js';
export type { CallContext, FallbackReason, ProtectOptions, Why } from './protect/options.js';
export type { Admission } from './system/guard.js';
export type { AcquireOptions, CostOption, Weir } from './weir.js';
