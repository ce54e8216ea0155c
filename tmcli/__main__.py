from tmcli.cli.app import main

main()
