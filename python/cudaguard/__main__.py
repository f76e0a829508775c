from .launcher import run_script

run_script()
