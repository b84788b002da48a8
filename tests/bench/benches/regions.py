"""17 regions of which 16 are empty, beside the one alone."""

from rules import IDLE_ORPHANED_AND_STALE, OTHER_SPEND, policy

from .setting import Setting


def run(setting: Setting) -> None:
    estate = setting.mixed_estate(100)
    rules = (*IDLE_ORPHANED_AND_STALE, OTHER_SPEND)
    # Waiting on the one region's throttles would hide the time that the others take.
    one, every = (
        setting.checked_dry_run(estate, text, rate_limits=False, repeats=setting.repeats)
        for text in (policy(*rules), policy(*rules, regions="all"))
    )
    setting.board.figures({"1 region": one, "17 regions": every})
    setting.board.target("added by the empty regions", every.seconds - one.seconds, 1, " s")
