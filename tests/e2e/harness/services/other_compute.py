"""SageMaker's Studio apps and HyperPod clusters, which the binaries only read."""

from collections import defaultdict

from ..calls import AwsError, Call
from ..clock import Clock
from ..loopback import Reply
from ..moto_server import MotoServer
from .modelled import Document, ModelledService, matching
from .paging import Pager

DEFAULT_PAGE = 10


class OtherCompute(ModelledService):
    model_name = "sagemaker"

    def __init__(self, moto: MotoServer, clock: Clock) -> None:
        super().__init__(moto, clock)
        self.pages: Pager[Document] = Pager(100)
        self.apps: dict[str, list[Document]] = defaultdict(list)  # By region, as are `clusters`.
        self.clusters: dict[str, list[Document]] = defaultdict(list)

    def claims(self, call: Call) -> bool:
        return call.service == "sagemaker" and call.action in ("ListApps", "ListClusters", "DescribeCluster")

    def list_apps(self, call: Call) -> Reply:
        return self.page(call, self.pages, DEFAULT_PAGE, "Apps", matching(call, self.apps[call.region]))

    def list_clusters(self, call: Call) -> Reply:
        listed = [
            {name: cluster[name] for name in cluster.keys() - {"InstanceGroups"}}
            for cluster in self.clusters[call.region]
        ]
        return self.page(call, self.pages, DEFAULT_PAGE, "ClusterSummaries", matching(call, listed))

    def describe_cluster(self, call: Call) -> Reply:
        for cluster in self.clusters[call.region]:
            if call.params["ClusterName"] in (cluster["ClusterName"], cluster["ClusterArn"]):
                return self.answer(call, **cluster)
        raise AwsError("ResourceNotFound", "The resource does not exist")
