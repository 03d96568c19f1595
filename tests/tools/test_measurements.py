"""Whether a stored measurement belongs to its folder, as a report asks."""

import hashlib
import json
import zipfile
from pathlib import Path

import pytest

from mmdqn_tools.measurement.stored import MEASURES, own_diagnostics, own_evaluation, weights_hash

HERE, RUN = Path(), {"id": "abc"}


def write_evaluation(run_id):
    Path("x.cleanrl_model").write_bytes(b"weights")
    shared = f"0.05,1,2,{hashlib.sha256(b'weights').hexdigest()[:12]},f9afb8958bc1,{run_id}"
    header = "game,score,epsilon,seed,games,weights_hash,script_hash,run_id"
    Path("evaluation.csv").write_text(f"{header}\n2,3.5,{shared}\n1,7,{shared}\n")


def test_an_evaluation_must_be_of_the_run_and_of_its_model():
    write_evaluation("ABC")
    assert own_evaluation(HERE, RUN)[:3] == ([7, 3.5], 0.05, 1)
    Path("x.cleanrl_model").write_bytes(b"trained again")
    with pytest.raises(ValueError, match="evaluation.csv is from other weights"):
        own_evaluation(HERE, RUN)
    write_evaluation("def")
    Path("x.cleanrl_model").unlink()
    with pytest.raises(ValueError, match=r"evaluation.csv is from another run \(id def\)"):
        own_evaluation(HERE, RUN)


def test_diagnostics_must_be_of_the_run_and_of_the_snapshots_at_hand():
    snapshot = Path("snapshots/step_000000008.pt")
    snapshot.parent.mkdir()

    def save(weights):
        with zipfile.ZipFile(snapshot, "w") as archive:
            archive.writestr("data", weights)

    save("first")
    Path("diagnostics.csv").write_text(f"global_step,score,{','.join(MEASURES)}\n8,1,2.5\n")
    Path("diagnostics_origins.json").write_text(json.dumps({"8": {"run": "abc", "weights": weights_hash(snapshot)}}))
    assert own_diagnostics(HERE, RUN).table.loc[8, "predicted_q"] == 2.5
    save("other")
    with pytest.raises(ValueError, match="step 8 of its diagnostics.csv is from other weights"):
        own_diagnostics(HERE, RUN)
    snapshot.unlink()
    assert len(own_diagnostics(HERE, RUN).table) == 1
    with pytest.raises(ValueError, match="another run"):
        own_diagnostics(HERE, {"id": "def"})
