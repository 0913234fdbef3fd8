"""Why a model transcends. Each analysis saves its table, its figures and a summary, which it returns."""

lazy from transcendence.analyses.crowds import analyze_diversity, analyze_theory
lazy from transcendence.analyses.rewards import analyze_board, analyze_favor, analyze_humans
lazy from transcendence.analyses.states import analyze_states

__all__ = [
    "analyze_board",
    "analyze_diversity",
    "analyze_favor",
    "analyze_humans",
    "analyze_states",
    "analyze_theory",
]
