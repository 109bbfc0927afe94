"""`--fix`: the edits that are certain, for the present Airflow or for the target of an upgrade."""
