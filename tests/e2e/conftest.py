import os

import pytest

from harness.agent import Agent
from harness.cluster import Cluster
from harness.deployer import Deployer
from harness.hosts import Hosts
from harness.iam import coverage
from harness.kubernetes_kinds import define_custom_resources
from harness.kubernetes_servers import KubernetesServers
from harness.machine import Machine
from harness.monitoring import Fleet
from harness.nvml import compile_library
from harness.policies import REPORT
from harness.world import Cloud, World


@pytest.fixture(scope="session")
def cloud(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # The tests' own boto3 clients must not pick up the developer's AWS set-up either.
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        cloud = Cloud(tmp_path_factory.mktemp("moto"))
        yield cloud
        cloud.close()


@pytest.fixture
def world(cloud, tmp_path, record_property):
    world = World(cloud, tmp_path)
    yield world
    record_property(coverage.PROPERTY, sorted(world.aws.permissions_used))
    world.close()


@pytest.fixture
def agent(world, tmp_path_factory):
    agent = Agent(world, compile_library(tmp_path_factory.getbasetemp()))
    yield agent
    agent.close()


@pytest.fixture
def machine(world):
    return Machine(world)


@pytest.fixture
def deployer(world, cloud):
    deployer = Deployer(world, cloud.moto)
    yield deployer
    deployer.server.close()
    assert not deployer.server.crashes, deployer.server.crashes[0]


@pytest.fixture(params=["folder", "s3"])
def either_store(request, world):
    """Runs a test once on each kind of store."""
    if request.param == "s3":
        world.use_s3_store()


@pytest.fixture
def prometheus(world):
    """A real server, which the world's policy reads."""
    prometheus = world.prometheus()
    world.policy(REPORT, metrics=prometheus.settings)
    return prometheus


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    with KubernetesServers(tmp_path_factory.getbasetemp()) as servers:
        define_custom_resources(servers)
        yield servers


@pytest.fixture
def cluster(world, kubernetes):
    """An empty cluster and its Prometheus, which the world's policy reaches by a kubeconfig."""
    cluster = Cluster(world, kubernetes)
    yield cluster
    cluster.close()


@pytest.fixture
def fleet(world):
    return Fleet(world.instance)


@pytest.fixture
def hosts(world):
    return Hosts(world)
