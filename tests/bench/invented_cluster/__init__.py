"""A cluster for the benchmark: what runs in it, its objects in etcd, and its series in Prometheus."""
