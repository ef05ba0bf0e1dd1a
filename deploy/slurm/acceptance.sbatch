#!/bin/bash
#SBATCH --job-name=seatrial
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=16
#SBATCH --time=1:00:00
#
# An acceptance test of this job's cards, with a collector and agents that end with it:
#     sbatch --nodes 64 acceptance.sbatch [PLAN]
# It leaves seatrial-JOB.html, and exits as `seatrial run` does: 0 pass, 1 abnormal, 2 error, 3 incomplete.
set -euo pipefail
plan=${1:-quick}
export bin=/opt/seatrial/bin
listen=0.0.0.0:0 # any free port
patience_s=300

# On each node. The join file comes on standard input, so no shared folder is needed.
run_agent() {
    unset SEATRIAL_COLLECTOR
    SEATRIAL_HOME=$(mktemp -d) || exit
    export SEATRIAL_HOME
    trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$SEATRIAL_HOME"' EXIT
    # The folder goes first too: when the job is cancelled, SIGKILL may not wait for the agent.
    trap 'trap "" TERM; rm -rf "$SEATRIAL_HOME"; exit 0' TERM
    (umask 077 && cat >"$SEATRIAL_HOME/join.toml")
    # Under a device cgroup, Slurm and NVML both count the step's cards from 0. Without one, both count the
    # node's. So these indices hold here, unlike SLURM_STEP_GPUS, and the agent ties each to its UUID.
    "$bin/seatrial" agent --join "$SEATRIAL_HOME/join.toml" --name "$SLURMD_NODENAME" \
        --gpus "${CUDA_VISIBLE_DEVICES:?this job has no GPU on $SLURMD_NODENAME}" &
    wait $!
}

clean_up() {
    trap '' TERM
    # To the steps. srun itself would answer a signal by killing them before they could clean up.
    scancel --signal TERM "$SLURM_JOB_ID" 2>/dev/null || true
    [[ -z ${agents-} ]] || wait "$agents" || true
    kill "${collector-}" 2>/dev/null || true
    wait
    rm -rf "$SEATRIAL_HOME"
}

unset SEATRIAL_COLLECTOR SEATRIAL_JOIN
SEATRIAL_HOME=$(mktemp -d)
export SEATRIAL_HOME
trap clean_up EXIT
trap 'exit 3' TERM

"$bin/seatrial" collector --listen "$listen" &
collector=$!
until compgen -G "$SEATRIAL_HOME/*/operator.toml" >/dev/null; do
    kill -0 "$collector" 2>/dev/null || exit 2
    sleep 0.2
done
state=$(dirname "$SEATRIAL_HOME"/*/operator.toml)
export SEATRIAL_COLLECTOR=$state/operator.toml
# Declared, so that a node whose agent never comes is untested, and not left out.
"$bin/seatrial" cluster set job --hosts "$SLURM_JOB_NODELIST"

srun --ntasks-per-node 1 --cpus-per-task "${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit=0 --wait 0 --export ALL \
    bash -c "$(declare -f run_agent); run_agent" <"$state/join.toml" &
agents=$!
online() { "$bin/seatrial" nodes --json | grep -o '"online": *true' | wc -l; }
while (($(online) < SLURM_JOB_NUM_NODES && SECONDS < patience_s)) && kill -0 "$agents" 2>/dev/null; do
    sleep 1
done

status=0
"$bin/seatrial" run --cluster job --plan "$plan" || status=$?
((status == 2)) || "$bin/seatrial" report last --output "seatrial-$SLURM_JOB_ID.html" || true
exit "$status"
