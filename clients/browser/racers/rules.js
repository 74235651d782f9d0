// The track and the cars. Lengths are in pixels, and time is in frames of 1/60 s.
export const WIDTH = 960;
export const HEIGHT = 540;
export const ROAD = 30; // From the middle to either wall.
export const FRAMES_PER_STEP = 4;
export const RAYS = [-1.4, -0.7, -0.3, 0, 0.3, 0.7, 1.4]; // In radians from straight ahead.
const SPACING = 4; // Between the points of the middle line.
const SIGHT = 240;

export class Track {
  #road = new Uint8Array(WIDTH * HEIGHT);

  /** Takes any loop of [x, y], and rounds its corners. */
  constructor(loop) {
    const inside = (value, size) => Math.max(ROAD + 8, Math.min(value, size - ROAD - 8));
    let line = evenly(loop.map(([x, y]) => [inside(x, WIDTH), inside(y, HEIGHT)]));
    for (let pass = 0; pass < 180; pass++) {
      line = line.map((point, at, all) => {
        const [before, after] = [all.at(at - 1), all[(at + 1) % all.length]];
        return point.map((value, axis) => (before[axis] + value + after[axis]) / 3);
      });
    }
    this.line = evenly(line);
    for (const [x, y] of this.line) {
      for (let down = -ROAD; down <= ROAD; down++) {
        const middle = Math.round(y + down) * WIDTH + Math.round(x);
        const half = Math.round(Math.sqrt(ROAD ** 2 - down ** 2));
        this.#road.fill(1, middle - half, middle + half + 1);
      }
    }
  }

  /** A winding loop, always the same for the same number. */
  static numbered(number) {
    const loop = Array.from({ length: 200 }, (_, at) => {
      const angle = (at / 100) * Math.PI;
      const wave = (k) => Math.sin(k * angle + number * k * k);
      const radius = 1 + 0.1 * wave(2) + 0.22 * wave(3) + 0.17 * wave(5);
      return [radius * Math.sin(angle), -radius * Math.cos(angle)];
    });
    const fit = (axis, size) => {
      const all = loop.map((point) => point[axis]);
      const low = Math.min(...all);
      return all.map((value) => 40 + ((value - low) / (Math.max(...all) - low)) * (size - 80));
    };
    const ys = fit(1, HEIGHT);
    return new Track(fit(0, WIDTH).map((x, at) => [x, ys[at]]));
  }

  point(progress) {
    return this.line.at(progress % this.line.length);
  }

  heading(progress) {
    const [[x, y], [nextX, nextY]] = [this.point(progress), this.point(progress + 1)];
    return Math.atan2(nextY - y, nextX - x);
  }

  /** How far it is to the wall in this direction. */
  clearance(x, y, angle) {
    const [dx, dy] = [Math.cos(angle), Math.sin(angle)];
    let far = 0;
    while (far < SIGHT && this.isRoad(x + far * dx, y + far * dy)) far++;
    return far;
  }

  isRoad(x, y) {
    return this.#road[Math.round(y) * WIDTH + Math.round(x)] === 1;
  }
}

export class Car {
  speed = 0;
  slip = 0; // Its speed sideways.
  progress = 0; // In points of the middle line.
  paid = 0; // The progress that it has been rewarded for.
  laps = 0;
  frames = 0; // In this lap.
  crashed = false;
  trail = [];

  /** `lane` is from -1 to 1 across the starting line. */
  constructor(track, lane) {
    const [x, y] = track.point(0);
    this.track = track;
    this.angle = track.heading(0);
    this.x = x - 0.7 * ROAD * lane * Math.sin(this.angle);
    this.y = y + 0.7 * ROAD * lane * Math.cos(this.angle);
  }

  rays() {
    return RAYS.map((ray) => this.track.clearance(this.x, this.y, this.angle + ray));
  }

  /** Moves on by one frame. Turning swings the nose, and the tyres take a while to catch up. */
  drive(action) {
    if (this.crashed) return;
    const turn = { left: -0.075, right: 0.075 }[action] ?? 0;
    const forward = this.speed * Math.cos(turn) + this.slip * Math.sin(turn);
    this.slip = 0.84 * (this.slip * Math.cos(turn) - this.speed * Math.sin(turn));
    this.speed = action === "brake" ? 0.9 * forward : 0.975 * forward + 0.16;
    this.angle += turn;
    this.x += this.speed * Math.cos(this.angle) - this.slip * Math.sin(this.angle);
    this.y += this.speed * Math.sin(this.angle) + this.slip * Math.cos(this.angle);
    this.frames++;
    this.trail = [...this.trail.slice(-22), [this.x, this.y]];

    const gap = (ahead) => distance([this.x, this.y], this.track.point(this.progress + ahead));
    while (gap(1) < gap(0)) this.progress++;
    // A car that has turned back is soon far from the furthest point that it reached.
    this.crashed = !this.track.isRoad(this.x, this.y) || gap(0) > 2.5 * ROAD;
  }
}

function distance([x, y], [otherX, otherY]) {
  return Math.hypot(otherX - x, otherY - y);
}

/** The same loop, with its points SPACING apart. */
function evenly(loop) {
  const points = [loop[0]];
  for (const target of [...loop, loop[0]]) {
    while (distance(points.at(-1), target) > SPACING) {
      const last = points.at(-1);
      const share = SPACING / distance(last, target);
      points.push(last.map((value, axis) => value + share * (target[axis] - value)));
    }
  }
  return points.slice(0, -1);
}
