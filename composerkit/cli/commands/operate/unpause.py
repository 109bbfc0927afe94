from composerkit.cli.commands.operate.pause import pausing

command = pausing("unpause", "Unpause DAGs, which starts their schedules.", paused=False)
