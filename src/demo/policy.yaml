version: 1
owners: { timezone: Europe/London }
clusters: [{ name: ml, eks: ml, region: us-east-1, prometheus: cloudwatch }]
rules:
  - { name: nights, resource: instance, when: off-hours, action: stop }
  - { name: idle-gpus, resource: instance, when: idle, for: 24h, action: stop, grace: 2 working hours }
  - { name: timers, resource: instance, when: overdue, action: stop, grace: 15m }
  - { name: idle-groups, resource: group, when: idle, for: 24h, action: scale-down }
  - { name: idle-notebooks, resource: notebook, when: idle, action: stop }
  - { name: idle-workloads, resource: workload, when: idle, action: suspend }
  - { name: queues, resource: endpoint, select: { tags: { project: speech } }, when: idle, action: scale-to-zero }
  - { name: idle-endpoints, resource: endpoint, when: idle, action: delete }
  - { name: other-gpu-spend, resource: other, when: billing }
  - { name: orphaned-volumes, resource: volume, when: orphaned }
  - { name: old-checkpoints, resource: checkpoint, under: ["s3://ml-runs/experiments/"], when: stale, action: delete }
  - { name: right-size, resource: instance, select: { tags: { project: search } }, when: oversized, action: downsize }
