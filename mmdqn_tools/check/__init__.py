"""Check an edited script by training it briefly: mmdqn check SCRIPT.py [-- FLAGS].

command           the command line, and the temporary folder
properties        which runs are compared, and what a failure means
first_run         finds the run with which the others are compared, and says what it met
schedule          flags under which a few hundred steps meet what a long run meets
processes         gives each run a process of its own, and brings back its result or its failure
jobs              what such a process does: plan, train or play
record            watches a run step by step
comparison        says where two such records part
recorded_graph    stands in for a CUDA graph where there is no GPU
refusals          the calls that a graph cannot hold
"""
