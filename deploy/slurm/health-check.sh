#!/bin/bash
# In slurm.conf: HealthCheckProgram=/etc/slurm/seatrial-health-check.sh and HealthCheckInterval=300
# Slurm ignores the exit status, so this drains the node itself. It never resumes one.
bin=/opt/seatrial/bin
export SEATRIAL_HOME=/var/lib/seatrial-check
# It must lead to scontrol and sinfo.
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

answer=$(timeout --kill-after 3 50 "$bin/seatrial" check --fail-on faulty --json)
status=$?
((status == 0)) && exit 0

first_fault='
import json, re, sys
fault = next(each for each in json.load(sys.stdin)["findings"] if each["state"] == "faulty")
print(re.sub("[^ !#-~]", " ", "{subject} {kind}: {reason}".format_map(fault))[:200])'
if ((status != 1)) || ! reason=$("$bin/python" -I -c "$first_fault" <<<"$answer"); then
    logger --tag seatrial "this node is unchecked: seatrial check exited with $status"
    exit 0
fi

# A node that is out of service keeps the reason that it has.
node=${SLURMD_NODENAME:-$(hostname -s)}
out=$(sinfo --all --noheader --nodes "$node" --states down,drain,fail --format %N) || exit
[[ $out ]] || scontrol update NodeName="$node" State=DRAIN Reason="seatrial check: $reason"
