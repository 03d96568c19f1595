"""Run a sweep's runs as Slurm job arrays.

cluster.py turns the flags into a request, backlog.py decides what to submit next, submit.py submits it, and follow.py waits
for it. task.py is the part that runs inside a job.
"""
