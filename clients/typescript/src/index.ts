export { Agent, type AgentOptions, type Ending, type GameId, type Step } from "./agent.js";
export type { ConnectionOptions } from "./connection.js";
export { QportError } from "./error.js";
export type { Features, Observation } from "./schema.js";
