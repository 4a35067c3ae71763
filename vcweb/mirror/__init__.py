"""The cluster and the latest report, in the database. It can be dropped and rebuilt."""
