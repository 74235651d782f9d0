// Does what its standard input says, with the TypeScript client. See ../driver.py.
import { createInterface } from "node:readline";
import { Agent, type Features, QportError } from "qport";

let agent: Agent<Features, string>;
const asked: Promise<string>[] = [];

async function corridor(games: number, steps: number) {
  const started = performance.now();
  const play = async (game: number) => {
    let cell = 0;
    let action = await agent.act({ cell }, { game });
    for (let step = 1; step <= steps; step++) {
      cell = Math.max(0, cell + (action === "right" ? 1 : -1));
      if (cell === 8) {
        agent.end(-1, { game });
        cell = 0;
        if (step < steps) action = await agent.act({ cell }, { game });
      } else if (step === steps) {
        agent.truncate({ cell }, { reward: -1, game });
      } else {
        action = await agent.act({ cell }, { reward: -1, game });
      }
    }
  };
  await Promise.all(Array.from({ length: games }, (_, game) => play(game)));
  return { seconds: (performance.now() - started) / 1000 };
}

function obey({ do: verb, table, discount, ...command }: any): object | Promise<object> {
  const { key, features, reward, ...options } = command;
  switch (verb) {
    case "open":
      return Agent.open(table, { ...command, settings: { discount } }).then((opened) => {
        agent = opened;
        return { created: agent.created, transitions: agent.transitions };
      });
    case "act": {
      const action = agent.act(key ?? features, command.step ?? { reward, ...options });
      action.catch(() => {}); // "wait" reports it.
      asked.push(action);
      return {};
    }
    case "end":
      agent.end(reward, options);
      return {};
    case "truncate":
      agent.truncate(key ?? features, { reward, ...options });
      return {};
    case "abandon":
      agent.abandon(command.game);
      return {};
    case "wait":
      return Promise.all(asked.splice(0)).then((actions) => ({ actions, unseen: agent.unseen }));
    case "corridor":
      return corridor(command.games, command.steps);
    default:
      return agent.close().then(() => ({}));
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const results = [];
  for (const command of JSON.parse(line)) {
    try {
      const result = obey(command);
      results.push(result instanceof Promise ? await result : result);
    } catch (error) {
      if (!(error instanceof QportError)) throw error;
      results.push({ error: error.message, code: error.code });
    }
  }
  console.log(JSON.stringify(results));
}
