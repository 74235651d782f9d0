// Enemies spawn at the top of a field and run for the gate, past turrets that sweep its lanes.
// None lives long, but they share one table, so later waves know what earlier ones
// died to learn. Start qport-server, then: node dist/examples/enemies.js
import { setImmediate as nextFrame } from "node:timers/promises";
import { Agent } from "qport";

const LANES = 5;
const DEPTH = 8;
const MOST_ALIVE = 32;
const LIFETIME = 40; // In moves. An enemy that dawdles this long is taken off the field.

const table = {
  features: { lane: LANES, row: DEPTH, turret: LANES },
  actions: ["advance", "left", "right", "wait"],
} as const;
type Move = (typeof table.actions)[number];

interface Enemy {
  id: number;
  lane: number;
  row: number;
  moves: number;
  /** Unset while the enemy is waiting to be told. */
  order?: Move;
}

/** Sends in a wave of enemies, and returns the share that reach the gate. */
async function wave(size: number, evaluate: boolean): Promise<number> {
  const agent = await Agent.open("enemies", { ...table, learner: "planner", evaluate });
  const enemies = new Set<Enemy>();
  let spawned = 0;
  let arrived = 0;

  // A turret follows each enemy, and swings two lanes further each time that enemy moves.
  const aim = (enemy: Enemy) => (enemy.id + 2 * enemy.moves) % LANES;
  const view = (enemy: Enemy) => ({ lane: enemy.lane, row: enemy.row, turret: aim(enemy) });

  function think(enemy: Enemy): void {
    const legal: Move[] = ["advance", "wait"];
    if (enemy.lane > 0) legal.push("left");
    if (enemy.lane < LANES - 1) legal.push("right");
    enemy.order = undefined;
    agent.act(view(enemy), { legal, game: enemy.id }).then((order) => {
      enemy.order = order;
    });
  }

  function move(enemy: Enemy): void {
    if (enemy.order === "advance") enemy.row++;
    if (enemy.order === "left") enemy.lane--;
    if (enemy.order === "right") enemy.lane++;
    enemy.moves++;
    const ending = { game: enemy.id, figures: { rows: enemy.row } };
    if (enemy.lane === aim(enemy)) {
      agent.end(-1, ending);
    } else if (enemy.row === DEPTH) {
      agent.end(1, ending);
      arrived++;
    } else if (enemy.moves === LIFETIME) {
      agent.truncate(view(enemy), ending);
    } else {
      think(enemy);
      return;
    }
    enemies.delete(enemy);
  }

  // The frame never waits for the server: an enemy without an order stands still.
  while (spawned < size || enemies.size > 0) {
    if (spawned < size && enemies.size < MOST_ALIVE) {
      const enemy = { id: spawned++, lane: Math.floor(Math.random() * LANES), row: 0, moves: 0 };
      enemies.add(enemy);
      think(enemy);
    }
    for (const enemy of enemies) if (enemy.order) move(enemy);
    await nextFrame(); // With nothing to draw, frames come as fast as they can.
  }
  await agent.close();
  return arrived / size;
}

const percent = (share: number) => `${Math.round(100 * share)}%`;
console.log(`The first 100 enemies: ${percent(await wave(100, false))} reach the gate.`);
await wave(3000, false);
console.log(`After 3,000 more: ${percent(await wave(500, true))} reach the gate.`);
