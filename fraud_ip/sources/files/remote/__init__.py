"""Scans files on HDFS. Spark's executors read them, and the driver sees only what they found.

1. Each large plain file is cut into pieces that end with a line. Any other file is one piece.
2. A survey gives each piece's lines, size, CRC and last W3C header, and each file's first bytes.
3. With those the driver recognises each file, by the code of the local scan. Only a file that has
   grown, or may be a shorter copy, takes a Spark job of its own.
4. The pieces with new lines are read again, detected and staged, and committed a batch at a time.
   A piece that is no longer as surveyed fails its batch.
"""
