"""Runs `fraud-ip` as a release whose fraudips lacked its last column would."""

from dataclasses import replace

from fraud_ip.cli.main import main
from fraud_ip.tables.definitions import DEFINITIONS

if __name__ == "__main__":
    fraud = DEFINITIONS["fraudips"]
    DEFINITIONS["fraudips"] = replace(fraud, columns=fraud.columns[:-1])
    main()
