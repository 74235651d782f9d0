"""Checks the XML on standard input against one of Malmo's schemas. Runs on Python 3.10."""

import os
import sys
from pathlib import Path

import malmo  # noqa: F401 (it sets MALMO_XSD_PATH)
import xmlschema

if __name__ == "__main__":
    schema = xmlschema.XMLSchema(Path(os.environ["MALMO_XSD_PATH"], sys.argv[1]), allow="local")
    print("".join(error.reason for error in schema.iter_errors(sys.stdin.read())))
