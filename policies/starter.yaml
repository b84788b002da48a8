# A gpusweep policy to start from. Nothing is changed until a sweep is given --apply.
#
#   gpusweep check policy.yaml                  is it well formed?
#   gpusweep sweep --policy policy.yaml         what would it do now?
#   gpusweep backtest --policy policy.yaml      what would it have done, and to whom?
version: 1

# Region codes, or all.
regions: all

# Without this, only the account that you are signed in to is swept.
# accounts: { include: organization, exclude: ["111111111111"] }

# No rule acts on anything with one of these tags, or with gpusweep:keep.
protect:
  tags:
    env: [prod, production]
    environment: [prod, production]

limits:
  max_actions: 10 # in any 24 hours, for each account and region; nightly stops count apart

notify:
  warn_by: slack # needs GPUSWEEP_SLACK_WEBHOOK; without Slack, write tag

# What you pay less than list prices.
# prices: { discount: 15% }

# GPU metrics in CloudWatch are found with no setting. For dcgm-exporter's:
# metrics: { prometheus: [{ url: "https://prometheus.example.com" }] }

# An owner's zone in Slack comes first, and so do a machine's gpusweep:timezone and gpusweep:hours tags.
owners:
  timezone: Europe/London # yours
  hours: Mon-Fri 09:00-18:00
  # holidays: ["2027-01-01"]
  # email_domain: example.com # so that owner=jdoe reaches jdoe@example.com

rules:
  # Off at night and at weekends when idle, and back on before its owner is. One notice covers every night.
  - name: nights
    resource: instance
    # To begin with one team:
    # select: { tags: { team: research } }
    when: off-hours
    for: 1h
    action: stop
    dry_run: true # when the reports and the backtest look right, remove this line
    # gpu_memory: keep # to leave on a machine with a loaded notebook or model

  # Off for good after a whole idle day, where the rule above does not stop it.
  - name: idle-gpus
    resource: instance
    when: idle
    floor: 5% # no GPU's peak reached this
    for: 24h
    action: stop
    dry_run: true
    grace: 2 working hours # from the owner's warning to the stop

  - name: idle-endpoints
    resource: endpoint
    when: idle
    for: 8d # longer than a weekly job's silence
    action: report # or delete; undo makes it again

  - name: orphaned-volumes
    resource: volume
    when: orphaned
    for: 14d
    action: report # or delete, which takes a snapshot first

  # Lists notebooks, Studio apps, HyperPod clusters and unused reservations. To reclaim notebooks,
  # Auto Scaling groups or Kubernetes workloads, see policies/scaling.yaml and policies/kubernetes.yaml.
  - name: other-gpu-spend
    resource: other
    when: billing

  # - name: old-checkpoints
  #   resource: checkpoint
  #   under: ["s3://my-bucket/experiments/"]
  #   when: stale
  #   for: 30d
  #   keep_last: 3
