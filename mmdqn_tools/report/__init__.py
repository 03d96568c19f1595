"""Turn runs, or a table of scores, into the tables and figures of the paper.

`command.report` takes the data through read/, select/, the study with its statistics, figures/ and
write/. No stage imports a later one.
"""
