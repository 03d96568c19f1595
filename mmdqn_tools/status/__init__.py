"""How a study is going: evidence.py reads each folder, states.py judges it, and command.py prints the result."""
