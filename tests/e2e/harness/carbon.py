"""Cloud Carbon Footprint's method, worked out apart from gpusweep's code and its bundled coefficients."""

MONTH = 730  # Hours.
PUE = 1.135
GRID = {"us-east-1": 0.379069, "us-west-2": 0.322167, "eu-west-1": 0.2786, "eu-north-1": 0.0088}  # kg a kWh.

# Watts at rest and at full use.
VCPU, A10G = (0.74, 3.5), (18, 153)
RAM_WATTS_A_GB = 0.392
SSD_WATTS_A_TB, HDD_WATTS_A_TB = 1.2, 0.65


def watts(part: tuple[float, float], percent: float) -> float:
    rest, full = part
    return rest + (full - rest) * percent / 100


def host_watts(vcpus: int, ram_gib: float, cpu_percent: float) -> float:
    return vcpus * watts(VCPU, cpu_percent) + ram_gib * RAM_WATTS_A_GB


def kwh(watts: float, hours: float = MONTH) -> float:
    return watts * hours / 1000 * PUE
