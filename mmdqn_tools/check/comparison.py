"""Say where two runs part."""

import numpy as np

from mmdqn_tools.check.record import Record


def first_difference(first: Record, second: Record) -> tuple[int, str] | None:
    return next((key for key, value in first.checksums.items() if second.checksums.get(key) != value), None)


def weights_gap(first: Record, second: Record) -> tuple[float, str]:
    """The largest difference in any weight, and its tensor."""
    gaps = [(0.0, "")]
    for name in first.weights.keys() | second.weights.keys():
        one, other = first.weights.get(name), second.weights.get(name)
        if one is None or other is None or one.shape != other.shape:
            gaps.append((np.inf, name))
        elif not np.array_equal(one, other, equal_nan=True):
            gaps.append((float(np.nan_to_num(np.abs(one.astype(float) - other), nan=np.inf).max()), name))
    return max(gaps)


def differences(first: Record, second: Record) -> str:
    """Empty if the runs agree."""
    sentences = []
    if earliest := first_difference(first, second):
        step, subject = earliest
        sentences.append(f"They first differ after {step} steps, in {subject}.")
    gap, name = weights_gap(first, second)
    if gap:
        sentences.append(f"The final weights differ by up to {gap:.1g}, in {name}.")
    return "\n".join(sentences)
