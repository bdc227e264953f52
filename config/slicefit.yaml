# Every key is optional. The values down to `nominateFromNodes` are the defaults; the rest are
# examples.
# `slicefit check-config` checks a file, and a running server picks up changes to it.
version: 1

# What a placement pays for. docs/placement.md explains each.
weights:
  fragmentation: 1.0
  topology: 0.3
  scarcity: 0.05
  contention: 0.5
  wholeCard: 0.02
  wholeNode: 0.05
  drain: 1.0
  host: 0.3
  cpuRemnant: 0.2
  isolation: 2.0
  timing: 1.0

# pack or spread, for pods without the slicefit.io/policy annotation.
policy: pack

# If true, filter answers with the best node alone for pods with no soft preference, which spares
# the scheduler its own scoring.
fastPath: false

# From this many nodes on, the pods of a burst are nominated, which spares the scheduler its pass
# over all nodes.
nominateFromNodes: 300

# By a pod's slicefit.io/class label: the isolations that it accepts, most wanted first.
# minNodes spreads the replicas of each workload over at least that many nodes.
classes:
  online: {isolation: [mig, whole], preemptible: false, minNodes: 2}
  batch: {isolation: [mps, mig, whole]}
  experiment: {isolation: [time-slice, mps, mig, whole]}

# In cards; a slice or share counts as its fraction of one. Idle guarantee is lent, and taken back
# when its team needs it. docs/teams.md has the rest.
teams:
  - {name: search, namespaces: [search], guaranteed: {gpus: 4}, limit: {gpus: 16}}

# docs/time.md explains order and backfill, and a class's maxRunTime.
queue: {reserveAfter: 1m, patience: 30m, order: short-first, backfill: estimates, halfLife: 1h}
preemption: {byPriority: true, minRunTime: 0}
defrag: {automatic: false, movesPerHour: 10}

# For `usage`, `advise` and `what-if`. docs/fleet.md has the rest, and departments.
prices: {currency: USD, perHour: {H100-80GB: 2.5}}

# What an LLM takes on each card beside its weights and KV cache. docs/sizing.md has the rest.
sizing: {overheadMiB: 1024, overheadPercent: 8}

# With a Prometheus, serve looks for noisy neighbours. docs/neighbours.md has the rest.
# prometheus: {url: "http://prometheus.monitoring:9090"}
# neighbours: {keepApart: 24h, avoidHotCards: true}
advice: {headroomPercent: 20, minObserved: 6h}

# Cards that the built-in catalogue lacks, or has wrong.
cards:
  - {id: RTX-5090, products: [NVIDIA GeForce RTX 5090], memoryMiB: 32607}
  - {id: A100X, like: A100-80GB}
