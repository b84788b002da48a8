"""EC2 Auto Scaling: steady groups with no lifecycle hooks. Every other one is behind a load balancer."""

from .estate import DAY, GROUP_SIZE, SHAPES, Estate, group_name, has_load_balancer, instance_id, iso
from .wire import Call, Operations, Reply, Unsupported


def target_group(group: int) -> str:
    return f"targetgroup/{group_name(group)}"


class AutoScaling:
    def __init__(self, estate: Estate) -> None:
        self._estate = estate

    def operations(self) -> Operations:
        return {
            "DescribeAutoScalingGroups": self._groups,
            "DescribeLifecycleHooks": lambda call: call.result("<LifecycleHooks/>"),
        }

    def _groups(self, call: Call) -> Reply:
        if call.members("AutoScalingGroupNames.member"):
            raise Unsupported("a list of names")
        page, token = call.page(self._estate.seen_from(call.region).groups, 50, 1, 100, size_key="MaxRecords")
        groups = "".join(self._group(call, number) for number in page)
        more = f"<NextToken>{token}</NextToken>" if token else ""
        return call.result(f"<AutoScalingGroups>{groups}</AutoScalingGroups>{more}")

    def _group(self, call: Call, number: int) -> str:
        members = "".join(
            f"<member><InstanceId>{instance_id(member)}</InstanceId>"
            f"<InstanceType>{SHAPES[self._estate.fleet[member]].name}</InstanceType>"
            "<AvailabilityZone>us-east-1a</AvailabilityZone><LifecycleState>InService</LifecycleState>"
            "<HealthStatus>Healthy</HealthStatus><ProtectedFromScaleIn>false</ProtectedFromScaleIn></member>"
            for member in self._estate.members_of(number)
        )
        arn = f"arn:aws:elasticloadbalancing:{call.region}:{call.account}:{target_group(number)}"
        return (
            f"<member><AutoScalingGroupName>{group_name(number)}</AutoScalingGroupName>"
            f"<MinSize>1</MinSize><MaxSize>{2 * GROUP_SIZE}</MaxSize>"
            f"<DesiredCapacity>{GROUP_SIZE}</DesiredCapacity>"
            f"<CreatedTime>{iso(self._estate.made_at - 90 * DAY)}</CreatedTime>"
            f"<Instances>{members}</Instances>"
            f"<TargetGroupARNs>{f'<member>{arn}</member>' * has_load_balancer(number)}</TargetGroupARNs>"
            f"<Tags><member><Key>team</Key><Value>team-{number % 12}</Value></member></Tags></member>"
        )
