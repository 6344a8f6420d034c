"""RQ jobs and the schedule."""
