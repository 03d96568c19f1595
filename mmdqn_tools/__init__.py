"""Tools around the five scripts: sweep, report, evaluate and diagnose."""

ALGORITHMS = ("dqn_atari", "dqn_atari_layernorm", "averaged_dqn_atari", "mm_dqn_atari", "pqn_atari")


class UserError(ValueError):
    """Input that a tool refuses. The command prints its message alone, while any other exception shows its traceback."""
