"""The SageMaker and auto scaling stand-ins keep AWS's rules."""

from harness.endpoints import MAIN, ROLE, variant

from .calling import as_the_binaries, refused_saying


def test_endpoints_are_listed_ten_to_a_page_unless_more_are_asked_for(world):
    for _ in range(11):
        world.endpoint()
    sagemaker = world.client("sagemaker")

    assert len(sagemaker.list_endpoints()["Endpoints"]) == 10
    assert len(sagemaker.list_endpoints(MaxResults=100)["Endpoints"]) == 11
    with refused_saying("MaxResults"):
        sagemaker.list_endpoints(MaxResults=101)


def test_tags_follow_sagemakers_rules(world):
    endpoint, sagemaker = world.endpoint(), world.client("sagemaker")

    with refused_saying("MaxResults"):
        sagemaker.list_tags(ResourceArn=endpoint.arn, MaxResults=49)
    for key, value in [
        ("aws:mine", "x"),
        ("note", "5%"),
        ("note", "a,b"),
        ("note", "$1"),
        ("note", "x" * 257),
    ]:
        with refused_saying("ValidationException"):
            sagemaker.add_tags(ResourceArn=endpoint.arn, Tags=[{"Key": key, "Value": value}])
    sagemaker.add_tags(ResourceArn=endpoint.arn, Tags=[{"Key": "note", "Value": "Zoë: 1+1=2 @ a/b"}])
    assert list(endpoint.tags) == ["note"]


def test_an_endpoint_in_transition_refuses_every_change(world):
    endpoint, sagemaker = world.endpoint(), world.client("sagemaker")
    world.aws.sagemaker.slow = True
    grow = [{"VariantName": MAIN, "DesiredInstanceCount": 2}]
    sagemaker.update_endpoint_weights_and_capacities(
        EndpointName=endpoint.id, DesiredWeightsAndCapacities=grow
    )

    with refused_saying("Cannot update in-progress endpoint"):
        endpoint.delete()
    with refused_saying("not in service"):
        endpoint.auto_scale()
    world.aws.sagemaker.settle()

    assert (endpoint.status, endpoint.deployment.counts) == ("InService", {MAIN: 2})


def test_deletion_drops_scaling_and_is_refused_while_there_are_components(world):
    scaled, hosting = world.endpoint(), world.endpoint(variant(ModelName=None), ExecutionRoleArn=ROLE)
    scaled.auto_scale()
    hosting.add_component("chat")
    assert scaled.scaling

    scaled.delete()

    assert (scaled.status, scaled.scaling) == ("gone", {})
    with refused_saying("inference components"):
        hosting.delete()


def test_a_change_of_type_needs_scaling_removed_and_resets_counts(world):
    endpoint, sagemaker = world.endpoint(), world.client("sagemaker")
    target = endpoint.auto_scale(least=3)
    sagemaker.create_endpoint_config(
        EndpointConfigName="new", ProductionVariants=[variant(type="ml.g6.xlarge")]
    )

    with refused_saying("deregistered"):
        sagemaker.update_endpoint(EndpointName=endpoint.id, EndpointConfigName="new")
    world.client("application-autoscaling").deregister_scalable_target(**target)
    assert endpoint.deployment.counts == {MAIN: 3}
    sagemaker.update_endpoint(EndpointName=endpoint.id, EndpointConfigName="new")

    assert (endpoint.types, endpoint.deployment.counts) == ({MAIN: "ml.g6.xlarge"}, {MAIN: 1})


def test_calls_beyond_the_rate_are_throttled(world):
    world.aws.sagemaker.calls_per_second = 1
    sagemaker = as_the_binaries(world, "sagemaker")

    with refused_saying("Rate exceeded"):
        for _ in range(20):
            sagemaker.list_endpoints()
