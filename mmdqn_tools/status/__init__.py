"""How a study is going.

evidence.py reads each folder, states.py judges it, rows.py adds the figures, and tables.py lays them out.
"""
