"""Log files as a source: `local` for this machine's, and `remote` for those on HDFS."""
