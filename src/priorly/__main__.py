from priorly.cli import main

main()
