"""The static DAG rules. catalog/data/rules.yaml describes each."""
