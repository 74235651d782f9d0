// Sixteen cars learn to race, in one table. Each sees nine raw numbers, and earns the road it covers.
import { drawCrash, drawFrame, drawTrack } from "./draw.js";
import { Car, FRAMES_PER_STEP, RAYS, Track, WIDTH } from "./rules.js";

const CARS = 16;
const CRASH_REWARD = -20;
const WAITING = "Waiting for qport-server. Start it, and serve this page from localhost.";
const SENSES = ["speed", "slip", ...RAYS.map((_, ray) => `ray${ray}`)];

const query = new URLSearchParams(location.search);
const element = (id) => document.getElementById(id);
const tally = {};
let track;
let trackNumber = 1;
let sketch = [];
let fast = false;

async function race() {
  const agent = await qport.Agent.open(query.get("table") ?? "racers", {
    features: Object.fromEntries(SENSES.map((name) => [name, Number])),
    actions: ["left", "ahead", "right", "brake"],
    // A random swerve ends a lap, so exploring all but stops once there is something to watch.
    settings: { discount: 0.95, epsilon: 0.3, epsilonSchedule: { end: 0.002, steps: 5000n } },
    seed: 1,
    server: query.get("server") ?? undefined,
  });
  tally.steps = agent.transitions;

  const newCar = (game) => new Car(track, (2 * game) / (CARS - 1) - 1);
  const cars = Array.from({ length: CARS }, (_, game) => newCar(game));
  for (let step = 0; ; step++) {
    // The sixteen calls travel in one message.
    const actions = await Promise.all(
      cars.map((car, game) => agent.act(senses(car), { reward: earned(car), game })),
    );
    for (let frame = 0; frame < FRAMES_PER_STEP; frame++) {
      for (const [game, car] of cars.entries()) car.drive(actions[game]);
      if (!fast || (frame === 0 && step % 8 === 0)) await show(cars);
    }
    tally.steps += CARS;
    say("Drag on the picture to draw a track of your own.");

    for (const [game, car] of cars.entries()) {
      if (car.track !== track) {
        agent.abandon(game);
        cars[game] = newCar(game);
      } else if (car.crashed) {
        agent.end(CRASH_REWARD, { game });
        drawCrash(car, game);
        tally.crashes++;
        cars[game] = newCar(game);
      } else if (car.progress >= (car.laps + 1) * track.line.length) {
        // Each lap is an episode. The race itself is not over, so it is only cut short.
        const seconds = car.frames / 60;
        agent.truncate(senses(car), { reward: earned(car), game, figures: { seconds } });
        tally.laps++;
        tally.best = Math.min(tally.best, seconds);
        car.laps++;
        car.frames = 0;
      }
    }
  }
}

function senses(car) {
  const numbers = [car.speed, car.slip, ...car.rays()];
  return Object.fromEntries(SENSES.map((name, at) => [name, numbers[at]]));
}

function earned(car) {
  const reward = car.progress - car.paid;
  car.paid = car.progress;
  return reward;
}

let due = 0;

/** Draws, and waits for the next sixtieth of a second, whatever the screen's own rate. */
async function show(cars) {
  drawFrame(cars, sketch);
  for (const id of ["steps", "crashes", "laps"]) element(id).value = tally[id].toLocaleString("en");
  element("best").value = tally.laps > 0 ? `${tally.best.toFixed(1)}s` : "–";
  due = Math.max(due + 1000 / 60, performance.now() - 50);
  while (performance.now() < due) await new Promise(requestAnimationFrame);
}

let silence;

/** Shows a line until the race has stood still for a second. */
function say(text) {
  element("notice").textContent = text;
  clearTimeout(silence);
  silence = setTimeout(say, 1000, WAITING);
}

function useTrack(next) {
  track = next;
  Object.assign(tally, { crashes: 0, laps: 0, best: Infinity });
  drawTrack(track);
}

const canvas = document.querySelector("canvas");
canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = ({ buttons, offsetX, offsetY }) => {
  if (buttons) sketch.push([offsetX, offsetY].map((at) => (at * WIDTH) / canvas.clientWidth));
};
canvas.onpointerup = () => {
  const drawn = sketch.length > 10 && new Track(sketch);
  if (drawn && drawn.line.length > 100) useTrack(drawn);
  sketch = [];
};
element("track").onclick = () => useTrack(Track.numbered(++trackNumber));
element("fast").onclick = () => {
  fast = !fast;
  element("fast").ariaPressed = fast;
};
element("again").onclick = () => {
  query.set("table", `racers-${Date.now()}`);
  location.search = query;
};

useTrack(Track.numbered(trackNumber));
drawFrame([new Car(track, 0)], sketch);
say("");
race().catch((error) => {
  say(error.message);
  clearTimeout(silence);
});
