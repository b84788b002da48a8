"""STS, Parameter Store and the Price List."""

import json
import time
from functools import partial

from .estate import HOUR, SHAPES, iso
from .wire import Call, Operations, Refusal, Reply, Unsupported

#: By the value of the filter that names the item.
PRICES = {
    **{shape.name: (shape.hourly_usd, "Hrs") for shape in SHAPES.values()},
    "ml.g4dn.xlarge": (0.736, "Hrs"),
    "gp3": (0.08, "GB-Mo"),
    "Standard": (0.023, "GB-Mo"),
}


def operations(parameters: dict[str, str]) -> Operations:
    return {
        "GetCallerIdentity": caller_identity,
        "AssumeRole": assume_role,
        "GetParameter": partial(parameter, parameters),
        "GetProducts": products,
    }


def caller_identity(call: Call) -> Reply:
    return call.result(f"<Account>{call.account}</Account><Arn>arn:aws:iam::{call.account}:user/bench</Arn>")


def assume_role(call: Call) -> Reply:
    return call.result(
        f"<Credentials><AccessKeyId>{call.params['RoleArn'].split(':')[4]}</AccessKeyId>"
        "<SecretAccessKey>fake</SecretAccessKey><SessionToken>fake</SessionToken>"
        f"<Expiration>{iso(int(time.time()) + HOUR)}</Expiration></Credentials>",
    )


def parameter(parameters: dict[str, str], call: Call) -> Reply:
    name = call.params["Name"]
    if name not in parameters:
        raise Refusal("ParameterNotFound")
    return call.document({"Parameter": {"Name": name, "Type": "String", "Value": parameters[name]}})


def products(call: Call) -> Reply:
    attributes = {term["Field"]: term["Value"] for term in call.params.get("Filters", [])}
    if not attributes:
        raise Unsupported("a listing with no filter")
    items = []
    for usd, unit in (PRICES[value] for value in attributes.values() if value in PRICES):
        rate = {"unit": unit, "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": f"{usd:.10f}"}}
        terms = {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": rate}}}}
        items.append(json.dumps({"product": {"sku": "SKU", "attributes": attributes}, "terms": terms}))
    return call.document({"FormatVersion": "aws_v1", "PriceList": items})
