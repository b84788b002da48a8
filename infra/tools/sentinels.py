"""The made-up values that `gpusweep iam` is given, and the templates' parameters that take their place."""

import json
import re

from command import OWN_FOLDER, Failure

ACCOUNT = "111122223333"
REGION = "eu-north-1"
BUCKET = "sentinel-checkpoints"
CLUSTER = "sentinel-cluster"
KMS_KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/sentinel-key"
SAVE_TO = "s3://sentinel-copies/sentinel-disks/"
TAG_KEY = "sentinel-tag"
PROMETHEUS_TOKEN = "/sentinel-prometheus"
WORKSPACE = f"arn:aws:aps:{REGION}:{ACCOUNT}:workspace/ws-00000000-0000-4000-8000-000000000000"


def _own_folder_in_each(parameter: str) -> str:
    """Joined, since !Sub would take IAM's variable for its own."""
    return f'!Split [",", !Join ["", [!Join ["{OWN_FOLDER},", !Ref {parameter}], "{OWN_FOLDER}"]]]'


# Whole values that stand for a list.
_LISTS = {
    f"arn:aws:s3:::{BUCKET}": "!Ref CheckpointBuckets",
    f"arn:aws:s3:::{BUCKET}/*": '!Split [",", !Join ["", [!Join ["/*,", !Ref CheckpointBuckets], "/*"]]]',
    "arn:aws:s3:::sentinel-copies": "!Ref SaveBuckets",
    f"arn:aws:s3:::sentinel-copies/sentinel-disks/{OWN_FOLDER}": _own_folder_in_each("SaveFolders"),
    f"sentinel-disks/{OWN_FOLDER}": _own_folder_in_each("SavePrefixes"),
    KMS_KEY: "!Ref KmsKeys",
    WORKSPACE: "!Ref PrometheusWorkspaces",
    f"arn:aws:ssm:*:{ACCOUNT}:parameter{PROMETHEUS_TOKEN}": "!Ref PrometheusTokens",
}
# Parts of a value, in the order in which they are looked for.
_PARTS = {
    "arn:aws:s3:::sentinel-state": "${StateBucket.Arn}",
    "arn:aws:": "arn:${AWS::Partition}:",
    # Parameters are in the stack's region. A document is in each region that is swept.
    f":ssm:*:{ACCOUNT}:parameter": ":ssm:${AWS::Region}:${AWS::AccountId}:parameter",
    # Describing a cluster gives no way into it, so the roles may describe any of their account's.
    f"{REGION}:{ACCOUNT}:cluster/{CLUSTER}": "*:${AWS::AccountId}:cluster/*",
    ACCOUNT: "${AWS::AccountId}",
    REGION: "${AWS::Region}",
    "/sentinel-secret": "${SlackSigningSecretParameter}",
    "/sentinel-teams/any": "${SlackTeamsPath}/*",
    "/sentinel-token": "${SlackBotTokenParameter}",
    "/sentinel-webhook": "${SlackWebhookParameter}",
    "sentinel-member": "${MemberRole}",
}
# Parts that stand for a parameter without its scheme.
_ADDRESSES = {
    "sentinel-grid/key": ("s3://", "GridIntensity"),
    "sentinel-policy/key": ("s3://", "Policy"),
    "/sentinel-policy": ("ssm:", "Policy"),
}


def is_list(value: str) -> bool:
    return value in _LISTS


def expression(value: str) -> str:
    """YAML for one resource or one condition's value."""
    if value in _LISTS:
        return _LISTS[value]
    if value == "arn:aws:s3:::sentinel-state":
        return "!GetAtt StateBucket.Arn"
    text = value.replace("${", "${!")
    for sentinel, parameter in _PARTS.items():
        text = text.replace(sentinel, parameter)
    for sentinel, (scheme, name) in _ADDRESSES.items():
        if text.endswith(sentinel):
            address = f'!Join ["", !Split ["{scheme}", !Ref {name}]]'
            return f'!Sub ["{text.removesuffix(sentinel)}${{Address}}", {{ Address: {address} }}]'
    if "sentinel" in text:
        raise Failure(f"no parameter takes the place of {value}: add one to {__file__}")
    if text == value:
        return scalar(value)
    return f"!Sub {text}" if re.fullmatch(r"[\w$][\w${}:/*.!-]*[\w}*]", text) else f"!Sub {json.dumps(text)}"


def values(items: list[str]) -> str:
    """YAML for the values of one condition key."""
    if TAG_KEY in items:
        fixed = json.dumps(",".join(item for item in items if item != TAG_KEY))
        return f'!Split [",", !Join [",", [{fixed}, !Join [",", !Ref TagKeys]]]]'
    if len(items) == 1:
        return expression(items[0])
    quoted = (re.sub(r'^!Sub ([^"].*)', r'!Sub "\1"', expression(item)) for item in items)
    return f"[{', '.join(quoted)}]"


def scalar(text: str) -> str:
    """Quoted, unless YAML cannot take it for anything but text."""
    is_plain = re.fullmatch(r"[A-Za-z][\w:/.-]*\w", text)
    is_keyword = text.lower() in ("true", "false", "yes", "no", "on", "off", "null")
    return text if is_plain and not is_keyword else json.dumps(text)
