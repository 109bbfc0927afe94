"""What differs between Airflow 2 and 3."""

import airflow

IS_AIRFLOW_2 = airflow.__version__.startswith("2.")
IS_AIRFLOW_3 = not IS_AIRFLOW_2
# Airflow lists these among the context's keys, but only callbacks and emails get them.
AFTER_A_FAILURE = {"exception", "reason", "try_number"}
_A_DATE = "a date worked out from `logical_date` or `data_interval_end`"
# The keys that Airflow 3 took out of the context, each with what to use in code, and in a template if anything does.
REMOVED_KEYS = {
    "execution_date": ("`logical_date`", "logical_date"),
    "next_execution_date": ("`data_interval_end`", "data_interval_end"),
    "next_ds": (_A_DATE, "data_interval_end | ds"),
    "next_ds_nodash": (_A_DATE, "data_interval_end | ds_nodash"),
    "prev_execution_date": ("`prev_data_interval_start_success`", ""),
    "prev_execution_date_success": ("`prev_data_interval_start_success`", "prev_data_interval_start_success"),
    "prev_ds": (_A_DATE, ""),
    "prev_ds_nodash": (_A_DATE, ""),
    "yesterday_ds": (_A_DATE, "macros.ds_add(ds, -1)"),
    "yesterday_ds_nodash": (_A_DATE, "macros.ds_add(ds, -1) | replace('-', '')"),
    "tomorrow_ds": (_A_DATE, "macros.ds_add(ds, 1)"),
    "tomorrow_ds_nodash": (_A_DATE, "macros.ds_add(ds, 1) | replace('-', '')"),
    "triggering_dataset_events": ("`triggering_asset_events`", "triggering_asset_events"),
    "conf": ("`dag_run.conf`, or `airflow.configuration.conf`", ""),
}
