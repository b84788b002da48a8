"""SageMaker: each endpoint has one variant, and a config and a model of its own name."""

from collections.abc import Callable
from typing import Any

from .estate import DAY, Estate, endpoint_name, notebook_name
from .wire import Call, Operations, Reply

VARIANT = "AllTraffic"
#: Listings that are always empty, and the field of each.
EMPTY = {
    "ListApps": "Apps",
    "ListClusters": "ClusterSummaries",
    "ListInferenceComponents": "InferenceComponents",
    "ListInferenceRouters": "InferenceRouters",
    "ListMonitoringSchedules": "MonitoringScheduleSummaries",
    "ListTrainingJobs": "TrainingJobSummaries",
    "DescribeScalableTargets": "ScalableTargets",
}


class SageMaker:
    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._made_at = estate.made_at - 90 * DAY

    def operations(self) -> Operations:
        return {
            **dict.fromkeys(EMPTY, lambda call: call.document({EMPTY[call.operation]: []})),
            "ListEndpoints": lambda call: self._listing(call, "Endpoints", self._endpoint_summary),
            "ListModels": lambda call: self._listing(call, "Models", self._model_summary),
            "ListNotebookInstances": self._notebooks,
            "DescribeNotebookInstance": self._notebook,
            "ListTags": lambda call: call.document({"Tags": [{"Key": "team", "Value": "serving"}]}),
            "DescribeEndpoint": self._endpoint,
            "DescribeEndpointConfig": self._config,
            "DescribeModel": self._model,
        }

    def _listing(self, call: Call, field: str, summary: Callable[[Call, str], dict[str, Any]]) -> Reply:
        page, token = call.page(self._estate.seen_from(call.region).endpoints, 10, 1, 100)
        return call.document({field: [summary(call, endpoint_name(at)) for at in page], "NextToken": token})

    def _notebooks(self, call: Call) -> Reply:
        page, token = call.page(self._estate.seen_from(call.region).notebooks, 10, 1, 100)
        listed = [self._notebook_summary(call, notebook_name(at)) for at in page]
        return call.document({"NotebookInstances": listed, "NextToken": token})

    def _notebook_summary(self, call: Call, name: str) -> dict[str, Any]:
        state = {
            "NotebookInstanceStatus": "InService",
            "LastModifiedTime": self._made_at,
            "InstanceType": "ml.g4dn.xlarge",
        }
        return self._named(call, "NotebookInstance", "notebook-instance", name) | state

    def _notebook(self, call: Call) -> Reply:
        summary = self._notebook_summary(call, call.params["NotebookInstanceName"])
        return call.document(summary | {"PlatformIdentifier": "notebook-al2023-v1"})

    def _named(self, call: Call, field: str, kind: str, name: str) -> dict[str, Any]:
        arn = f"arn:aws:sagemaker:{call.region}:{call.account}:{kind}/{name}"
        return {f"{field}Name": name, f"{field}Arn": arn, "CreationTime": self._made_at}

    def _endpoint_summary(self, call: Call, name: str) -> dict[str, Any]:
        state = {"EndpointStatus": "InService", "LastModifiedTime": self._made_at}
        return self._named(call, "Endpoint", "endpoint", name) | state

    def _model_summary(self, call: Call, name: str) -> dict[str, Any]:
        return self._named(call, "Model", "model", name)

    def _endpoint(self, call: Call) -> Reply:
        name = call.params["EndpointName"]
        variant = {"VariantName": VARIANT, "CurrentInstanceCount": 1, "CurrentWeight": 1.0}
        detail = {"EndpointConfigName": name, "ProductionVariants": [variant]}
        return call.document(self._endpoint_summary(call, name) | detail)

    def _config(self, call: Call) -> Reply:
        name = call.params["EndpointConfigName"]
        variant = {
            "VariantName": VARIANT,
            "ModelName": name,
            "InstanceType": "ml.g4dn.xlarge",
            "InitialInstanceCount": 1,
            "InitialVariantWeight": 1.0,
        }
        config = self._named(call, "EndpointConfig", "endpoint-config", name)
        return call.document(config | {"ProductionVariants": [variant]})

    def _model(self, call: Call) -> Reply:
        name = call.params["ModelName"]
        container = {"Image": "serving:latest", "ModelDataUrl": f"s3://ml-models/{name}/model.tar.gz"}
        return call.document(self._model_summary(call, name) | {"PrimaryContainer": container})
