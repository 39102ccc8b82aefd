from gputui.cli.main import main

main()
