// The board: drawing it, and turning clicks, drags and touches into moves. It knows no rules of chess.

const SIDE = 45, FILES = "abcdefgh";
const SQUARES = [...FILES].flatMap(file => [..."12345678"].map(rank => file + rank));

export class Board {
  constructor(svg, onMove) {
    Object.assign(this, {svg, onMove, chosen: null, dragged: null, moves: []});
    [this.squares, this.pieces, this.arrows] = [0, 1, 2].map(() => add(svg, "g"));
    svg.onpointerdown = event => this.press(event);
    svg.onpointermove = event => this.drag(event);
    svg.onpointerup = event => this.release(event);
    svg.onpointercancel = () => this.draw();
  }

  // `moves` are those that the user may make.
  show(position, moves, flipped) {
    Object.assign(this, {position, moves, flipped, chosen: null});
    this.draw();
  }

  corner(square) {
    const file = FILES.indexOf(square[0]), rank = square[1] - 1;
    return this.flipped ? {x: (7 - file) * SIDE, y: rank * SIDE} : {x: file * SIDE, y: (7 - rank) * SIDE};
  }

  draw() {
    const {position} = this, last = position.moves.at(-1) ?? "";
    const paint = (square, name) =>
      add(this.squares, "rect", {...this.corner(square), width: SIDE, height: SIDE, class: name, "data-square": square});
    this.dragged = null;
    this.squares.replaceChildren();
    this.pieces.replaceChildren();
    for (const square of SQUARES) {
      const {x, y} = this.corner(square), piece = position.pieces[square];
      paint(square, (x + y) / SIDE % 2 ? "dark" : "light");
      if ([last.slice(0, 2), last.slice(2, 4)].includes(square)) paint(square, "last");
      if (square === position.check) paint(square, "check");
      if (square === this.chosen) paint(square, "chosen");
      if (x === 0) add(this.squares, "text", {x: 2, y: y + 8}).textContent = square[1];
      if (y === 7 * SIDE) add(this.squares, "text", {x: x + SIDE - 6, y: y + SIDE - 2}).textContent = square[0];
      if (this.between(this.chosen, square).length) {
        const look = piece ? {r: 20, class: "capture"} : {r: 7, class: "target"};
        add(this.squares, "circle", {cx: x + SIDE / 2, cy: y + SIDE / 2, ...look});
      }
      if (piece) add(this.pieces, "use", {x, y, href: "#" + piece, "data-square": square});
    }
  }

  drawArrows(candidates) {
    this.arrows.replaceChildren();
    for (const {uci, chance} of candidates) {
      const from = this.corner(uci.slice(0, 2)), to = this.corner(uci.slice(2, 4));
      const tip = Math.hypot(to.x - from.x, to.y - from.y), neck = tip - 15, half = 2 + 3 * chance;
      const angle = Math.atan2(to.y - from.y, to.x - from.x) * 180 / Math.PI;
      add(this.arrows, "path", {
        class: "arrow", opacity: 0.9 * Math.sqrt(chance), "data-move": uci,
        d: `M 12 ${-half} H ${neck} v -6 L ${tip} 0 L ${neck} ${half + 6} v -6 H 12 Z`,
        transform: `translate(${from.x + SIDE / 2} ${from.y + SIDE / 2}) rotate(${angle})`,
      });
    }
  }

  between(from, to) {
    return this.moves.filter(uci => uci.startsWith(from + to));
  }

  pointOf(event) {
    return new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
  }

  squareOf(event) {
    const at = this.pointOf(event), within = (value, start) => start <= value && value < start + SIDE;
    return SQUARES.find(square => within(at.x, this.corner(square).x) && within(at.y, this.corner(square).y));
  }

  tryMove(to) {
    const moves = this.between(this.chosen, to);
    if (moves.length) this.chosen = null;
    this.draw();
    if (moves.length) this.onMove(moves);
    return moves.length > 0;
  }

  press(event) {
    const square = this.squareOf(event);
    if (!this.position || event.button || this.tryMove(square)) return;
    this.chosen = this.moves.some(uci => uci.startsWith(square)) ? square : null;
    this.draw();
    if (!this.chosen) return;
    this.dragged = this.pieces.appendChild(this.pieces.querySelector(`[data-square=${square}]`));
    this.svg.setPointerCapture(event.pointerId);
  }

  drag(event) {
    const {x, y} = this.pointOf(event);
    this.dragged?.setAttribute("x", x - SIDE / 2);
    this.dragged?.setAttribute("y", y - SIDE / 2);
  }

  release(event) {
    if (this.dragged) this.tryMove(this.squareOf(event));
  }
}

function add(parent, name, attributes = {}) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}
