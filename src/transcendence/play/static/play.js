// The game lives in this tab. The server is told all its moves each time, and answers with a position.

import {Board} from "./board.js";

const ROWS = 6, FAINTEST = 0.01;
const part = id => document.getElementById(id);
const percent = share => `${Math.round(100 * share)}%`;
const board = new Board(part("board"), choose);
let game, shown, rewards = {};  // `shown` is an earlier position of `game` while the user looks back
let latest = 0;

async function ask(path, question) {
  const settings = {model: part("model").selectedIndex, colour: part("colour").value, temperature: +part("temperature").value};
  const request = {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify({...settings, ...question})};
  const response = await fetch(path, request).catch(() => {
    throw new Error("The server does not answer. Is `transcend play` still running?");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// Of several requests in flight, only the last is shown.
async function go(path, question, {lookingBack = false} = {}) {
  const ticket = ++latest;
  try {
    const position = await ask(path, question);
    if (ticket !== latest) return;
    if (!lookingBack) game = position;
    [shown, rewards, part("message").textContent] = [position, {}, ""];
    part("retry").hidden = true;
    draw();
    if (isModelsTurn() && shown.moves.length === game.moves.length) return go("reply", {moves: game.moves});
    const found = await ask("rewards", {moves: position.moves});
    if (shown === position) rewards = found;
    drawCandidates();
  } catch (error) {
    if (ticket !== latest) return;
    // This request may have displaced the model's reply.
    if (path !== "reply" && game && shown === game && isModelsTurn()) await go("reply", {moves: game.moves});
    part("message").textContent = error.message;
    part("retry").hidden = !shown || !isModelsTurn();
  }
}

const isModelsTurn = () => !shown.ending && ![shown.turn, "both"].includes(part("colour").value);
const play = moves => go("position", {moves});

// Several moves between two squares are the promotions.
function choose(moves) {
  if (moves.length === 1) return play([...shown.moves, moves[0]]);
  for (const button of part("promotion").children) button.querySelector("use").setAttribute("href", `#${shown.turn}-${button.ariaLabel}`);
  part("promotion").hidden = false;
  const decide = event => {
    const move = moves.find(uci => uci[4] === event.target.closest("button")?.value);
    part("promotion").hidden = true;
    if (move) play([...shown.moves, move]);
  };
  // The touch that opened this ends in a click on it, so only a new press or a key counts.
  part("promotion").onpointerdown = decide;
  part("promotion").onclick = event => event.pointerType || decide(event);
}

function draw() {
  const side = shown.turn === "white" ? "White" : "Black", isPast = shown.moves.length < game.moves.length;
  const verdict = {"1-0": "White wins", "0-1": "Black wins"}[shown.result] ?? "A draw";
  part("status").textContent = shown.ending ? `${verdict} by ${shown.ending}` : `${isPast ? "Looking back: " : ""}${side} to move`;
  part("promotion").hidden = true;
  part("card").textContent = part("model").selectedOptions[0].dataset.card;
  board.show(shown, isModelsTurn() ? [] : shown.candidates.map(each => each.uci), part("colour").value === "black");
  part("moves").replaceChildren();
  game.sans.forEach((san, ply) => {
    const button = part("moves").appendChild(document.createElement("li")).appendChild(document.createElement("button"));
    button.textContent = ply % 2 ? san : `${ply / 2 + 1}. ${san}`;
    button.ariaCurrent = ply + 1 === shown.moves.length ? "step" : null;
    button.onclick = () => go("position", {moves: game.moves.slice(0, ply + 1)}, {lookingBack: true});
  });
  if (!isPast) part("moves").scrollTop = part("moves").scrollHeight;
  drawCandidates();
}

function drawCandidates() {
  const temperature = +part("temperature").value, top = Math.max(...shown.candidates.map(each => each.log_prob));
  const weight = each => Math.exp((each.log_prob - top) / Math.max(temperature, 1e-9));
  const total = shown.candidates.reduce((sum, each) => sum + weight(each), 0);
  const ranked = shown.candidates.map(each => ({...each, chance: weight(each) / total})).sort((a, b) => b.log_prob - a.log_prob);
  part("degrees").value = temperature.toFixed(2);
  board.drawArrows(ranked.filter(each => each.chance >= FAINTEST));
  part("candidates").replaceChildren();
  for (let index = 0; index < ROWS; index++) {
    const each = ranked[index], row = part("candidates").insertRow();
    row.insertCell().textContent = each?.san ?? "";
    if (!each) continue;
    row.insertCell().appendChild(document.createElement("i")).style.width = `${100 * each.chance}%`;
    row.insertCell().textContent = percent(each.chance);
    if (each.uci in rewards) row.insertCell().textContent = percent(rewards[each.uci]);
  }
  const expected = ranked.reduce((sum, each) => sum + each.chance * rewards[each.uci], 0);
  if (part("expected")) part("expected").textContent = expected ? `${(100 * expected).toFixed(1)}%` : "…";
}

part("temperature").oninput = drawCandidates;
part("retry").onclick = part("model").onchange = part("colour").onchange = () => play(game.moves);
part("new").onclick = () => play([]);
part("paste").onclick = () => go("paste", {pgn: part("pgn").value}).then(() => scrollTo(0, 0));
part("back").onclick = () => {
  const plies = game.turn === part("colour").value ? 2 : 1;  // back to the user's turn
  if (game.moves.length >= plies) play(game.moves.slice(0, -plies));
};
part("download").onclick = () => ask("pgn", {moves: game.moves}).then(
  ({pgn}) => Object.assign(document.createElement("a"), {href: URL.createObjectURL(new Blob([pgn])), download: "game.pgn"}).click(),
  error => part("message").textContent = error.message,
);
play([]);
