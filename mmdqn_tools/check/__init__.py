"""Check an edited script by training it briefly: python -m mmdqn_tools.check SCRIPT.py [-- FLAGS].

__main__          the command line, and the temporary folder
_properties       which runs are compared, and what a failure means
_first_run        finds the run with which the others are compared, and says what it met
_schedule         flags under which a few hundred steps meet what a long run meets
_processes        gives each run a process of its own, and brings back its result or its failure
_jobs             what such a process does: plan, train or play
_record           watches a run step by step
_comparison       says where two such records part
_recorded_graph   stands in for a CUDA graph where there is no GPU
_refusals         the calls that a graph cannot hold
"""
