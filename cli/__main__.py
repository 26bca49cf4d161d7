from .commands import main

main(prog_name="rewardhost")
