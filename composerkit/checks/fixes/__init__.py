"""The edits that are certain to keep a project doing what it did on a newer Airflow. They write nothing."""
