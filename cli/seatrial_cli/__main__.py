from seatrial_cli.main import main

main()
