# yaml-language-server: $schema=policy.schema.json
#
# Pauses the workloads that hold idle GPUs, by their own switches. Nothing is deleted.
# First apply infra/kubernetes/roles.yaml to each cluster: see docs/kubernetes.md.
version: 1

clusters:
  # With no `prometheus`, its metrics are Container Insights'.
  - { name: ml, eks: ml-prod, region: us-east-1 }
  # - { name: lab, kubeconfig: lab.yaml, prometheus: "http://127.0.0.1:9090" }

owners:
  timezone: Europe/London # yours

rules:
  # What serves requests may be quiet for days and still be wanted, so its owner decides.
  - name: quiet-services
    resource: workload
    select: { tags: { use-case: inference } }
    when: idle
    for: 3d
    action: notify

  - name: idle-workloads
    resource: workload
    when: idle
    for: 6h
    action: suspend
    grace: 2 working hours
