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

# ALE's spelling of each game, by its `spelling_key`.
NAMES = {rom.replace("_", ""): rom.title().replace("_", "") for rom in ale_py.roms.get_all_rom_ids()}
NAMES |= {"montezumasrevenge": "MontezumaRevenge", "upanddown": "UpNDown", "jamesbond007": "Jamesbond"}

# What other libraries put around the name of an Atari game. MinAtar's games are other games, so its prefix stays.
ATARI_PREFIX = r"atari[-_ ]?(\d+[km]?)?[\W_]*"  # as in atari100k_pong
LIBRARY_PREFIX = r"(ale_py|ale|gymnasium|gym|envpool)[\W_]+"  # as in ale_py:ALE/Pong
PREFIXES = re.compile(rf"^({ATARI_PREFIX}|{LIBRARY_PREFIX})+")
SUFFIX = re.compile(r"[\W_]*(no_?frameskip|deterministic)?([-_ ]v\d+)?$")
PUNCTUATION = re.compile(r"[\W_]")

# A game that ALE does not know loses only what Gymnasium itself puts around a name.
GYMNASIUM_AFFIXES = re.compile(r"^ale/|(noframeskip|deterministic)?-v\d+$")

STICKY_ID = re.compile(r"(^|:)ale/|^ale[-_].*v5$|[-_ ]v0$")
PLAIN_ID = re.compile(r"[-_ ]v[45]$|noframeskip$")


@functools.lru_cache(maxsize=2**16)
def spelling_key(name: str) -> str:
    """What all spellings of a game share: 'Beam Rider', 'atari_beam_rider' and 'ALE/BeamRider-v5' give 'beamrider'."""
    name = unicodedata.normalize("NFKC", name).strip().casefold()

    without_prefixes = PREFIXES.sub("", name)
    bare_name = SUFFIX.sub("", without_prefixes)
    key = PUNCTUATION.sub("", bare_name)
    if key in NAMES:
        return key
    return PUNCTUATION.sub("", GYMNASIUM_AFFIXES.sub("", name))


def game_name(name: str) -> str:
    """ALE's spelling of a game. A name that ALE does not know comes back as it is."""
    return NAMES.get(spelling_key(name), name.strip())


def is_game(name: str) -> bool:
    return spelling_key(name) in NAMES


@functools.lru_cache(maxsize=2**16)
def sticky_actions(env_id: str) -> bool | None:
    """ALE/Pong-v5 and Pong-v0 have them, and EnvPool's Pong-v5 has not. None unless it is an Atari id with a version."""
    if not is_game(env_id):
        return None

    env_id = env_id.strip().casefold()
    if STICKY_ID.search(env_id):
        return True
    if PLAIN_ID.search(env_id):
        return False
    return None
