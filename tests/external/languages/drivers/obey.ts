// The commands of ../driver.py, for Node.js and browsers alike.
import type * as Qport from "qport";

type Agent = Qport.Agent<Qport.Features, string>;

async function corridor(agent: Agent, games: number, steps: number) {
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

/** Returns a function from a line of commands to the line of their results. */
export function driverOf(qport: typeof Qport, server?: string) {
  let agent: Agent;
  let policy: ReturnType<typeof qport.loadPolicy>;
  const asked: Promise<string>[] = [];

  async function open({ table, discount, features, ...options }: any) {
    for (const name in features) if (features[name] === "real") features[name] = Number;
    agent = await qport.Agent.open(table, { server, ...options, features, settings: { discount } });
    return { created: agent.created, transitions: agent.transitions };
  }

  async function wait() {
    const actions = asked.splice(0);
    await Promise.allSettled(actions);
    return { actions: await Promise.all(actions), unseen: agent.unseen };
  }

  function obey({ do: verb, ...command }: any): object | undefined {
    const { key, features, reward, ...options } = command;
    switch (verb) {
      case "open":
        return open(command);
      case "wait":
        return wait();
      case "corridor":
        return corridor(agent, command.games, command.steps);
      case "close":
        return agent.close();
      case "choose":
        return {
          values: policy.values(key ?? features),
          probabilities: policy.probabilities(key ?? features, command.legal),
          actions: Array.from({ length: command.times }, () =>
            policy.act(key ?? features, command.legal),
          ),
        };
      case "load":
        policy = qport.loadPolicy(JSON.parse(command.policy));
        break;
      case "act":
        asked.push(agent.act(key ?? features, command.step ?? { reward, ...options }));
        asked.at(-1)?.catch(() => {}); // "wait" reports it.
        break;
      case "end":
        agent.end(reward, options);
        break;
      case "truncate":
        agent.truncate(key ?? features, { reward, ...options });
        break;
      case "abandon":
        agent.abandon(command.game);
    }
  }

  return async (line: string) => {
    const results = [];
    for (const command of JSON.parse(line)) {
      try {
        const result = obey(command);
        results.push((result instanceof Promise ? await result : result) ?? {});
      } catch (thrown) {
        const error = thrown instanceof RangeError ? new qport.QportError(thrown.message) : thrown;
        if (!(error instanceof qport.QportError)) throw error;
        results.push({ error: error.message, code: error.code, reason: error.reason });
      }
    }
    return JSON.stringify(results);
  };
}
