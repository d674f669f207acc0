"""Packaging. The checkout's generically named folders go into the wheel under our own names."""

from setuptools import find_packages, setup

RENAMED = {"fraud_ip_producer": "producer", "fraud_ip.hive": "hive", "fraud_ip.conf": "conf"}

setup(
    packages=[*find_packages(include=["fraud_ip", "fraud_ip.*"]), *RENAMED],
    package_dir=RENAMED,
    package_data={
        "": [
            "*.conf",
            "systemd/*",
            "*.hql",
            "queries/*.hql",
            "locks/*",
            "*.java",
            "*.lock",
            "*.log",
            "*.properties",
            "*.yaml",
            "*.html",
            "*.css",
            "*.js",
            "Caddyfile",
            "templates/*",
            "static/*",
            "py.typed",
        ],
    },
)
