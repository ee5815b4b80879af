from soilfuse_daemon.cli import main

main()
