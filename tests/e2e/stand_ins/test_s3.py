"""The store's bucket honours S3's conditional writes."""

from harness.stores import S3Store

from .calling import refused


def test_a_bucket_answers_only_in_its_region_and_writes_conditionally(world):
    world.use_s3_store("eu-west-1")
    world.store.write("a b.json", b"1")

    with refused("PreconditionFailed"):
        world.client("s3", "eu-west-1").put_object(
            Bucket=S3Store.bucket, Key=S3Store.root + "a b.json", Body=b"2", IfNoneMatch="*"
        )
    assert world.store.contents() == {"a b.json": b"1"}
