"""Which checkpoints stay, and why: age, order, pointers, SageMaker, markers and tags."""

import json

import pytest

from harness.checkpoints import GIB, Bucket, keys_of, prune_rule, trainer_files, trainer_state
from harness.moto_server import ACCOUNT

ROLE = f"arn:aws:iam::{ACCOUNT}:role/training"


@pytest.fixture
def bucket(world):
    world.policy(prune_rule())
    return Bucket(world)


def test_by_default_the_last_three_stay_and_so_does_anything_under_thirty_days_old(world, bucket):
    world.policy({key: value for key, value in prune_rule().items() if key != "keep_last"})
    finished = bucket.run("finished", (1, 2, 3, 4))
    ages = ("31d", "29d", "3d", "2d", "1d")
    recent = [bucket.folder(f"recent/checkpoint-{step}", age=age) for step, age in enumerate(ages)]

    report = world.apply()

    assert bucket.gone == keys_of(finished[0], recent[0])
    assert {report[each].verdict for each in finished[1:] + recent[1:]} == {"clear"}


def test_one_new_object_makes_a_whole_checkpoint_recent(world, bucket):
    bucket.run()
    bucket.put("bert/checkpoint-100/model.onnx", age="2d")

    world.apply()

    assert bucket.gone == set()


def test_a_restarted_run_keeps_its_highest_step_and_its_newest(world, bucket):
    superseded, _, _ = bucket.run(steps=(9900, 10000, 100))
    half_uploaded = bucket.folder("bert/checkpoint-200", {"model.safetensors": GIB}, age="80d")

    report = world.apply()

    assert bucket.gone == superseded.keys
    assert report[half_uploaded].verdict != "flagged"


@pytest.mark.parametrize("under", ["s3://ml-runs/run1", "s3://ml-runs/run1/"])
def test_a_prefix_covers_no_longer_name(world, bucket, under):
    world.policy(prune_rule(under=[under]))
    old, last = bucket.run("run1", (100, 1000))
    bucket.run("run10")
    bucket.run("run1-other")

    assert world.apply().ids() == {old.id, last.id}
    assert bucket.gone == old.keys


def test_a_prefix_inside_a_checkpoint_does_not_make_runs_of_its_parts(world, bucket):
    world.policy(prune_rule(under=["s3://ml-runs/bert/checkpoint-100/"]))
    bucket.run()

    world.apply()

    assert bucket.gone == set()


def test_overlapping_prefixes_list_a_checkpoint_once(world, bucket):
    world.policy(prune_rule(under=["s3://ml-runs/", "s3://ml-runs/bert"]))
    old, _ = bucket.run()

    assert world.apply()[old].outcome == "done"


def test_an_earlier_rule_for_a_narrower_prefix_is_an_exception(world, bucket):
    world.policy(prune_rule(name="releases", under=["s3://ml-runs/releases/"], keep_last=5), prune_rule())
    bucket.run("releases/bert")
    old, _ = bucket.run("scratch/bert")

    world.apply()

    assert bucket.gone == old.keys


def test_the_best_checkpoint_is_matched_by_name_and_the_report_says_why_it_stays(world, bucket):
    best, other = bucket.run(steps=(50, 500))
    last = bucket.folder("bert/checkpoint-900", trainer_files(best="/scratch/job-7/checkpoint-50"))

    report = world.apply()

    assert bucket.gone == other.keys
    assert report[best].reason != report[last].reason


@pytest.mark.parametrize("under", ["s3://ml-runs/exp/", "s3://ml-runs/exp/checkpoints/"])
def test_a_pointer_in_the_folder_above_counts_wherever_the_rules_prefix_ends(world, bucket, under):
    world.policy(prune_rule(under=[under]))
    _, other, _ = bucket.run("exp/checkpoints", (100, 200, 300))
    bucket.put("exp/trainer_state.json", trainer_state("exp/checkpoints/checkpoint-100"))

    world.apply()

    assert bucket.gone == other.keys


def test_a_trainer_state_with_pythons_nan_is_understood(world, bucket):
    _, other = bucket.run()
    state = {"best_model_checkpoint": "out/checkpoint-100", "log_history": [{"grad_norm": float("nan")}]}
    bucket.folder("bert/checkpoint-300", trainer_files() | {"trainer_state.json": json.dumps(state)})

    world.apply()

    assert bucket.gone == other.keys


def test_a_restarted_run_keeps_the_best_of_both_attempts(world, bucket):
    for step, best, age in ((8000, None, 99), (9000, 8000, 98), (100, None, 97), (200, 100, 96)):
        bucket.folder(f"bert/checkpoint-{step}", trainer_files(best and f"out/checkpoint-{best}"), f"{age}d")

    world.apply()

    assert bucket.gone == set()


@pytest.mark.parametrize("trouble", ["denied", "corrupt", "empty", "huge", "archived"])
def test_a_pointer_that_cannot_be_read_makes_its_run_unknown_and_no_other(world, bucket, trouble):
    doubtful, _ = bucket.run("doubtful")
    old, _ = bucket.run("sound")
    pointer = "doubtful/checkpoint-200/trainer_state.json"
    {
        "denied": lambda: world.aws.on("GetObject", mentioning=pointer).deny(),
        "corrupt": lambda: bucket.put(pointer, '{"best_model_checkpoint": "out/check'),
        "empty": lambda: bucket.put(pointer, ""),
        "huge": lambda: bucket.put(pointer, trainer_state() + " " * (17 << 20)),
        "archived": lambda: bucket.put(pointer, trainer_state(), storage_class="GLACIER"),
    }[trouble]()

    report = world.apply(code=None)

    assert report[doubtful].verdict == "unknown"
    assert bucket.gone == old.keys


def test_a_keep_object_spares_everything_under_it(world, bucket):
    bucket.run("papers/2025/bert")
    bucket.put("papers/.gpusweep-keep", "")
    _, unmarked, _ = bucket.run("bert", (100, 200, 300))
    bucket.put("bert/checkpoint-100/.gpusweep-keep", "")
    bucket.run("-first/bert")  # Listed before its marker.
    bucket.put("-first/-a/ckpt_1.pt", age="99d")
    bucket.put("-first/-a/ckpt_2.pt")
    bucket.put("-first/.gpusweep-keep", "")
    neighbour, _ = bucket.run("papers-old")

    world.apply()

    assert bucket.gone == keys_of(unmarked, neighbour)


@pytest.mark.parametrize("marker", [".gpusweep-keep", "papers/.gpusweep-keep"])
def test_a_keep_object_above_the_rules_prefix_counts(world, bucket, marker):
    world.policy(prune_rule(under=["s3://ml-runs/papers/2025/"]))
    bucket.run("papers/2025/bert")
    bucket.put(marker, "")

    world.apply()

    assert bucket.gone == set()


def test_a_protected_bucket_is_held_and_its_tags_attribute_the_cost(world, bucket):
    bucket.contents.tags = {"env": "prod", "team": "speech"}
    old, _ = bucket.run()

    finding = world.apply()[old]

    assert (finding.holds, finding.team, bucket.gone) == (["protected"], "speech", set())


@pytest.mark.parametrize("name", trainer_files())
def test_a_keep_tag_on_any_object_spares_its_whole_checkpoint(world, bucket, name):
    _, untagged, _ = bucket.run(steps=(100, 200, 300))
    bucket.tags(f"bert/checkpoint-100/{name}")["gpusweep:keep"] = "true"

    world.apply()

    assert bucket.gone == untagged.keys


def test_a_reply_that_ends_before_a_keep_tag_does_not_hide_it(world, bucket):
    bucket.run()
    bucket.tags("bert/checkpoint-100/trainer_state.json")["gpusweep:keep"] = "true"
    world.aws.on("GetObjectTagging").tear(before="<Tag>")

    report = world.apply(code=3)

    assert bucket.gone == set() and "ends part-way" in str(report.errors)


@pytest.mark.parametrize("action", ["GetBucketTagging", "GetObjectTagging", "GetBucketVersioning"])
def test_nothing_goes_when_a_guard_cannot_be_read(world, bucket, action):
    bucket.run()
    world.aws.on(action).deny()

    world.apply(code=3)

    assert bucket.gone == set()


def source(uri):
    return {"S3DataSource": {"S3Uri": uri, "S3DataType": "S3Prefix", "CompressionType": "None"}}


def create_model(world, name, region="us-east-1", **containers):
    world.client("sagemaker", region).create_model(ModelName=name, ExecutionRoleArn=ROLE, **containers)


def test_what_a_sagemaker_model_names_stays(world, bucket):
    world.policy(prune_rule(), regions=["us-east-1", "eu-west-1"])
    *named, unnamed, _ = bucket.run(steps=(1, 2, 3, 4, 5, 6, 70, 80))
    bucket.run("many-models")
    url, folder, extra, packaged, abroad, component = (checkpoint.id for checkpoint in named)
    package = world.client("sagemaker").create_model_package(
        ModelPackageName="approved",
        InferenceSpecification={"Containers": [{"Image": "serving:1", "ModelDataSource": source(packaged)}]},
    )
    for name, container in {
        "url": {"ModelDataUrl": f"{url}/model.safetensors"},
        "extra": {"AdditionalModelDataSources": [{"ChannelName": "draft", **source(f"{extra}/")}]},
        "packaged": {"ModelPackageName": package["ModelPackageArn"]},
        "many": {"Mode": "MultiModel", "ModelDataUrl": bucket.address("many-models/")},
        "elsewhere": {"ModelDataUrl": "s3://other-runs/bert/checkpoint-70/model.safetensors"},
    }.items():
        create_model(world, name, PrimaryContainer=container)
    create_model(world, "pipeline", Containers=[{"Image": "a:1"}, {"ModelDataSource": source(f"{folder}/")}])
    create_model(world, "abroad", "eu-west-1", PrimaryContainer={"ModelDataSource": source(f"{abroad}/")})
    world.endpoint().add_component("chat", Container={"ArtifactUrl": f"{component}/model.safetensors"})

    world.apply()

    assert bucket.gone == unnamed.keys


def test_what_an_unfinished_training_job_names_stays(world, bucket):
    jobs = world.aws.training_jobs
    jobs.pages.size = 1
    finished, _ = bucket.run("done")
    jobs.add("Completed", CheckpointConfig={"S3Uri": bucket.address("done")})
    for status in ("InProgress", "Stopping"):
        bucket.run(status)
        jobs.add(status, CheckpointConfig={"S3Uri": bucket.address(status)})
    base, unread, _ = bucket.run("base", (100, 200, 300))
    channel = {
        "ChannelName": "model",
        "DataSource": {"S3DataSource": {"S3DataType": "S3Prefix", "S3Uri": base.id}},
    }
    jobs.add("InProgress", InputDataConfig=[channel])

    world.apply()

    assert bucket.gone == keys_of(finished, unread)


@pytest.mark.parametrize("action", ["ListModels", "DescribeModel", "ListTrainingJobs"])
def test_a_failed_look_up_in_any_of_the_policys_regions_makes_the_run_unknown(world, bucket, action):
    world.policy(prune_rule(), regions=["us-east-1", "eu-west-1"])
    old, _ = bucket.run()
    create_model(world, "ranker", "eu-west-1", PrimaryContainer={"Image": "serving:1"})
    world.aws.on(action, region="eu-west-1").deny()

    assert world.apply(code=3)[old].verdict == "unknown"
    assert bucket.gone == set()


def test_narrowing_a_sweep_to_one_region_hides_no_other_regions_models(world, bucket):
    world.policy(prune_rule(), regions=["us-east-1", "eu-west-1"])
    old, _ = bucket.run()
    create_model(world, "abroad", "eu-west-1", PrimaryContainer={"ModelDataSource": source(f"{old.id}/")})

    assert world.apply("--region", "us-east-1")[old].verdict == "clear"
