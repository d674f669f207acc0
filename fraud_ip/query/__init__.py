"""One SQL, two engines. Questions are written in Spark SQL; DuckDB answers them on local tables."""
