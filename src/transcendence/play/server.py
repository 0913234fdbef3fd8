"""The page's web server. It listens on loopback, and no request names a file."""

import logging
import socket
from collections.abc import Sequence
from typing import Annotated, Literal

import chess.svg
from pydantic import Field, NonNegativeFloat, NonNegativeInt, ValidationError

from arena.analysis.judge import Judge
from chessformer.presets import Settings
from pgn_pipeline.errors import InputError, SettingError, UserError
from pgn_pipeline.folders import Json
from transcendence.play.games import Game, Opponent, pasted_moves
from transcendence.wording import model_card

try:
    import flask
    from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
    from werkzeug.serving import BaseWSGIServer, make_server
except ImportError:
    raise SettingError("The page needs Flask. Run: pip install flask") from None

HOST = "127.0.0.1"
_MOST_BYTES = 2**18


class _Question(Settings):
    model: NonNegativeInt = 0
    moves: list[Annotated[str, Field(pattern="^[a-h][1-8][a-h][1-8][nbrq]?$")]] = Field(default=[])
    temperature: NonNegativeFloat = 1
    colour: Literal["white", "black", "both"] = "white"  # the user's
    pgn: str = ""


def make_app(opponents: Sequence[Opponent], judge: Judge | None) -> flask.Flask:
    app = flask.Flask(__name__, template_folder="../templates")
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=_MOST_BYTES)

    def asked() -> tuple[_Question, Opponent, Game]:
        question = _Question.model_validate(flask.request.get_json())  # other sites cannot send JSON unasked
        if question.model >= len(opponents):
            raise InputError("That model is no longer on offer. Load the page again.")
        return question, opponents[question.model], Game(question.moves)

    def view(opponent: Opponent, game: Game) -> Json:
        return game.view() | {"candidates": opponent.candidates(game)}

    @app.get("/")
    def page() -> str:
        cards = [(each.name, model_card(each.model)) for each in opponents]
        pieces = "".join(chess.svg.PIECES.values())
        return flask.render_template(
            "play.html", cards=cards, pieces=pieces, judge=judge and judge.settings["judge"]
        )

    @app.post("/position")
    def position() -> Json:
        return view(*asked()[1:])

    @app.post("/reply")
    def reply() -> Json:
        question, opponent, game = asked()
        return view(opponent, Game([*question.moves, opponent.reply(game, question.temperature)]))

    @app.post("/rewards")
    def rewards() -> Json:
        return asked()[2].rewards(judge) if judge else {}

    @app.post("/paste")
    def paste() -> Json:
        question, opponent, _ = asked()
        return view(opponent, Game(pasted_moves(question.pgn)))

    @app.post("/pgn")
    def pgn() -> Json:
        question, opponent, game = asked()
        names = ("You" if question.colour in (side, "both") else opponent.name for side in ("white", "black"))
        return {"pgn": game.pgn(*names)}

    @app.errorhandler(UserError)
    def mistake(error: UserError) -> tuple[Json, int]:
        return {"error": str(error)}, 400

    @app.errorhandler(ValidationError)
    def malformed(error: ValidationError) -> tuple[Json, int]:
        problem = error.errors()[0]
        return {
            "error": f"The request's {'.'.join(map(str, problem['loc'])) or 'body'}: {problem['msg']}."
        }, 400

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> tuple[Json, int]:
        is_large = isinstance(error, RequestEntityTooLarge)
        return {
            "error": "That is over 256 kB. Paste one game." if is_large else error.description
        }, error.code or 400

    @app.after_request
    def confine(response: flask.Response) -> flask.Response:
        # The pieces' drawings carry styles of their own.
        policy = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
        response.headers.update({"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"})
        return response

    return app


def listening(app: flask.Flask, port: int) -> BaseWSGIServer:
    """A server to call `serve_forever` on. Port 0 is any that is free."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    try:
        with socket.create_server((HOST, port)) as bound:  # werkzeug would exit by itself if this failed
            return make_server(HOST, port, app, threaded=True, fd=bound.fileno())
    except OSError as error:
        raise SettingError(f"Port {port} cannot be used ({error}). Choose another with --port.") from error
