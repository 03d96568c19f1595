"""Which script may play a file of weights, in the order that docs/evaluate.md gives."""

from pathlib import Path
from types import ModuleType

from mmdqn_tools import ALGORITHMS, UserError, runs
from mmdqn_tools.scripts import code_of, import_script
from mmdqn_tools.versions import kept_code, version_of
from mmdqn_tools.weights import run_folder

NEEDED_TO_PLAY = ("Args", "QNetwork", "make_env")

imported: dict[Path, ModuleType] = {}


def named_script(script: Path) -> Path:
    """What --script names: a file, or one of the five."""
    if str(script) in ALGORITHMS:
        return runs.INSTALLED / f"{script}.py"
    if script.suffix != ".py" or not script.is_file():
        raise UserError(f"{script} is not a Python script, nor one of {', '.join(ALGORITHMS)}")
    return script


def import_or_refuse(path: Path) -> ModuleType:
    try:
        return import_script(path)
    except ImportError as error:
        advice = "If that module lies beside the original script, name the original with --script"
        raise UserError(f"cannot import {path}: {error!r}. {advice}") from error
    except Exception as error:  # a variant's code can fail in any way
        raise UserError(f"cannot import {path}: {error!r}") from error


def open_script(path: Path) -> ModuleType:
    """Import it once, however many snapshots need it, and again after an edit."""
    path = path.absolute()
    if path not in imported or not code_of(imported[path]).is_current():
        imported[path] = import_or_refuse(path)
    script = imported[path]

    missing = [name for name in NEEDED_TO_PLAY if not hasattr(script, name)]
    if missing:
        raise UserError(f"{path} lacks {', '.join(missing)}; start it from a copy of one of the five")
    return script


def installed_script(folder: Path, config: runs.Config) -> ModuleType | None:
    """One of the five, if it has the run's version."""
    if config["script"] not in ALGORITHMS:
        return None
    script = open_script(named_script(Path(config["script"])))
    run_version = version_of(folder, config)
    return script if code_of(script).has_version(run_version) else None


def kept_script(weights: Path, config: runs.Config, trust_code: bool) -> ModuleType:
    """The copy in the run's folder, if it is intact and trusted."""
    folder = run_folder(weights)
    file_name = f"{config['script']}.py"
    kept = kept_code(folder, config)
    if not kept:
        missing = f"{file_name} (hash {config.get('script_hash') or 'not recorded'})"
        raise UserError(f"{weights} was trained by {missing}, of which {folder} holds no copy; name it with --script")
    if not trust_code:
        trust = "Pass --trust-code (trust_code=True) to run that file and its modules"
        advice = f"{trust}, or name your {file_name} with --script."
        raise UserError(f"{weights} needs the run's own code, {kept.path}. {advice}")

    script = open_script(kept.path)
    modules = code_of(script).module_names
    is_of_format_1 = kept.path.parent == folder  # which keeps no modules
    if is_of_format_1 and modules:
        advice = "name the original script with --script"
        raise UserError(f"{kept.path} imports {modules[0]}, which the run did not keep; {advice}")
    return script


def find_script(weights: Path, config: runs.Config, script: Path | None, trust_code: bool) -> ModuleType:
    """The script that was named, or else the one that trained the weights. No other ever stands in for it."""
    if script:
        return open_script(named_script(script))
    if not config:
        advice = "Name it with --script: a file, or one of the five, such as dqn_atari for CleanRL's own unedited DQN."
        raise UserError(f"{weights} does not record its script, and weights can fit a wrong network. {advice}")

    installed = installed_script(run_folder(weights), config)
    if installed:
        return installed
    return kept_script(weights, config, trust_code)
