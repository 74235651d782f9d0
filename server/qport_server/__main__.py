from qport_server.cli import main

main(prog_name="qport-server")
