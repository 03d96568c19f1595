"""What the check says after each kind of failure: its usual cause, and the fix."""

from mmdqn_tools.check.refusals import CAPTURABLE

TOO_SHORT = """\
Usual cause: long lives or a short run. The properties below then hold too easily.
Fix: pass a larger --total-timesteps, or the --env-id of a game with short lives, such as Breakout's."""

UNSEEDED = """\
Usual cause: chance that the seed does not govern, such as default_rng() without a seed, the clock, or the order of a set.
Fix: draw from `rng`, or seed your generator with args.seed."""

UNSEEDED_ON_A_GPU = "On a GPU, a kernel such as index_add or scatter_add may be the cause; `-- --no-cuda` tells."

FORGOTTEN = """\
Usual cause: a value that changes during the run is not in `parts`, so a resumed run starts it anew.
Fix: put it in `parts`, and change it in place. A bare number goes in a list, a dict or a tensor."""

FORGOTTEN_IN_A_WRAPPER = """\
Usual cause: a wrapper keeps its state where no checkpoint reaches: in a closure, a global or its class.
Fix: keep it in plain attributes of the wrapper, and draw any noise from env.np_random."""

FROZEN = """\
Usual cause: a graph replays kernels, not Python. In policy and update, a Python number such as a learning rate
keeps the value that it had at the capture, and so does a tensor on the host. A tensor that is replaced is still
read at its old address.
Fix: hold the value in a tensor made with device=device, and write it in place with fill_ or copy_."""

UNCAPTURABLE_ON_A_GPU = """\
Usual cause: a call that waits for the GPU or copies from the host, such as .item(), a boolean mask or torch.tensor(...).
Fix: keep values in tensors of a fixed shape on the device, with clamp or torch.where."""

OPTIMIZER_ON_A_GPU = f"Fix: give the optimiser {CAPTURABLE}."

UNRUN = "To check them, make their condition a flag, and pass a value after -- that runs them on each side of the pause."
