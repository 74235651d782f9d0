// Does what its standard input says, with the TypeScript client in Node.js. See ../driver.py.
import { createInterface } from "node:readline";
import * as qport from "qport";
import { driverOf } from "./obey.js";

const runFrame = driverOf(qport);
for await (const line of createInterface({ input: process.stdin })) {
  console.log(await runFrame(line));
}
