"""Names of games, named sets of them, and their reference scores."""

import functools
import re
import unicodedata
from pathlib import Path

import ale_py.roms
import pandas as pd

# Scores of a random agent and a human tester under no-op starts, as tabulated in DeepMind's DQN Zoo.
REFERENCE_SCORES = pd.read_csv(Path(__file__).with_name("human_random_scores.csv"), index_col="game")

GAME_SETS = {
    "figure4": "Breakout Pong BeamRider Seaquest Qbert SpaceInvaders".split(),
    "paper14": (
        "Alien Asterix BeamRider Breakout Defender ElevatorAction Phoenix Pong Qbert Riverraid Seaquest Skiing "
        "SpaceInvaders Zaxxon"
    ).split(),
    # Atari-5 and Atari-10 are from Aitchison, Sweetser and Hutter (2023), and Atari 100k from Kaiser et al. (2020).
    "atari5": "BattleZone DoubleDunk NameThisGame Phoenix Qbert".split(),
    "atari10": "Amidar BattleZone Bowling DoubleDunk Frostbite KungFuMaster NameThisGame Phoenix Qbert Riverraid".split(),
    "atari100k": (
        "Alien Amidar Assault Asterix BankHeist BattleZone Boxing Breakout ChopperCommand CrazyClimber DemonAttack "
        "Freeway Frostbite Gopher Hero Jamesbond Kangaroo Krull KungFuMaster MsPacman Pong PrivateEye Qbert RoadRunner "
        "Seaquest UpNDown"
    ).split(),
    "atari57": list(REFERENCE_SCORES.index),
}

_NAMES = {rom.replace("_", ""): rom.title().replace("_", "") for rom in ale_py.roms.get_all_rom_ids()}
_NAMES |= {"montezumasrevenge": "MontezumaRevenge", "upanddown": "UpNDown", "jamesbond007": "Jamesbond"}

# What other libraries put around the name of an Atari game. MinAtar's games are other games, so its prefix stays.
_SUITE = re.compile(r"^(atari[-_ ]?(\d+[km]?)?[\W_]*|(ale_py|ale|gymnasium|gym|envpool)[\W_]+)+")
_VERSION = re.compile(r"[\W_]*(no_?frameskip|deterministic)?([-_ ]v\d+)?$")


@functools.lru_cache(maxsize=2**16)
def spelling_key(name: str) -> str:
    """What all spellings of a game share: 'Beam Rider', 'atari_beam_rider' and 'ALE/BeamRider-v5' give 'beamrider'."""
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    key = re.sub(r"[\W_]", "", _VERSION.sub("", _SUITE.sub("", name)))
    if key in _NAMES:
        return key
    return re.sub(r"^ale/|(noframeskip|deterministic)?-v\d+$|[\W_]", "", name)


def game_name(name: str) -> str:
    """ALE's spelling of a game. A name that ALE does not know comes back as it is."""
    return _NAMES.get(spelling_key(name), name.strip())


def is_game(name: str) -> bool:
    return spelling_key(name) in _NAMES


@functools.lru_cache(maxsize=2**16)
def sticky_actions(env_id: str) -> bool | None:
    """None unless it is an Atari id with a version. ALE/Pong-v5 and Pong-v0 have them, and EnvPool's Pong-v5 has not."""
    if not is_game(env_id):
        return None
    env_id = env_id.strip().casefold()
    if re.search(r"(^|:)ale/|^ale[-_].*v5$|[-_ ]v0$", env_id):
        return True
    return False if re.search(r"[-_ ]v[45]$|noframeskip$", env_id) else None
