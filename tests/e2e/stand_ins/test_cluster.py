"""The cluster that the workload tests run in: the shipped roles, and EKS's check of a token."""

import base64

import pytest
import yaml
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.kubernetes_servers import ACTOR, MERGE_PATCH, READER, ROLES
from harness.services.eks import BadToken, bearer
from harness.services.sts import SECRET_ACCESS_KEY

STS = "https://sts.us-east-1.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15"


def token(url=STS, cluster="ml", secret=SECRET_ACCESS_KEY, region="us-east-1", expires=60):
    """As `aws eks get-token` makes one."""
    request = AWSRequest("GET", url, {"x-k8s-aws-id": cluster} if cluster else {})
    SigV4QueryAuth(Credentials("AKIAGPUSWEEP", secret), "sts", region, expires).add_auth(request)
    return "k8s-aws-v1." + base64.urlsafe_b64encode(request.url.encode()).decode().rstrip("=")


def test_eks_takes_a_token_only_if_it_is_signed_for_sts_and_for_that_cluster(world):
    assert bearer(token(), "ml", world.aws.sts).role is world.role

    for bad, why in [
        (token() + "=", "unpadded"),
        (token(cluster="other"), "signature"),
        (token(secret="other"), "signature"),
        (token(cluster=None), "headers"),
        (token(region="us-west-2"), "scope"),
        (token(expires=901), "out of range"),
        (token(STS + "&Extra=1"), "parameters"),
        (token(STS.replace("sts.us-east-1.amazonaws.com", "127.0.0.1")), "not STS"),
    ]:
        with pytest.raises(BadToken, match=why):
            bearer(bad, "ml", world.aws.sts)


def test_the_shipped_roles_name_all_that_they_allow_and_only_read_or_patch():
    roles = {
        each["metadata"]["name"]: each["rules"]
        for each in yaml.safe_load_all(ROLES.read_text())
        if "rules" in each
    }

    verbs = {name: {verb for rule in rules for verb in rule["verbs"]} for name, rules in roles.items()}

    assert verbs == {"gpusweep-read": {"get", "list"}, "gpusweep-act": {"patch"}}
    assert "*" not in str(roles)


def test_the_api_server_holds_each_token_to_its_roles(kubernetes):
    def status(token, method, path):
        headers = {"authorization": f"Bearer {token}", "content-type": MERGE_PATCH}
        return kubernetes.send(method, path, headers, b"{}" if method == "PATCH" else b"").status

    absent = "/apis/apps/v1/namespaces/default/deployments/absent"
    assert [status(token, "GET", "/api/v1/pods") for token in (READER, ACTOR, "unknown")] == [200, 200, 401]
    assert [status(token, "PATCH", f"{absent}/scale") for token in (READER, ACTOR)] == [403, 404]
    for method, path in [
        ("GET", "/api/v1/secrets"),
        ("GET", "/api/v1/configmaps"),
        ("GET", "/api/v1/namespaces/default/pods/absent/exec"),
        ("GET", "/api/v1/namespaces/default/pods/absent/log"),
        ("PATCH", "/api/v1/nodes/absent"),
        ("PATCH", "/apis/apps/v1/namespaces/default/daemonsets/absent"),
        ("DELETE", absent),
    ]:
        assert status(ACTOR, method, path) == 403, path
