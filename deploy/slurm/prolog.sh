#!/bin/bash
# In slurm.conf: Prolog=/etc/slurm/seatrial-prolog.sh
# When a prolog fails, Slurm drains the node and requeues the job. So only a hardware fault fails this one.
bin=/opt/seatrial/bin
export SEATRIAL_HOME=/var/lib/seatrial-check
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

answer=$(timeout --kill-after 3 50 "$bin/seatrial" check --fail-on faulty --json)
status=$?
((status == 0)) && exit 0

# A broken installation exits with 1 too, and must not drain the cluster job by job.
if ((status == 1)) && [[ $answer == *'"faulty"'* ]]; then
    logger --tag seatrial "job $SLURM_JOB_ID is refused: $(tr -s ' \n' ' ' <<<"$answer")"
    exit 1
fi
logger --tag seatrial "job $SLURM_JOB_ID starts unchecked: seatrial check exited with $status"
exit 0
