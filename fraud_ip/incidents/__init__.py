"""Incidents: something is wrong with a site as a whole, though no single address stands out.

1. Workers take `samples` of each host's minutes. They merge to the same, however lines are batched.
2. Once a minute is over, its samples become `figures`, which are kept by the day.
3. Earlier days give the `usual` ones, and `spells` are the minutes that are far above those.
4. Spells open or prolong an `incident`.

A late line changes its minute's figures, and that day is judged again. All of this is pure, and
`fraud_ip.pipeline.watch` keeps the files.
"""
