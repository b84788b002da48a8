"""What AWS asks IAM before it serves a call, after the Service Authorization Reference."""

import re
from collections.abc import Callable, Iterator
from html import unescape

from ..calls import Call
from ..services.ec2_wire import members
from ..services.scaling_group import arn_resource
from ..services.scaling_groups import tags_in
from .attachments import Attachments
from .policy import Context, Need

TagsOf = Callable[[str], dict[str, str]]  # From an EC2 id, or a group's or SageMaker's ARN.

_PREFIXES = {"monitoring": "cloudwatch"}
# The calls whose permission has another name.
_S3_PERMISSIONS = {
    "DeleteObjects": "DeleteObject",
    "GetBucketLifecycleConfiguration": "GetLifecycleConfiguration",
    "HeadBucket": "ListBucket",
    "HeadObject": "GetObject",
    "ListMultipartUploads": "ListBucketMultipartUploads",
    "ListObjectsV2": "ListBucket",
    "ListObjectVersions": "ListBucketVersions",
    "ListParts": "ListMultipartUploadParts",
}
_EC2_KINDS = {"i": "instance", "vol": "volume", "snap": "snapshot"}
_SAGEMAKER_KINDS = {
    "ClusterName": "cluster",
    "EndpointConfigName": "endpoint-config",
    "EndpointName": "endpoint",
    "InferenceComponentName": "inference-component",
    "InferenceRouterName": "inference-router",
    "ModelName": "model",
    "ModelPackageName": "model-package",
    "NotebookInstanceName": "notebook-instance",
    "TrainingJobName": "training-job",
}
_ALARM_ACTIONS = ("DeleteAlarms", "DescribeAlarms", "PutMetricAlarm")
# What Application Auto Scaling checks that the caller could do to a target itself.
_TO_SCALE = {
    "endpoint": ("DescribeEndpoint", "UpdateEndpointWeightsAndCapacities"),
    "inference-component": ("DescribeInferenceComponent", "UpdateInferenceComponentRuntimeConfig"),
}


def permission(call: Call) -> str | None:
    """The action that the call itself is checked as. Asking who one is needs none."""
    if call.action == "GetCallerIdentity":
        return None
    if call.action == "DeleteObjects" and b"<VersionId>" in call.request.body:
        return "s3:DeleteObjectVersion"
    if call.action == "QueryRange":
        return "aps:QueryMetrics" if call.service == "aps" else "cloudwatch:GetMetricData"
    name = _S3_PERMISSIONS.get(call.action, call.action) if call.service == "s3" else call.action
    return f"{_PREFIXES.get(call.service, call.service)}:{name}"


def needs(call: Call, partition: str, tags_of: TagsOf, attachments: Attachments) -> list[Need]:
    """Every question, those that the service asks on the caller's behalf included."""
    if not (action := permission(call)):
        return []
    found = list(_Asker(call, action, partition, tags_of).needs())
    found += attachments.needs(call)
    for need in found:
        need.context |= {"aws:RequestedRegion": [call.region], "aws:PrincipalAccount": [call.account]}
    return found


def making_the_scaling_role(call: Call, partition: str) -> Need:
    """An account's first scalable target for SageMaker makes a service-linked role, as the caller."""
    service = "sagemaker.application-autoscaling.amazonaws.com"
    role = f"aws-service-role/{service}/AWSServiceRoleForApplicationAutoScaling_SageMakerEndpoint"
    arn = f"arn:{partition}:iam::{call.account}:role/{role}"
    return Need("iam:CreateServiceLinkedRole", arn, {"iam:AWSServiceName": [service]})


class _Asker:
    def __init__(self, call: Call, action: str, partition: str, tags_of: TagsOf) -> None:
        self.call, self.params, self.action = call, call.params, action
        self.partition, self.tags_of = partition, tags_of

    def needs(self) -> Iterator[Need]:
        by_service = getattr(self, self.call.service.replace("-", "_"), None)
        return by_service() if by_service else iter([Need(self.action)])

    def arn(self, resource: str, service: str | None = None) -> str:
        call = self.call
        return f"arn:{self.partition}:{service or call.service}:{call.region}:{call.account}:{resource}"

    def tagged(self, resource: str) -> Context:
        tags = self.tags_of(resource).items()
        return {
            f"{of}:ResourceTag/{key}": [value] for key, value in tags for of in ("aws", self.call.service)
        }

    def ec2(self) -> Iterator[Need]:
        params, action = self.params, self.call.action
        if action.startswith("Describe") and action != "DescribeInstanceAttribute":
            yield Need(self.action)
            return
        context = self._ec2_request_tags("Tag")
        if action == "ModifyInstanceAttribute":
            changed = {key[:-6]: value for key, value in params.items() if key.endswith(".Value")}
            if name := params.get("Attribute"):
                changed[name[0].upper() + name[1:]] = params["Value"]
            context |= {f"ec2:Attribute/{name}": [value] for name, value in changed.items()}
            context["ec2:Attribute"] = list(changed)
        for name, id in params.items():
            if re.fullmatch(r"(Instance|Volume|Snapshot|Resource)Id(\.\d+)?", name):
                yield Need(self.action, self._ec2_arn(id), context | self.tagged(id))
        if made := {"CreateSnapshot": "snap-new", "CreateVolume": "vol-new"}.get(action):
            tags = self._ec2_request_tags("TagSpecification.1.Tag")
            yield Need(self.action, self._ec2_arn(made), tags)
            if tags["aws:TagKeys"]:
                yield Need("ec2:CreateTags", self._ec2_arn(made), tags | {"ec2:CreateAction": [action]})

    def autoscaling(self) -> Iterator[Need]:
        if self.call.action.startswith("Describe"):
            yield Need(self.action)
            return
        params, tags = self.params, tags_in(self.params)
        context = _request_tags({tag["Key"]: tag.get("Value", "") for tag in tags})
        context |= {
            f"autoscaling:{size}": [params[size]] for size in ("MinSize", "MaxSize") if size in params
        }
        for name in {tag["ResourceId"] for tag in tags} or {params["AutoScalingGroupName"]}:
            arn = self.arn(arn_resource(name))
            yield Need(self.action, arn, context | self.tagged(arn))

    def sagemaker(self) -> Iterator[Need]:
        params = self.params
        names = {kind: params[key] for key, kind in _SAGEMAKER_KINDS.items() if key in params}
        arns = [
            name if name.startswith("arn:") else self.arn(f"{kind}/{name.lower()}")
            for kind, name in names.items()
        ]
        if self.call.action == "ListMonitoringSchedules":  # Its endpoint is a filter, and not a resource.
            arns = []
        if "ResourceArn" in params:
            arns.append(params["ResourceArn"])
        context = _request_tags({tag["Key"]: tag["Value"] for tag in params.get("Tags", [])})
        context["aws:TagKeys"] += params.get("TagKeys", [])
        for arn in arns or ["*"]:
            yield Need(self.action, arn, context | self.tagged(arn))
        if params.get("Tags") and self.call.action.startswith("Create"):
            made = "endpoint" if "endpoint" in names else "endpoint-config"
            creating = {"sagemaker:TaggingAction": [self.call.action]}
            yield Need("sagemaker:AddTags", self.arn(f"{made}/{names[made].lower()}"), context | creating)
        if self.call.action == "DeleteEndpoint":
            yield self._scaling("application-autoscaling:DeregisterScalableTarget")

    def application_autoscaling(self) -> Iterator[Need]:
        if self.call.action.startswith("Describe"):
            yield Need(self.action)
            return
        yield self._scaling(self.action)
        if self.call.action == "RegisterScalableTarget":
            kind, name = self.params["ResourceId"].split("/")[:2]
            target = self.arn(f"{kind}/{name.lower()}", "sagemaker")
            yield from (Need(f"sagemaker:{each}", target) for each in _TO_SCALE[kind])
            # It tests the caller with a DescribeAlarms that names no alarm.
            yield Need("cloudwatch:DescribeAlarms")
        tracks = self.params.get("PolicyType") == "TargetTrackingScaling"
        if tracks or self.call.action == "RegisterScalableTarget":
            alarm = self.arn(f"alarm:TargetTracking-{self.params['ResourceId']}-AlarmHigh", "cloudwatch")
            yield from (Need(f"cloudwatch:{name}", alarm) for name in _ALARM_ACTIONS)

    def s3(self) -> Iterator[Need]:
        params, body = self.params, self.call.request.body
        bucket, keys = f"arn:{self.partition}:s3:::{params['Bucket']}", [params["Key"]]
        context = {"s3:prefix": [params["prefix"]]} if "prefix" in params else {}
        named = [unescape(key.decode()) for key in re.findall(rb"<Key>(.*?)</Key>", body, re.DOTALL)]
        if self.call.action == "DeleteObjects":
            keys = named
        if self.call.action == "PutObjectTagging":
            context = {"s3:RequestObjectTagKeys": named}
        compares_etags = "if-match" in params or (self.call.action == "DeleteObjects" and b"<ETag>" in body)
        for key in keys:
            yield Need(self.action, f"{bucket}/{key}" if key else bucket, dict(context))
            if compares_etags:
                yield Need("s3:GetObject", f"{bucket}/{key}")

    def monitoring(self) -> Iterator[Need]:
        params = self.params
        alarms = [params["AlarmName"]] if "AlarmName" in params else params.get("AlarmNames", [])
        context = {"cloudwatch:AlarmActions": params.get("AlarmActions", [])}
        context |= _request_tags({tag["Key"]: tag["Value"] for tag in params.get("Tags", [])})
        for arn in [self.arn(f"alarm:{name}", "cloudwatch") for name in alarms] or ["*"]:
            yield Need(self.action, arn, dict(context))
            if params.get("Tags"):
                yield Need("cloudwatch:TagResource", arn, dict(context))
        if self.call.action == "QueryRange":
            yield Need("cloudwatch:ListMetrics")

    def aps(self) -> Iterator[Need]:
        yield Need(self.action, self.arn(f"workspace/{self.params['workspace']}"))

    def eks(self) -> Iterator[Need]:
        yield Need(self.action, self.arn(f"cluster/{self.params['name']}"))

    def kms(self) -> Iterator[Need]:
        params, context = self.params, {}
        if self.call.action == "CreateGrant":
            context = {
                "kms:GranteePrincipal": [params["GranteePrincipal"]],
                "kms:GrantOperations": params["Operations"],
            }
            # The kms:EncryptionContext keys are filled from a grant's constraint.
            for kind, pairs in params.get("Constraints", {}).items():
                context |= {"kms:GrantConstraintType": [kind], "kms:EncryptionContextKeys": list(pairs)}
                context |= {f"kms:EncryptionContext:{key}": [value] for key, value in pairs.items()}
        yield Need(self.action, params["KeyId"], context)

    def ssm(self) -> Iterator[Need]:
        params, action = self.params, self.call.action
        if action == "GetCommandInvocation":
            yield Need(self.action)
        elif action == "SendCommand":
            yield Need(self.action, self.arn(f"document/{params['DocumentName']}"))
            for id in params["InstanceIds"]:
                yield Need(self.action, self.arn(f"instance/{id}", "ec2"), self.tagged(id))
        else:
            name, kind = params["Name"], "document" if action.endswith("Document") else "parameter"
            yield Need(
                self.action, name if name.startswith("arn:") else self.arn(f"{kind}/{name.lstrip('/')}")
            )

    def sts(self) -> Iterator[Need]:
        yield Need(
            self.action, self.params["RoleArn"], {"sts:RoleSessionName": [self.params["RoleSessionName"]]}
        )

    def iam(self) -> Iterator[Need]:
        by_name = f"arn:{self.partition}:iam::{self.call.account}:role/{self.params.get('RoleName')}"
        yield Need(self.action, self.params.get("PolicySourceArn", by_name))

    def organizations(self) -> Iterator[Need]:
        parent = self.params.get("ParentId")
        arn = f"arn:{self.partition}:organizations::{self.call.account}:ou/o-0123456789/{parent}"
        yield Need(self.action, arn if parent else "*")

    def _scaling(self, action: str) -> Need:
        dimension = self.params.get("ScalableDimension", "sagemaker:variant:DesiredInstanceCount")
        context = {
            "application-autoscaling:service-namespace": ["sagemaker"],
            "application-autoscaling:scalable-dimension": [dimension],
        }
        return Need(action, self.arn("scalable-target/0123abcd", "application-autoscaling"), context)

    def _ec2_arn(self, id: str) -> str:
        kind = _EC2_KINDS[id.split("-")[0]]
        arn = self.arn(f"{kind}/{id}")
        return arn.replace(self.call.account, "", 1) if kind == "snapshot" else arn

    def _ec2_request_tags(self, parameter: str) -> Context:
        keys = enumerate(members(self.params, parameter, ".Key"), 1)
        return _request_tags({key: self.params.get(f"{parameter}.{at}.Value", "") for at, key in keys})


def _request_tags(tags: dict[str, str]) -> Context:
    return {"aws:TagKeys": list(tags)} | {f"aws:RequestTag/{key}": [value] for key, value in tags.items()}
