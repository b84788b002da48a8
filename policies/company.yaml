# yaml-language-server: $schema=policy.schema.json
#
# The policy that we recommend for a whole company. docs/company.md says what it reclaims in a simulated one.
# Put in your own zone, holidays, domain, cluster and buckets, and backtest it before you apply it.
version: 1
accounts: organization
regions: all

clusters:
  - { name: ml, eks: ml-prod, region: us-east-1 }

owners:
  timezone: Europe/London
  holidays: ["2027-01-01"]
  email_domain: example.com

rules:
  - name: nights
    resource: instance
    when: off-hours
    action: stop
    local_disk: save
    save_to: s3://my-scratch/disks/

  - name: forgotten
    resource: instance
    when: idle
    for: 24h
    action: stop
    grace: 2 working hours
    local_disk: save
    save_to: s3://my-scratch/disks/

  - { name: idle-workloads, resource: workload, when: idle, for: 6h, action: suspend, grace: 2 working hours }

  # A request wakes these.
  - name: endpoints-to-zero
    resource: endpoint
    select: { hosting: [asynchronous, components] }
    when: idle
    for: 3d
    action: scale-to-zero
    grace: 2 working hours

  # These can only be deleted, and made again by `undo`. Over a week, so that a weekly job keeps its endpoint.
  - name: idle-endpoints
    resource: endpoint
    select: { hosting: real-time }
    when: idle
    for: 8d
    action: delete
    grace: 1 working day

  - { name: idle-groups, resource: group, when: idle, for: 3d, action: scale-down, grace: 2 working hours }
  - { name: notebook-nights, resource: notebook, when: off-hours, action: stop }
  - { name: idle-notebooks, resource: notebook, when: idle, for: 24h, action: stop, grace: 2 working hours }
  - { name: other-gpu-spend, resource: other, when: billing, action: notify }
  - { name: orphaned-volumes, resource: volume, when: orphaned, for: 14d, action: delete, grace: 7d }

  - name: scratch-checkpoints
    resource: checkpoint
    under: ["s3://ml-runs/scratch/"]
    when: stale
    for: 14d
    keep_last: 1
    action: delete
    grace: 7d
