"""Check an edited script by training it briefly: python -m mmdqn_tools.check SCRIPT.py [-- FLAGS].

__main__          the command line, and the temporary folder
_properties       which runs are made and compared, and what a failure means
_processes        gives each run a process of its own, and brings back its result or its failure
_jobs             what such a process does: plan, train or play
_schedule         flags under which a few hundred steps meet what a long run meets
_record           watches a run, so that two can be compared step by step
_recorded_graph   stands in for a CUDA graph where there is no GPU
"""
