from ratoon_cli.main import main

main()
