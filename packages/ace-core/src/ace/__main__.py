from ace.cli import main

main()
