#!/usr/bin/env bash
# sbatch containers/job.slurm PROBLEM.toml FOLDER, with hybrid.sif in the current folder
#SBATCH --job-name=hybrid
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=3G
#SBATCH --time=00:30:00
set -euo pipefail

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
# All ranks load the forms that the first one compiles, so they need one cache that every node sees.
export XDG_CACHE_HOME=$PWD/.cache
# Each rank's container may be a user namespace of its own, which cannot reach into the other processes.
export UCX_POSIX_USE_PROC_LINK=n MPIR_CVAR_CH4_CMA_ENABLE=0

# The image's MPICH speaks PMI-2, so the host needs no matching MPI library.
srun --mpi=pmi2 apptainer run hybrid.sif hybrid solve "$1" --verify --out "$2"
