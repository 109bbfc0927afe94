"""The kinds of setting that any Airflow takes over REST. `up` has a list of its own, for its stand-ins."""
