"""The part of cudaguard that runs inside a Python program, from its first use of CUDA on."""

SERVICES: int  # The address of the core library's table of functions, set before this file runs.


def start(pools: str, inline_checks: bool) -> None:
    """Patches each framework as soon as it is imported."""
    from . import backward, import_watch, line_info, pool_splitting, pool_tracking

    import_watch.apply(backward.PATCHES)
    if inline_checks:
        import_watch.apply(line_info.PATCHES)
    if pools != "off":
        import_watch.apply(pool_tracking.PATCHES)
    if pools == "split":
        import_watch.apply(pool_splitting.PATCHES)
