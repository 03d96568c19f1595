"""The columns of diagnostics.csv, which `diagnose` writes and `report` reads."""

MEASURES = "predicted_q realised_return overestimation action_gap target_gap target_disagreement target_age".split()
LATER_MEASURES = ["copies_gap", "newest_gap"]  # a file may lack these
SHARE = "older_share_"  # and a layer's name
