from deixis.apps.cli import main

main()
