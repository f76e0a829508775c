"""Runs the programs of tests/driver_scenarios over the stand-in driver."""

from harness import BUILD, EXIT_ON_ERROR, REPOSITORY, passes_through, run_on_stand_in

PROGRAM = BUILD / "programs" / "driver_scenarios"
SOURCES = sorted((REPOSITORY / "tests" / "driver_scenarios").glob("*.cc"))
TIERS = {"guarded": "", "packed": "guard_budget=0", "native": "allocator=native"}


def run(name, options="", program=PROGRAM, **env):
    return run_on_stand_in([program, name], options, env)


def reaches(stack, mark):
    (source,) = [s for s in SOURCES if f"// {mark}\n" in s.read_text()]
    return passes_through(stack, source, mark)


def caught(name, kind, options="", program=PROGRAM, **env):
    result = run(name, options, program, **env)
    finding = result.only(kind)
    assert result.status == EXIT_ON_ERROR, result.stdout
    assert reaches(finding["stack"], name), result.stderr
    return finding
