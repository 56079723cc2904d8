import './ticks.js';

export type { ShedReason, SystemSpec } from '../core/adaptive/shedding.js';
export type { StateName } from '../core/breakers/state.js';
export { type ErrorCode, WeirError } from '../core/error.js';
export type { Decision, Reason } from '../core/limits/decision.js';
export type { Algorithm, LimitSpec, OnFailure } from '../core/limits/limit.js';
export type { PolicySpec } from '../core/policies/spec.js';
export type { ProtectionSpec, RuleSpec, RulesDocument } from '../core/rules/rules.js';
export type { TlsOptions } from '../wire/credentials.js';
export type { Transition } from './breakers/local-breaker.js';
export { type ConnectOptions, connect } from './connect.js';
export type { GateAnswer, GateOptions, GateRequest, HeaderStyle } from './gateway/types.js';
export type { Check } from './limits/limiter.js';
export type { Permit } from './limits/permits.js';
export type { WaitOptions } from './limits/wait-queues.js';
export type { CallContext, FallbackReason, ProtectOptions, Why } from './protect/options.js';
export type { Admission } from './shedding/guard.js';
export type { AcquireOptions, CostOption, Weir } from './weir.js';
