#!/usr/bin/env bash
# Runs a script in the current folder while a Slurm of one node is up. It needs root.
set -euo pipefail
export SLURM_CONF="$PWD/slurm/slurm.conf"
here="$PWD/slurm" node=$(hostname -s) port=$((20000 + $$ % 4000 * 2))
mkdir -p "$here"/{state,spool}
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
AuthType=auth/munge
AuthInfo=socket=$here/munge.socket
SlurmUser=root
StateSaveLocation=$here/state
SlurmdSpoolDir=$here/spool
SlurmctldPidFile=$here/controller.pid
SlurmdPidFile=$here/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=$node NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:2
PartitionName=all Nodes=$node Default=YES State=UP
CONF
# Slurm wants a device file for each GPU.
printf 'Name=gpu File=/dev/%s\n' zero full > "$here/gres.conf"
(umask 077; head -c 128 /dev/urandom > "$here/munge.key")
trap 'kill $(jobs -p); wait' EXIT
munged --foreground --force --key-file="$here/munge.key" --socket="$here/munge.socket" \
  --pid-file="$here/munge.pid" --seed-file="$here/munge.seed" 2> "$here/munge.log" &
until [ -S "$here/munge.socket" ]; do sleep 0.1; done
slurmctld -D 2> "$here/controller.log" &
slurmd -D 2> "$here/node.log" &
until [ "$(sinfo --noheader --format=%t 2> /dev/null)" = idle ]; do sleep 0.2; done
bash "$1"
