export { type EmbeddedWeir, type EmbedOptions, embed } from './embed.js';
export { type NodeStatus, startNode, type WeirNode } from './node.js';
export type { NodeOptions } from './options.js';
