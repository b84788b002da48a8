"""What the invented account holds, and what a correct sweep must find in it."""

import time
from dataclasses import dataclass, field, replace
from enum import Enum, auto

ACCOUNT = "123456789012"
HOME_REGION = "us-east-1"
CHECKPOINT_BUCKET = "ml-runs"
STATE_BUCKET = "gpusweep-state"
HOUR = 3600
DAY = 24 * HOUR

#: The GPUs of each ten instances.
MIX = (1, 1, 1, 1, 1, 1, 1, 4, 4, 8)
KEEP_LAST = 3
GROUP_SIZE = 5


@dataclass(frozen=True)
class Shape:
    name: str
    vcpus: int
    ram_gib: int
    disk_gb: int
    hourly_usd: float


#: By their GPUs. A cheap family is the hardest on a cost that is measured as a share of the fleet's.
SHAPES = {
    1: Shape("g4dn.xlarge", 4, 16, 125, 0.526),
    4: Shape("g4dn.12xlarge", 48, 192, 900, 3.912),
    8: Shape("g4dn.metal", 96, 384, 1800, 7.824),
}


class Role(Enum):
    BUSY = auto()
    #: Only its last GPU worked, and only once, three hours ago.
    BURST = auto()
    IDLE = auto()
    # These have idle GPUs too, and each needs a different check to be left running.
    BUSY_CPU = auto()
    BUSY_NETWORK = auto()
    STOP_PROTECTED = auto()
    JUST_STARTED = auto()


#: Of each twenty instances whose GPUs are idle.
DECOYS = {3: Role.BUSY_CPU, 7: Role.BUSY_NETWORK, 11: Role.STOP_PROTECTED, 15: Role.JUST_STARTED}


def role_of(instance: int) -> Role:
    """One in each ten is idle, at a place that moves so that every size has its share."""
    group, place = divmod(instance, 10)
    if place == group % 10:
        return DECOYS.get(group % 20, Role.IDLE)
    return Role.BURST if place == (group + 5) % 10 else Role.BUSY


def fleet_of_instances(count: int) -> tuple[int, ...]:
    return tuple(MIX[instance % len(MIX)] for instance in range(count))


def fleet_of_gpus(count: int) -> tuple[int, ...]:
    whole, rest = divmod(count, sum(MIX))
    return MIX * whole + (1,) * rest


def instance_id(instance: int) -> str:
    return f"i-{instance:017x}"


def volume_id(volume: int) -> str:
    return f"vol-{volume:017x}"


def endpoint_name(endpoint: int) -> str:
    return f"model-{endpoint:017x}"


def group_name(group: int) -> str:
    return f"serving-{group:017x}"


def notebook_name(notebook: int) -> str:
    return f"notebook-{notebook:017x}"


def number_in(name: str) -> int:
    """Undoes the five above."""
    return int(name.rpartition("-")[2], 16)


def private_address(instance: int) -> str:
    return f"10.{instance >> 16}.{instance >> 8 & 255}.{instance & 255}"


def host_name(instance: int) -> str:
    return f"ip-{private_address(instance).replace('.', '-')}"


def is_attached(volume: int) -> bool:
    return volume % 2 == 0


def was_just_detached(volume: int) -> bool:
    return volume % 10 == 9


def takes_requests(endpoint: int) -> bool:
    return endpoint % 10 != 0


def has_load_balancer(group: int) -> bool:
    return group % 2 == 0


def is_in_use(notebook: int) -> bool:
    return notebook % 10 != 0


@dataclass(frozen=True)
class Estate:
    """All of it is in the home region. Every account that is asked holds the same."""

    #: Each instance's number of GPUs.
    fleet: tuple[int, ...] = ()
    #: Their members are the last of the fleet.
    groups: int = 0
    #: Each has one GPU, and runs gpusweep-agent.
    notebooks: int = 0
    endpoints: int = 0
    volumes: int = 0
    training_runs: int = 0
    steps_a_run: int = 20
    objects_a_step: int = 100
    #: Whether its instances run the CloudWatch agent.
    has_agent: bool = True
    #: Whether the CloudWatch agent also publishes each metric by InstanceId alone.
    roll_up: bool = True
    made_at: int = field(default_factory=lambda: int(time.time()))

    @property
    def checkpoints(self) -> int:
        return self.training_runs * self.steps_a_run

    @property
    def objects(self) -> int:
        return self.checkpoints * self.objects_a_step

    @property
    def lone_instances(self) -> int:
        return len(self.fleet) - self.groups * GROUP_SIZE

    def with_groups(self, count: int) -> "Estate":
        members = tuple(gpus for gpus in fleet_of_instances(count) for _ in range(GROUP_SIZE))
        return replace(self, fleet=self.fleet[: self.lone_instances] + members, groups=count)

    def members_of(self, group: int) -> range:
        first = self.lone_instances + group * GROUP_SIZE
        return range(first, first + GROUP_SIZE)

    def group_of(self, instance: int) -> int | None:
        return None if instance < self.lone_instances else (instance - self.lone_instances) // GROUP_SIZE

    def role(self, instance: int) -> Role:
        """The members of a group all do the same."""
        group = self.group_of(instance)
        return role_of(instance if group is None else group)

    def launched_at(self, instance: int) -> int:
        return self.made_at - (HOUR if self.role(instance) is Role.JUST_STARTED else 90 * DAY)

    def checkpoint_folder(self, checkpoint: int) -> str:
        run, step = divmod(checkpoint, self.steps_a_run)
        return f"team-{run // 50:04}/pretraining-run-{run:06}/step-{step:07}"

    def resources(self) -> int:
        return (
            self.lone_instances
            + self.groups
            + self.notebooks
            + self.endpoints
            + self.volumes
            + self.checkpoints
        )

    def instances_to_stop(self) -> set[str]:
        return {instance_id(n) for n in range(self.lone_instances) if role_of(n) is Role.IDLE}

    def to_flag(self) -> set[str]:
        """What the idle, orphaned and stale rules must flag, whether or not a guard then holds it."""
        unflagged = (Role.BUSY, Role.BURST, Role.JUST_STARTED)
        return {
            *(instance_id(n) for n in range(self.lone_instances) if role_of(n) not in unflagged),
            *(group_name(n) for n in range(self.groups) if role_of(n) not in unflagged),
            *(notebook_name(n) for n in range(self.notebooks) if not is_in_use(n)),
            *(endpoint_name(n) for n in range(self.endpoints) if not takes_requests(n)),
            *(volume_id(n) for n in range(self.volumes) if not is_attached(n) and not was_just_detached(n)),
            *(
                f"s3://{CHECKPOINT_BUCKET}/{self.checkpoint_folder(n)}"
                for n in range(self.checkpoints)
                if n % self.steps_a_run < self.steps_a_run - KEEP_LAST
            ),
        }

    def seen_from(self, region: str) -> "Estate":
        return self if region == HOME_REGION else Estate()


def iso(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))
