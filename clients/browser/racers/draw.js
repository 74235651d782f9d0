// Paints the race. Nothing here bears on what is learned.
import { HEIGHT, RAYS, ROAD, WIDTH } from "./rules.js";

const SCALE = Math.min(2, Math.ceil(devicePixelRatio * (innerWidth / 1200)));
const pen = penFor(document.querySelector("canvas"));
const scenery = penFor(document.createElement("canvas"));
const colour = (id, alpha = 1) => `hsl(${(id * 47 + 180) % 360} 100% 66% / ${alpha})`;
let bursts = [];

function penFor(canvas) {
  Object.assign(canvas, { width: WIDTH * SCALE, height: HEIGHT * SCALE });
  const pen = canvas.getContext("2d");
  pen.scale(SCALE, SCALE);
  return Object.assign(pen, { lineCap: "round", lineJoin: "round" });
}

function stroke(pen, points, strokeStyle, lineWidth) {
  Object.assign(pen, { strokeStyle, lineWidth }).beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
}

function towards([x, y], angle, far) {
  return [x + far * Math.cos(angle), y + far * Math.sin(angle)];
}

export function drawTrack(track) {
  const loop = [...track.line, track.point(0)];
  bursts = [];
  scenery.fillStyle = "#0b0e1a";
  scenery.fillRect(0, 0, WIDTH, HEIGHT);
  stroke(scenery, loop, "#121838", 2 * ROAD + 18);
  stroke(scenery, loop, "#5468ff", 2 * ROAD + 5);
  stroke(scenery, loop, "#151a30", 2 * ROAD);
  scenery.setLineDash([8, 18]);
  stroke(scenery, loop, "#29315a", 2);
  scenery.setLineDash([1, 6]);
  const across = track.heading(0) + Math.PI / 2;
  const start = [-ROAD + 4, ROAD].map((far) => towards(track.point(0), across, far));
  stroke(scenery, start, "#dfe6ff", 3);
  scenery.setLineDash([]);
}

/** Shows sparks, and leaves a mark on the track. */
export function drawCrash({ x, y }, id) {
  bursts.push({ at: [x, y], id, age: 0 });
  stroke(
    scenery,
    [
      [x, y],
      [x + 0.1, y],
    ],
    "#ff4d7d70",
    4,
  );
}

export function drawFrame(cars, sketch) {
  pen.drawImage(scenery.canvas, 0, 0, WIDTH, HEIGHT);
  drawSight(cars.reduce((best, car) => (car.progress > best.progress ? car : best)));
  cars.forEach(drawCar);
  bursts = bursts.filter((burst) => ++burst.age < 20);
  for (const { at, id, age } of bursts) {
    for (let spark = 0; spark < 9; spark++) {
      const ends = [1.1, 1.5].map((speed) => towards(at, id + spark * 0.7, speed * age));
      stroke(pen, ends, colour(id, 1 - age / 20), 2);
    }
  }
  stroke(pen, sketch, "#3ee6ff", 6);
}

function drawCar({ x, y, angle, trail }, id) {
  stroke(pen, trail, colour(id, 0.22), 3);
  stroke(pen, trail.slice(-9), colour(id, 0.35), 4);
  const nose = (far) => towards([x, y], angle, far);
  stroke(pen, [nose(-5), nose(5)], colour(id), 9);
  stroke(pen, [nose(1), nose(2)], "#0b0e1a", 5);
}

/** The leader's raw numbers: its distance to the wall along each ray. */
function drawSight(car) {
  Object.assign(pen, { fillStyle: "#fff", font: "12px ui-monospace, monospace" });
  Object.assign(pen, { textAlign: "center", textBaseline: "middle" });
  car.rays().forEach((far, ray) => {
    const along = (far) => towards([car.x, car.y], car.angle + RAYS[ray], far);
    stroke(pen, [along(0), along(far)], "#ffffff48", 1);
    pen.fillText(far, ...along(far + 16));
  });
}
