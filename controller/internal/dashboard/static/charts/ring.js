// @ts-check
// The topology's geometry. A place depends only on a count and an index, so
// nothing moves while states and paths change.

export const WIDTH = 860;
export const HEIGHT = 640;

/** @typedef {{x: number, y: number}} Point */

const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

/**
 * Places discs on a ring around the origin, clockwise from the top.
 * @param {number} count
 * @param {number} largest The radius that a disc would like.
 * @returns {(Point & {radius: number, angle: number})[]}
 */
export function ring(count, largest) {
  if (count === 1) return [{ x: 0, y: 0, radius: largest, angle: Math.PI / 2 }];
  const room = HEIGHT / 2 - 52;
  const half = Math.sin(Math.PI / count);
  // Neighbours leave a gap of over half a disc.
  const radius = Math.min(largest, (room * half * 0.62) / (1 + half * 0.62));
  const reach = room - radius;
  // An odd ring has no disc at the bottom, so it moves down to stay centred.
  const drop = count % 2 === 1 ? (reach * (1 - Math.cos(Math.PI / count))) / 2 : 0;
  return Array.from({ length: count }, (_, i) => {
    const angle = (2 * Math.PI * i) / count + (count === 2 ? Math.PI : -Math.PI / 2);
    return { x: 1.15 * reach * Math.cos(angle), y: reach * Math.sin(angle) + drop, radius, angle };
  });
}

/**
 * Spreads points evenly over a disc around the origin, as a sunflower does.
 * @param {number} count
 * @param {number} radius
 * @returns {{points: Point[], size: number}} size is the radius of a dot that fits.
 */
export function sunflower(count, radius) {
  const size = Math.min(7, (0.52 * radius) / Math.sqrt(count + 1));
  const points = Array.from({ length: count }, (_, i) => {
    const distance = (radius - 1.5 * size - 1) * Math.sqrt((i + 0.5) / count) * Number(count > 1);
    return { x: distance * Math.cos(i * GOLDEN_ANGLE), y: distance * Math.sin(i * GOLDEN_ANGLE) };
  });
  return { points, size };
}

/**
 * A curve between two places of the ring.
 * @param {Point} a
 * @param {Point} b
 * @param {boolean} bent Whether it bows towards the centre, to clear the discs between.
 * @returns {{d: string, middle: Point}}
 */
export function chord(a, b, bent) {
  const keep = bent ? Math.max(0.2, 0.9 - Math.hypot(a.x - b.x, a.y - b.y) / 520) : 1;
  const mean = { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 };
  // Off the very middle, where chords through the centre would all meet.
  const t = Math.hypot(mean.x, mean.y) < 20 && bent ? 0.38 : 0.5;
  /** @param {"x" | "y"} axis */
  const at = (axis) => (1 - t) ** 2 * a[axis] + 2 * t * (1 - t) * mean[axis] * keep + t ** 2 * b[axis];
  return { d: `M${a.x} ${a.y}Q${mean.x * keep} ${mean.y * keep} ${b.x} ${b.y}`, middle: { x: at("x"), y: at("y") } };
}
