"""Which moves are legal: all of them at once, or the one that fits a description."""

from pgn_pipeline.rules.bitboards import (
    BACK_RANKS,
    DIAGONAL_LINES,
    KING_ATTACKS,
    KNIGHT_ATTACKS,
    PAWN_ATTACKS,
    RANKS,
    STRAIGHT_LINES,
    bishop_attacks,
    lowest,
    rook_attacks,
    without_lowest,
)
from pgn_pipeline.rules.jit import Ints, inlined, inner
from pgn_pipeline.rules.moves import (
    BISHOP,
    CAPTURE_SHIFT,
    KING,
    KNIGHT,
    NO_MOVE,
    NO_PIECE,
    PAWN,
    PIECE_SHIFT,
    PROMOTION_SHIFT,
    QUEEN,
    ROOK,
    identify,
    origin_of,
    piece_of,
    promotion_of,
    target_of,
)
from pgn_pipeline.rules.position import (
    Position,
    in_check,
    is_attacked,
    pawn_step,
    piece_on,
    pieces,
    victim_square,
)

KING_HOMES = (4, 60)


@inlined
def _attacks(piece: int, square: int, occupied: int) -> int:
    """The squares that a piece other than a pawn attacks."""
    if piece == KNIGHT:
        return int(KNIGHT_ATTACKS[square])
    if piece == KING:
        return int(KING_ATTACKS[square])
    straight = rook_attacks(square, occupied) if piece != BISHOP else 0
    return straight | (bishop_attacks(square, occupied) if piece != ROOK else 0)


@inlined
def _pawn_targets(position: Position, origin: int) -> int:
    empty, step = ~(position.ours | position.theirs), pawn_step(position)
    pushes = 1 << origin + step & empty
    if pushes & RANKS[2 + 3 * position.turn]:
        pushes |= 1 << origin + 2 * step & empty
    return int(pushes | PAWN_ATTACKS[position.turn, origin] & (position.theirs | position.en_passant))


@inlined
def _pawn_origins(position: Position, target: int) -> int:
    """The squares from which a pawn would reach the target: `_pawn_targets`, seen from the other end."""
    if (position.theirs | position.en_passant) & 1 << target:
        return int(PAWN_ATTACKS[1 - position.turn, target])
    behind = target - pawn_step(position) & 63
    skips = (
        RANKS[3 + position.turn] & 1 << target != 0 and (position.ours | position.theirs) & 1 << behind == 0
    )
    return 1 << (behind - pawn_step(position) if skips else behind)


@inner
def _castling_targets(position: Position) -> int:
    """Where the king may castle to, but for an attack on that square itself."""
    king, occupied, targets = KING_HOMES[position.turn], position.ours | position.theirs, 0
    for rook, step in ((king + 3, 1), (king - 4, -1)):
        if (
            position.castling & 1 << rook
            and rook_attacks(king, occupied) & 1 << rook
            and not is_attacked(position, king + step, position.theirs, occupied)
            and not in_check(position)
        ):
            targets |= 1 << king + 2 * step
    return targets


@inlined
def _move(position: Position, piece: int, origin: int, target: int) -> int:
    takeable = position.theirs | (position.en_passant if piece == PAWN else 0)
    capture = takeable >> target & 1
    return identify(origin, target, NO_PIECE) | piece << PIECE_SHIFT | capture << CAPTURE_SHIFT


@inlined
def _keeps_king_safe(position: Position, move: int) -> bool:
    target, victim = target_of(move), 1 << victim_square(position, move)
    king = target if piece_of(move) == KING else lowest(position.kings & position.ours)
    occupied = (position.ours | position.theirs) & ~(1 << origin_of(move) | victim) | 1 << target
    return not is_attacked(position, king, position.theirs & ~victim, occupied)


@inner
def _may_expose_king(position: Position) -> int:
    """The pieces whose moves need a closer look. Most positions have only the king."""
    if position.en_passant or in_check(position):
        return position.ours
    king = lowest(position.kings & position.ours)
    occupied, doubtful = position.ours | position.theirs, 1 << king
    if STRAIGHT_LINES[king] & position.theirs & (position.rooks | position.queens):
        doubtful |= rook_attacks(king, occupied)
    if DIAGONAL_LINES[king] & position.theirs & (position.bishops | position.queens):
        doubtful |= bishop_attacks(king, occupied)
    return doubtful


@inner
def legal_moves(position: Position, allowed_targets: int, out: Ints) -> int:
    """Write the legal moves that end on one of `allowed_targets`, and return their number."""
    occupied, doubtful, count = position.ours | position.theirs, _may_expose_king(position), 0
    for piece in range(PAWN, KING + 1):
        movers = pieces(position, piece) & position.ours
        while movers:
            origin, movers = lowest(movers), without_lowest(movers)
            targets = _pawn_targets(position, origin) if piece == PAWN else _attacks(piece, origin, occupied)
            if piece == KING and position.castling:
                targets |= _castling_targets(position)
            targets &= allowed_targets & ~position.ours
            while targets:
                target, targets = lowest(targets), without_lowest(targets)
                move = _move(position, piece, origin, target)
                if doubtful & 1 << origin and not _keeps_king_safe(position, move):
                    continue
                if piece == PAWN and BACK_RANKS & 1 << target:
                    for promotion in range(KNIGHT, QUEEN + 1):
                        out[count] = move | promotion << PROMOTION_SHIFT
                        count += 1
                else:
                    out[count] = move
                    count += 1
    return count


@inlined
def legal_origins(position: Position, piece: int, candidates: int, target: int) -> int:
    """Those of `candidates` from which such a piece can legally go to the target."""
    if position.ours & 1 << target:
        return 0
    candidates &= pieces(position, piece) & position.ours
    occupied = position.ours | position.theirs
    if piece == PAWN:
        candidates &= _pawn_origins(position, target)
    elif piece == KING and not KING_ATTACKS[target] & candidates:
        candidates = candidates if _castling_targets(position) & 1 << target else 0
    else:
        candidates &= _attacks(piece, target, occupied)
    origins = 0
    while candidates:
        origin, candidates = lowest(candidates), without_lowest(candidates)
        origins |= _keeps_king_safe(position, _move(position, piece, origin, target)) << origin
    return origins


@inlined
def find_move(position: Position, piece: int, candidates: int, target: int, promotion: int) -> int:
    """The legal move that fits, or NO_MOVE if none or several do."""
    if piece == PAWN and BACK_RANKS & 1 << target:
        if not KNIGHT <= promotion <= QUEEN:
            return NO_MOVE
    elif promotion != NO_PIECE:
        return NO_MOVE
    origins = legal_origins(position, piece, candidates, target)
    if origins == 0 or without_lowest(origins):
        return NO_MOVE
    return _move(position, piece, lowest(origins), target) | promotion << PROMOTION_SHIFT


@inner
def complete_move(position: Position, identity: int) -> int:
    """The legal move with this origin, target and promotion, or NO_MOVE."""
    origin = origin_of(identity)
    piece = piece_on(position, origin)
    if piece == NO_PIECE:
        return NO_MOVE
    return find_move(position, piece, 1 << origin, target_of(identity), promotion_of(identity))
