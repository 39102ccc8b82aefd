from gputui.cli.entry import main

main()
