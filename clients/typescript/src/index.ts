export { Agent, type AgentOptions, type Ending, type GameId, type Step } from "./agent.js";
export { Code, QportError } from "./error.js";
export { loadPolicy } from "./gen/policy.js";
export type { Features, Observation } from "./schema.js";
export type { ConnectionOptions } from "./transport.js";
