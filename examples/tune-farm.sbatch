#!/bin/sh
# Tunes on a Slurm farm: a job array of shards, and then a job that merges them.
#
#   sbatch --array=0-15 examples/tune-farm.sbatch model.onnx tuned --device rknpu --precision fp16
#
# The arguments are the workload, the folder for the result, and options of 'nputune tune'. Every
# node must see both paths, and have nputune on its PATH or in $NPUTUNE. The array counts from 0 with
# no gaps. Submitting the same command again resumes.
#
#SBATCH --job-name=nputune
#SBATCH --array=0-3
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --output=nputune-%A-%a.log
set -eu
: "${SLURM_ARRAY_TASK_ID:?submit this file with sbatch}" "${2:?give WORKLOAD DIR [OPTION]...}"
workload=$1
shift
export NPUTUNE="${NPUTUNE:-nputune}" NPUTUNE_OUT="$1" NPUTUNE_SHARDS="$1/shards-$SLURM_ARRAY_TASK_COUNT"
shift

# The merge also follows shards that failed or ran out of time, and keeps what they finished.
if [ "$SLURM_ARRAY_TASK_ID" = "$SLURM_ARRAY_TASK_MIN" ]; then
    sbatch --job-name=nputune-merge --dependency="afterany:$SLURM_ARRAY_JOB_ID" \
        --partition="$SLURM_JOB_PARTITION" --output="nputune-$SLURM_ARRAY_JOB_ID-merge.log" \
        --export=ALL --wrap='"$NPUTUNE" merge "$NPUTUNE_SHARDS"/* --out "$NPUTUNE_OUT"'
fi

exec "$NPUTUNE" tune "$workload" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
    --out "$NPUTUNE_SHARDS/$SLURM_ARRAY_TASK_ID" "$@"
