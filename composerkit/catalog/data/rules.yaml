# Every rule that a finding can name. `check --explain` prints an entry, and scripts/write_reference.py writes
# docs/reference/rules.md from this file. The texts are Markdown, and their links start at docs/reference/.

- title: Reading a definition
  introduction: These rules are about the files under `environments/`, and the files that they name.
  rules:
    - id: invalid-yaml
      level: error
      finds: >-
        The file is not one YAML map, uses a YAML tag, or is too large. A file may be 50 levels deep, and hold 200,000
        values and 10 million characters with its aliases written out.
      fix: Correct the line that the message names.
    - id: unreadable-file
      level: error
      finds: >-
        A file or folder cannot be read. A definition, or a file that it names, must also be UTF-8 and at most 5 MB,
        although requirements may be UTF-16 or UTF-32. In a source, an unreadable file would be taken for a deleted one.
      fix: Correct the permissions, save the file as UTF-8, or exclude it.
    - id: missing-file
      level: error
      finds: The definition or the requirements name a file that does not exist.
      fix: Correct the path.
    - id: duplicate-environment
      level: error
      finds: Two files define an environment of the same name.
      fix: Keep one of them.
    - id: duplicate-key
      level: error
      finds: A key is written twice, so one of its values would be lost.
      fix: Keep one of them.
    - id: unknown-key
      level: error
      finds: A definition has no such key. A misspelt `protected`, for example, would protect nothing.
      fix: Correct the spelling. If the key is your own, start its name with `x-`.
    - id: missing-key
      level: error
      finds: A required key is neither in the environment's file nor in `base.yaml`.
      fix: Add the key.
    - id: conflicting-keys
      level: error
      finds: >-
        Two keys exclude each other. These pairs are `image` and `airflow`, `airflow` and `composer`, and a generator's
        `parameters` and `variable`.
      fix: Keep one of them.
    - id: wrong-type
      level: error
      finds: The value is of the wrong kind, such as a list where a map belongs.
      fix: Write what the message asks for.
    - id: invalid-value
      level: error
      finds: >-
        `airflow_url` is not a plain address without a login, or `retention.releases` is less than 1.
      fix: Write what the message asks for.
    - id: invalid-owner
      level: error
      finds: The owner's name cannot be used as part of an object's name in the bucket.
      fix: Use lowercase letters, digits, `-` and `_`.
    - id: invalid-bucket
      level: error
      finds: >-
        It is not clear whether a bucket or a folder is meant. Or the URL has a path, or belongs to another store, such
        as `s3://`.
      fix: Write `gs://NAME` or `./NAME`.
    - id: invalid-image
      level: error
      finds: The value is not a Composer 2 or 3 image, or not a whole Airflow version.
      fix: Write the full id or version.
    - id: invalid-source
      level: error
      finds: A source's `to` is outside `dags`, `plugins` and `data`, or its `from` is an absolute path.
      fix: Correct the path.
    - id: invalid-reference
      level: error
      finds: >-
        A `${env:NAME}` reference is misspelt, or is in a key whose value gets printed and stored. References work in
        `overrides`, `env`, `variables`, `connections`, `stand_ins` and their files.
      fix: Correct the reference, or write the value itself.
    - id: invalid-env-file
      level: error
      finds: A line of a dotenv file is not `NAME=value`.
      fix: Correct the line.
    - id: invalid-variables-file
      level: error
      finds: A file of Variables does not hold one JSON object.
      fix: Correct the file.
    - id: empty-value
      level: warning
      finds: >-
        `NAME:` with nothing after it sets nothing.
      fix: Write `""` for an empty value, or `null` to remove the setting.
    - id: unexpanded-value
      level: warning
      finds: A dotenv file uses `$NAME` or `${NAME}`. Other tools expand those, but composerkit does not.
      fix: Write the value, or `${env:NAME}`.
    - id: shared-destination
      level: warning
      finds: Two environments of one owner deploy to the same place, so each would undo the other's deploys.
      fix: Give each its own bucket.
    - id: unknown-rule
      level: warning
      finds: A `silence` entry or an ignore comment names a rule that does not exist, so it silences nothing.
      fix: Correct the name, or remove it.

- title: Read-only options and variables
  introduction: >-
    An option counts however you write it: in any letter case, as a flat key, as an `AIRFLOW__` variable, under an old
    name, or with `_cmd` or `_secret` at its end. The exception is `smtp.smtp_password`, for which Google recommends
    those two endings.
  rules:
    - id: blocked-option
      level: error
      finds: Composer does not allow this option on this image, and would refuse it only after a long wait.
      fix: Remove the option.
    - id: renamed-blocked-option
      level: warning
      finds: Composer blocks this option under its old name, although its list lacks the new one.
      fix: Remove the option.
    - id: option-range
      level: error or warning
      finds: >-
        The value is outside the range that Composer 3 allows for the option. It is a warning where it is unclear
        whether Composer checks that spelling or that limit.
      fix: Choose a value in the range.
    - id: read-only-option
      level: error
      finds: >-
        `read_only` in `base.yaml` lists the option, or composerkit sets it itself on plain Airflow.
      fix: Remove the option, or change it in `base.yaml`.
    - id: reserved-variable
      level: error
      finds: >-
        Composer sets this environment variable itself. On plain Airflow, `AIRFLOW_HOME` and `AIRFLOW_CONFIG` are
        reserved.
      fix: Rename the variable.
    - id: option-in-env
      level: error or warning
      finds: >-
        An Airflow option is set as an `AIRFLOW__SECTION__OPTION` variable, which Composer refuses. It is a warning on
        plain Airflow.
      fix: Move it to `overrides`.
    - id: invalid-variable-name
      level: error
      finds: A shell cannot hold an environment variable of this name.
      fix: Use letters, digits and `_`.
    - id: undeliverable-name
      level: error or warning
      finds: >-
        Self-hosted workers get their settings as environment variables. This name cannot be one, because it has a
        character such as a hyphen or a dot, or because two names become the same, as `key` and `KEY` do. It is a
        warning for a name that a shell keeps for itself, such as `UID`.
      fix: Rename the setting, or keep only one.
    - id: undeliverable-value
      level: error or warning
      finds: >-
        The value cannot reach a self-hosted worker as an environment variable. It holds a NUL character, it is over
        131,071 bytes with its name, or all settings together are over 1.5 MB.
      fix: Ship the value as a file.
  notes: |-
    On plain Airflow, composerkit sets `core.dags_folder`, `core.plugins_folder`,
    `dag_processor.dag_bundle_config_list`, `logging.base_log_folder`, `logging.logging_config_class` and the
    section `composerkit`.

    Composer and `up` keep Airflow Variables in the database, where any name or size works. For a Variable, the two
    `undeliverable` rules therefore only warn if the bucket is under `.composerkit/`, or if it is a folder and the
    definition has an `image` and no `airflow_url`. If both are true, they report nothing.

- title: Airflow's options
  introduction: These rules compare `overrides` with the options that the environment's version of Airflow really reads.
  rules:
    - id: invalid-option-name
      level: error
      finds: The name cannot be sent. Composer, for example, takes no section with a dot in its name.
      fix: Correct the name.
    - id: option-type
      level: error or warning
      finds: >-
        Airflow cannot read the value and would stop, as with `on` for a boolean or `debug` for a log level. It is a
        warning for an empty value, or for a version of Airflow that composerkit does not know.
      fix: Correct the value.
    - id: moved-option
      level: warning
      finds: The option has a new name. The old one is deprecated, or is already ignored.
      fix: Use the name in the message.
    - id: conflicting-options
      level: error
      finds: The old and the new name of one option have different values.
      fix: Keep the new name.
    - id: removed-option
      level: warning
      finds: This version of Airflow ignores the option, as it does `store_serialized_dags`.
      fix: Remove the option.
    - id: unknown-option
      level: warning
      finds: >-
        Airflow has no such option, and neither it nor Composer would tell you. This also covers entries of `read_only`.
        A package's own section, such as `cosmos`, is not checked.
      fix: Correct the spelling. If a plugin reads the option, silence the warning.

- title: Secrets and production settings
  introduction: These rules find settings that work, but that leak a secret or cause trouble in production.
  rules:
    - id: ignored-value
      level: error
      finds: >-
        A value comes from a file that git ignores or that is outside the repository, and it would be stored in the
        bucket for self-hosted workers. Or `generate` would write it into a DAG file, or such a requirements file holds
        a URL.
      fix: Write `${env:NAME}`. If the value is not a secret, move it to a committed file.
    - id: secret-in-clear
      level: warning
      finds: A value looks like a secret, and everyone who can read the repository has it.
      fix: Use Secret Manager or `${env:NAME}`.
    - id: secret-in-composer
      level: warning
      finds: >-
        A secret would be stored in Composer. It shows environment variables and overrides to every viewer, and its
        snapshots hold the connections.
      fix: Use Secret Manager, through `secrets.backend`.
    - id: dotenv-not-used
      level: warning
      finds: The project's `.env` is not used, because git does not ignore it or because a line cannot be read.
      fix: Add it to `.gitignore`, or correct the line.
    - id: invalid-pool
      level: error
      finds: Airflow's API cannot take the pool's name or its number of slots.
      fix: Correct the pool.
    - id: invalid-connection
      level: error
      finds: Airflow's API cannot take the connection's id or one of its fields.
      fix: Correct the connection.
    - id: development-setup
      level: warning
      finds: A protected, self-hosted environment uses SQLite or the SequentialExecutor.
      fix: Use PostgreSQL and another executor.
    - id: no-remote-logs
      level: warning
      finds: There are several workers and no central place for logs, so a task's log is lost with its worker.
      fix: Set `logging`, or turn on Airflow's remote logging.
    - id: unverified-tls
      level: warning
      finds: >-
        `ssl_context: none` accepts any certificate.
      fix: Set it to `default`.
    - id: unsafe-deserialization
      level: warning
      finds: XComs are pickled or can hold any class, so reading one can run code that its writer chose.
      fix: Turn the option off.
    - id: connection-testing
      level: warning
      finds: Testing connections in the UI lets users run a hook's code on the web server.
      fix: Set the option to `Disabled`.
    - id: old-celery-app
      level: warning
      finds: The option names Celery's app in its old place. It has moved to the Celery provider.
      fix: Remove the option.
    - id: harmful-option
      level: warning
      finds: The option is accepted, but it stops task logs or the REST API from working.
      fix: Remove the option.
    - id: unsupported-image
      level: warning
      finds: >-
        Google supports an image for 12 months, and this one is past that. To check against another day, set
        `COMPOSERKIT_TODAY=YYYY-MM-DD`.
      fix: Upgrade with `env upgrade`.
    - id: unknown-version
      level: warning
      finds: >-
        composerkit does not know this image or version of Airflow. It uses the rules of the nearest one, and cannot
        tell when support ends.
      fix: Check the spelling. If the version is new, upgrade composerkit.

- title: The composer block
  introduction: >-
    These rules follow Google's published guides and API description, and Composer itself has the last word. With
    `managed: false` nothing is sent to Composer, so all of them but `invalid-name` are only warnings.
  rules:
    - id: invalid-name
      level: error
      finds: The environment's name, project, region or service account is not one that can exist.
      fix: Correct it.
    - id: invalid-workload
      level: error or warning
      finds: >-
        Composer does not offer this count, CPU, memory or storage, or the memory does not fit the CPU. It is a warning
        for a web server with less than 3 GB on an image that needs that much.
      fix: Choose from the range in the message.
    - id: invalid-resilience
      level: error
      finds: >-
        High resilience needs 2 schedulers, and at least 2 workers, DAG processors and, if there are any, triggerers. On
        Composer 2 it also needs a private IP.
      fix: Raise the count.
    - id: invalid-mode
      level: error
      finds: Development mode needs Airflow 3, the small size, standard resilience and no `workloads`.
      fix: Remove the mode, or the key that does not fit it.
    - id: invalid-network
      level: error
      finds: >-
        A key is only for Composer 3, `network` or `subnetwork` is given without the other, `internal_range` is not a
        /20, or a range or tag is malformed.
      fix: Correct the key that the message names.
    - id: invalid-retention
      level: error
      finds: Only Composer 3 deletes the history of runs, and only after 30 to 730 days.
      fix: Choose a number in that range, or write 0.
    - id: invalid-key
      level: error
      finds: >-
        `kms_key` is not the resource name of a key in the environment's region.
      fix: Correct the name.
    - id: invalid-maintenance
      level: error
      finds: A maintenance window is shorter than 4 hours, or the windows give less than 12 hours a week.
      fix: Add days or hours.
    - id: invalid-snapshots
      level: error
      finds: Scheduled snapshots need a `gs://` location, a cron schedule, and a fixed offset as their time zone.
      fix: Correct the key that the message names.
    - id: invalid-label
      level: error
      finds: There are more than 64 labels, or one has other characters than lowercase letters, digits, `_` and `-`.
      fix: Correct the labels.

- title: Requirements
  introduction: >-
    The plain check reads the requirements. `check --deep` also resolves them, and so does `env apply` when packages
    change. A result without errors is kept for the day, unless the requirements or the image change. `deploy` always
    asks the index.
  rules:
    - id: invalid-requirement
      level: error
      finds: pip cannot read the line, or a file includes itself.
      fix: Correct the line.
    - id: credential-in-requirements
      level: error
      finds: A line holds a credential, and the requirements are stored in the bucket.
      fix: Write `${NAME}`, or name the index in `pip_conf`.
    - id: unsupported-requirement
      level: error or warning
      finds: >-
        Composer takes no URL, path or index option. A self-hosted worker has no checkout, so it cannot install `-e`, a
        relative path that the release lacks, or a package with an option other than `--hash`. On plain Airflow it is a
        warning for an absolute path, and for any path if the bucket is under `.composerkit/`.
      fix: Publish the package to an index, and name that in `pip_conf`.
    - id: ignored-pip-option
      level: warning
      finds: Composer takes only names and versions, so `--hash` or a remote `-c` does nothing.
      fix: Remove the option.
    - id: package-conflict
      level: error or warning
      finds: >-
        Two lines exclude each other, a line asks for another Airflow, or a requirement breaks a package of the image.
        That last case is a warning if composerkit lacks the image's own list of packages.
      fix: Change the pin that the message names.
    - id: replaced-package
      level: warning
      finds: A requirement replaces a package of the image, although no conflict can be seen.
      fix: Prefer the image's version.
    - id: invalid-image-packages
      level: error or warning
      finds: >-
        `image_packages` is not a list of packages. It is a warning if the list is that of another version of Airflow,
        and so is not used.
      fix: Write the file again with `env packages`.
    - id: unchecked-packages
      level: warning
      finds: >-
        The requirements were not resolved, because there is no list of the image's packages or the index did not
        answer.
      fix: >-
        Save [the image's packages](../guides/set-up/environments.md#requirements), or check the network and `pip_conf`.
  notes: |-
    Composer runs `pip install -r` on top of the image, and then `pip check`. composerkit imitates that with uv and the
    index in `pip_conf`, without installing anything. It keeps the image's versions wherever they fit, and then asks
    whether any package of the image objects to one that changed. On plain Airflow, it resolves the requirements beside
    that version of Airflow.

    A pass is no guarantee, because Google's build of Airflow has pins that the published package lacks. A listed
    package that no index has, such as one of Google's own, is left out of the check. If a package has only a source
    archive, uv may run its build code to learn its dependencies.

- title: Sources
  introduction: >-
    `check` and `sync` report these before anything is written.
    [Choosing the files to deploy](../guides/set-up/sources.md) explains sources.
  rules:
    - id: missing-source
      level: error
      finds: A source's `from` does not exist, so a deploy would delete its live files.
      fix: Correct `from`, or run the step that builds it.
    - id: empty-source
      level: error
      finds: A source selects no file, so a deploy would delete its live files.
      fix: Check `from`, `include`, `exclude` and `built`, or remove the source.
    - id: source-outside-project
      level: error
      finds: >-
        `from` leads out of the project, so the release would depend on the machine that makes it.
      fix: Move the files into the project, or move `environments/` up.
    - id: bad-pattern
      level: error
      finds: A pattern is not valid gitignore syntax.
      fix: Correct it, and separate folders with `/`.
    - id: private-key
      level: error
      finds: A file holds a private key. Everyone who can read the bucket would get it, and old releases would keep it.
      fix: >-
        Move the key to a secrets backend, or exclude the file. To deploy it all the same, name it in `include` or
        `from`.
    - id: dangling-link
      level: error
      finds: A symbolic link's target does not exist.
      fix: Correct, remove or exclude the link.
    - id: looping-link
      level: error
      finds: A symbolic link leads to itself, or to a folder above it.
      fix: Remove or exclude the link.
    - id: escaping-link
      level: error
      finds: A symbolic link leads out of the project, so it could publish any file on the machine.
      fix: Copy the target into the project, or exclude the link.
    - id: special-file
      level: error
      finds: The file is a pipe, a socket or a device, which has no content to deploy.
      fix: Remove or exclude it.
    - id: source-clash
      level: error
      finds: Two files would get the same name in the bucket.
      fix: Exclude one, or change `to`.
    - id: file-folder-clash
      level: error
      finds: One name would be both a file and a folder, which a worker's disk cannot hold.
      fix: Rename one, or change `to`.
    - id: bad-name
      level: error
      finds: >-
        The name is not UTF-8, holds a control character such as a line break, or is too long. A name in the bucket may
        have 1,024 bytes, and 255 between two slashes.
      fix: Rename or exclude the file.
    - id: too-many-files
      level: error
      finds: The sources have more than 100,000 files, or more than 100 levels of folders.
      fix: Exclude what Airflow does not need.
    - id: bucket-in-sources
      level: error
      finds: >-
        A local bucket is inside a source, or holds one, so a sync would copy it into itself. Only `sync` and `deploy`
        report this.
      fix: Put the bucket under `.composerkit/`.
    - id: case-clash
      level: warning
      finds: >-
        Two names differ only in letter case, or in how an accent is encoded. macOS and Windows would keep only one of
        them.
      fix: Rename one.
    - id: monitoring-dag
      level: warning
      finds: >-
        `dags/airflow_monitoring.py` belongs to Composer, so composerkit never writes or deletes it.
      fix: Delete or exclude your copy.

- title: The text of DAG files
  introduction: >-
    These rules need no Airflow. They cover the files that Airflow loads, after `.airflowignore` and safe mode, and all
    that those files import. They follow import aliases, constants and calls into your other modules. Where the text
    leaves doubt, they report nothing.
  rules:
    - id: syntax-error
      level: error or warning
      finds: >-
        The image's Python cannot compile the file. It is a warning if no DAG or plugin imports the file. `sync` checks
        this too.
      fix: Correct the line.
    - id: duplicate-dag-id
      level: error
      finds: >-
        Two DAGs have the same id. The deep check also sees ids that a loop or a factory makes, and the ids of other
        files in the bucket.
      fix: Rename one.
    - id: parse-time-variable
      level: warning
      finds: >-
        `Variable.get` is called at parse time.
      fix: Use `{{ var.value.NAME }}` in a template, or read the Variable in a task.
    - id: parse-time-connection
      level: warning
      finds: A connection is looked up, or a hook's method is called, at parse time.
      fix: Use `{{ conn.NAME }}` in a template, or move the call into a task.
    - id: parse-time-database
      level: warning
      finds: An Airflow session or a database driver is used at parse time.
      fix: Move the query into a task, or [generate the DAG files](../guides/develop/generate.md).
    - id: parse-time-network
      level: warning
      finds: An HTTP request is made, or a cloud client is called, at parse time.
      fix: Move the call into a task, or [generate the DAG files](../guides/develop/generate.md).
    - id: moving-start-date
      level: warning
      finds: >-
        `start_date` comes from `now()`, `today()` or `days_ago()`, so it changes as time passes.
      fix: Use a fixed date.
    - id: catchup-by-default
      level: warning
      finds: The DAG does not set `catchup`, and the default is on. The message says how many runs would start.
      fix: Write `catchup=False` or `catchup=True`.
    - id: frequent-schedule
      level: warning
      finds: The DAG's runs are less than five minutes apart.
      fix: Run it less often, or on an event.
    - id: clock-change
      level: warning
      finds: The DAG runs at a local time that a clock change in the next year skips or repeats.
      fix: Choose another time, or use UTC.
    - id: missing-variable
      level: warning
      finds: >-
        The code reads a Variable or an environment variable with no default, and an environment does not declare it. If
        the same environments lack more than five, you get one warning for them all.
      fix: Declare it under `variables`, `env` or `stand_ins`.
    - id: environment-in-code
      level: warning
      finds: A file names one environment's project or bucket, and another environment deploys that file too.
      fix: Read the name from a variable.
    - id: cluster-without-teardown
      level: warning
      finds: >-
        An ordinary task deletes a Dataproc, GKE, EKS, EMR or Redshift cluster. A failure can then leave the cluster
        running, or go unnoticed.
      fix: Use `delete.as_teardown(setups=create)`, which needs Airflow 2.7.
    - id: fail-stop-trigger-rule
      level: error or warning
      finds: >-
        A DAG with `fail_stop` or `fail_fast` has a task with a trigger rule that Airflow does not allow there. It is an
        error if that task is always built.
      fix: Make the task a teardown task.
    - id: leftover-breakpoint
      level: warning
      finds: >-
        `breakpoint()` or `pdb.set_trace()` is called outside `if __name__ == "__main__"`.
      fix: Remove the call.
    - id: plugin-registers-operators
      level: warning
      finds: An `AirflowPlugin` lists operators, hooks or sensors, which Airflow no longer takes from plugins.
      fix: Import them from a plain module.
    - id: plugin-shared-code
      level: warning
      finds: Files in `plugins/` hold no plugin, and yet every Airflow process runs them.
      fix: List them in `plugins/.airflowignore`.
    - id: plugin-not-on-scheduler
      level: warning
      finds: >-
        `plugins/` holds a timetable, a priority weight, a listener for DAG runs or a trigger. On Composer 3, the
        components that need those do not get plugins.
      fix: Use a built-in one or a callback, or install the code as a package.
    - id: dag-not-loaded
      level: warning
      finds: >-
        A file builds a DAG, but Airflow skips it and nothing imports it. Either safe mode does not find the words it
        looks for, or, before Airflow 3.4, the file is in a subfolder of a zip file.
      fix: Add a comment such as `# Airflow DAG`, or move the file up.
    - id: AIR002
      level: warning
      finds: Ruff finds a DAG with no `schedule` argument. Its default differs between Airflow 2 and 3.
      fix: Write the schedule out, even if it is `None`.
    - id: AIR30x
      level: error or warning
      finds: >-
        Ruff finds something that Airflow 3 has removed, or has moved to a provider. It is an error for
        `schedule_interval` or `timetable` in a DAG that is always built.
      fix: Follow the message, or try `--fix`. `ruff rule AIR301` explains such a rule.
    - id: AIR31x
      level: warning
      finds: Ruff finds something that still works on Airflow 3, but is deprecated.
      fix: Follow the message, or try `--fix`. `ruff rule AIR311` explains such a rule.
  notes: |-
    *Parse time* is whenever Airflow reads the file, which it does again and again. It covers module level, class
    bodies, `with DAG`, default arguments, and any function called from there, including `@dag` and `@task_group`
    bodies. It does not cover a `@task` body, a `python_callable` or an operator's `execute`.

    `missing-variable` and `environment-in-code` also read the SQL and shell files that a module names.

    In Ruff's ids, `x` stands for any digit. Silence such a rule by its whole id, such as `AIR311`. Only Ruff's stable
    rules run, and those that start with `AIR3` only for Airflow 3. `AIR001` is about naming style, and is left to your
    own Ruff settings.

- title: The .airflowignore file
  introduction: >-
    This file decides what Airflow parses. It never decides what is deployed, because a DAG may import an ignored file.
  rules:
    - id: airflowignore-syntax
      level: error or warning
      finds: >-
        A line is written in the other syntax, the engine for regular expressions refuses it, or the file starts with a
        byte-order mark. It is an error for an invalid glob.
      fix: Write the line in the syntax that this version of Airflow uses.
    - id: airflowignore-hides-dag
      level: warning
      finds: A regular expression hides more than it seems to, as `test` also hides `latest_prices.py`.
      fix: Anchor the expression.
    - id: airflowignore-version
      level: warning
      finds: This version of Airflow reads a glob differently from Airflow 3.2 and later.
      fix: Rewrite the line as the message says.
  notes: |-
    The syntax depends on the version of Airflow, unless you set `core.dag_ignore_file_syntax`.

    | Airflow | Default syntax | How lines are read |
    |---|---|---|
    | 2 | Regular expressions (RE2) | A line matches anywhere in the path from the DAGs folder, also in a nested file. There is no look-around. |
    | 3.0, and 3.1.6 or later | Globs, as in `.gitignore` | The last matching line wins, and `!` brings a file back. |
    | 3.1.0 | Globs | The first matching line wins, and `folder/` matches nothing. |
    | 3.1.1 to 3.1.5 | Globs | `folder/` matches nothing. |

    Before Airflow 3.2, a line such as `!a/b/` also brings back the files in that folder.

- title: Loading the DAGs
  introduction: >-
    `check --deep` loads each file under the environment's own Airflow, as [The rehearsal](../concepts/rehearsal.md)
    describes.
  rules:
    - id: import-error
      level: error
      finds: >-
        A DAG file, a module or a plugin raises an exception. The finding is at the innermost line of your code, and a
        cause that many files share is reported once. If one module hides another of the same name, the message says so.
      fix: Correct that line, or add the missing package or setting.
    - id: import-crash
      level: error
      finds: A file ends the process that loads it.
      fix: Remove the call that exits, or the library that crashes.
    - id: import-timeout
      level: error
      finds: >-
        A file takes longer to load than `core.dagbag_import_timeout`. The time is measured on this machine, so a very
        busy one can cause a false alarm.
      fix: Move slow work and heavy imports into tasks, or raise the option.
    - id: slow-import
      level: warning
      finds: A file takes more than a tenth of the import timeout to load.
      fix: Move slow work and heavy imports into tasks.
    - id: dag-not-stored
      level: error
      finds: >-
        Airflow cannot write the DAG to its database. For example, its owner is a list, or its owners, links, pool or
        queue are too long for PostgreSQL's column.
      fix: Correct the value that the message names.
    - id: dag-cycle
      level: error
      finds: Tasks depend on each other in a circle.
      fix: Remove one of the dependencies.
    - id: imports-dag-file
      level: warning
      finds: A file imports another DAG file, and so declares that file's DAGs again.
      fix: Move the shared code to a module that builds no DAG.
    - id: shadowed-module
      level: warning
      finds: One of your modules has the same name as another file in the bucket, so an import may get the wrong one.
      fix: Rename the module, or move it into a package.
    - id: import-not-checked
      level: warning
      finds: >-
        A file could not be checked, because it needs something that the check does not have. That can be a cloud
        service (also through `gcloud`), the network, a database, a machine's own path, such as one under `/opt`,
        Google's own `airflow.composer`, a module that the image may have, an unset `${env:NAME}`, or another owner's
        plugin or setting.
      fix: Move the call into a task, or supply what the message names.
    - id: nothing-checked
      level: error
      finds: No DAG was loaded, so a pass would mean nothing. `deploy` reports it only if a file could not be loaded here.
      fix: Check `sources` and `.airflowignore`. If the project ships only shared code, list this rule under `silence`.
    - id: no-airflow
      level: error
      finds: The definition has neither `image` nor `airflow`, so there is no Airflow to load the files with.
      fix: Add one of them.
    - id: airflow-too-old
      level: error
      finds: composerkit cannot install an Airflow before 2.6.2.
      fix: Upgrade Airflow. Until then, `deploy --skip-deep-check` still ships to it.
    - id: airflow-does-not-start
      level: error
      finds: Airflow itself fails with these settings or packages.
      fix: Correct the setting or the requirement that the message points to.
    - id: task-not-checked
      level: warning
      finds: A task's start could not be rehearsed. The message gives the reason.
      fix: Try the task with `run`, and then silence the warning.

- title: Templates
  introduction: >-
    The deep check renders every template field with the DAG's macros, filters and params, and your plugins' macros.
    That includes nested fields, template files and the first 200 values of a mapped task. A finding is an error only if
    the task would certainly fail, and even then you can silence it. A cause that shows on several lines stays until you
    have silenced each of them.
  rules:
    - id: template-not-found
      level: error or warning
      finds: A template file is not deployed, or is inside a zip file, where Airflow does not look.
      fix: Correct the path, or add the file to `sources`.
    - id: template-syntax
      level: error or warning
      finds: Jinja cannot compile the text, or does not know a filter.
      fix: Correct the template.
    - id: template-undefined
      level: error or warning
      finds: >-
        A name, macro, param or attribute does not exist, such as `next_ds` or `dag_run.execution_date` on Airflow 3.
      fix: Correct the name. `--fix` replaces many that Airflow 3 removed.
    - id: template-needs-date
      level: error or warning
      finds: >-
        On Airflow 3, a template uses `ds` or another logical date in a run that has none. It is an error if assets
        trigger the DAG. It is a warning if the DAG has no schedule, because `airflow dags trigger` gives no date unless
        you ask.
      fix: Use `dag_run.run_after` instead.
    - id: template-error
      level: error or warning
      finds: >-
        Rendering fails in any other way, as when a macro raises an exception or gets the wrong arguments. On Airflow
        2.10 and 2.11, this also finds a relation that a worker cannot load, such as `dag_run.consumed_dataset_events`.
      fix: Correct the line that the message names.
  notes: |-
    XComs, a run's `conf`, Variables, connections and required params are placeholders, and so is whatever is made from
    them. So is a param with an empty default, in a DAG with no schedule. Both sides of a condition on a placeholder are
    rendered, and a fault on only one side is a warning.

    A macro gives a placeholder if it would reach the network, a database or another program. The same goes for one that
    is passed a placeholder, or that fails because a file, a variable or a library's set-up is missing.

    An unknown param is a warning in a DAG with no schedule and no params, because a run's `conf` may supply it. It is
    not reported at all if one of your `TriggerDagRunOperator` tasks passes it. In any DAG with no schedule, a value
    that a macro refuses is a warning if the template reads params, which a run may replace.

    With native rendering on Airflow 3, a field that is just one undefined name is a warning too, because Airflow hands
    it to the task.

    A scheduled DAG is rendered for one run, so a branch that only other dates take is not seen. Nor is a
    `template_searchpath` outside `dags/` and `plugins/`, so a file that may be there is not checked. Neither a
    `map_index_template` nor the command that a `@task.bash` returns is rendered, since each needs the task to have run.

- title: Task code
  introduction: >-
    The deep check reads, but never calls, each `python_callable`, `@task` function, callback and `execution_date_fn`,
    and the `execute` or `poke` of your own operators. It follows them into your functions, methods and modules, as far
    as their names make that certain. You can silence even an error here.
  rules:
    - id: task-arguments
      level: error or warning
      finds: >-
        Nothing supplies one of the function's parameters, there are too many `op_args`, or one of them collides with a
        context key. This also finds an `execute` that cannot take `context=`, and a wrong call of `xcom_pull`,
        `xcom_push` or one of your own functions. It is a warning for a key of `op_kwargs` that Airflow drops, and on
        Airflow 3 for an `xcom_pull` that names no task.
      fix: Make the arguments fit the function.
    - id: task-import
      level: error or warning
      finds: >-
        A task imports a module that the environment lacks, or a name that your module or Airflow lacks. In a virtualenv
        or external-Python task, this also finds a name from outside the function.
      fix: Correct the import, or add the package to the requirements.
    - id: context-key
      level: error or warning
      finds: >-
        The code reads a key that the context lacks, such as `execution_date` on Airflow 3, or `ds` in a run that has no
        date.
      fix: Use a key that exists. `--fix` replaces many that Airflow 3 removed.
    - id: task-database
      level: error or warning
      finds: >-
        On Airflow 3, a task uses Airflow's database, which it may no longer do. This covers `create_session`,
        `Session`, `engine`, whatever has `provide_session` (such as `DagRun.find`), and methods such as
        `dag_run.get_task_instances`. On Airflow 2.10 and 2.11, it finds a relation that a worker cannot load.
      fix: Use the task's context, or Airflow's REST API.
  notes: |-
    A fault is an error only on a line that always runs. In a loop, after an early `return` or under a condition, it is
    a warning. A fault in a callback is a warning too, because Airflow logs it and goes on. So is a missing import in a
    task with a `queue` or an `executor_config`, which may run elsewhere.

    Some things are not reported:

    - An import under a condition, an import or a key whose failure is caught, and code under a test of Airflow's
      version.
    - Arguments, if a decorator wraps the function, if an XCom decides their names, or if your operator replaces
      `execute`.
    - Imports in code that changes `sys.path`, in an external interpreter or a container, or in a virtualenv task that
      has `requirements`.
    - Context keys and the use of the database, outside the worker's own interpreter.
    - Ordinary mistakes in Python, such as an undefined name. A linter finds those.

- title: References to DAGs, tasks and pools
  introduction: >-
    The deep check looks for what each task names. A missing DAG or task is usually only a warning, because it may come
    from somewhere that the check cannot see.
  rules:
    - id: missing-dag
      level: warning
      finds: >-
        An `ExternalTaskSensor`, `ExternalTaskMarker`, `TriggerDagRunOperator` or `xcom_pull` names a DAG that is
        neither in the project nor in the bucket.
      fix: Correct the id.
    - id: missing-task
      level: error or warning
      finds: >-
        One of those, or a branching task, names a task or a task group that does not exist. It is an error only if a
        branching task always returns an unknown id. An `xcom_pull` is checked in templates, and in code if its ids are
        written out.
      fix: Correct the id.
    - id: sensor-never-meets
      level: warning
      finds: >-
        A sensor would wait for a run that never exists. Its cron schedule, less its `execution_delta`, meets its
        target's on no date of the next year.
      fix: Correct `execution_delta`, or one of the schedules.
    - id: missing-pool
      level: error or warning
      finds: >-
        A task's pool is neither declared nor in Airflow, or the deploy would remove it. It is a warning if Airflow
        cannot be asked.
      fix: Declare the pool under `pools`.
    - id: pool-too-small
      level: error or warning
      finds: >-
        A task's `pool_slots` are more than its pool has, so it would never start. It is a warning if the pool has no
        slots at all, which may be on purpose.
      fix: Enlarge the pool, or lower `pool_slots`.
  notes: |-
    Another owner's tasks and schedules are read from the text of their files, so nothing is reported about them where
    their ids are computed.

- title: Generating DAGs
  introduction: >-
    `generate` reports these, and then writes nothing.
  rules:
    - id: invalid-template
      level: error
      finds: Jinja cannot compile the template, or its output is not valid Python.
      fix: Correct the template.
    - id: invalid-parameters
      level: error
      finds: >-
        A set of parameters cannot be read or rendered, or two sets give the same path or DAG id. Or a Variable's list
        differs between environments that would share the generated files.
      fix: Correct the parameters, or put `{{ environment }}` in `to`.
    - id: hand-written-file
      level: error
      finds: A file that `generate` did not write is in the place of one that it would write.
      fix: Delete the file, or change `to`.

- title: The live environment
  introduction: >-
    These rules need the live environment, so `env plan`, `env apply` and `deploy` report them, and `check` does not.
  rules:
    - id: image-differs
      level: error
      finds: The definition names another image than the environment runs. An apply never changes the image.
      fix: Run `env upgrade`, or write the live image in the definition.
    - id: fixed-at-creation
      level: error
      finds: >-
        The definition changes something that Composer fixes when it creates an environment. composerkit never recreates
        one.
      fix: Write the live value, or define a new environment and load a snapshot into it.
    - id: cannot-create
      level: error
      finds: The Composer environment does not exist, and creating it needs `image` and `service_account`.
      fix: Add the missing key, or correct the environment's name.
    - id: worker-range
      level: error
      finds: Together with the live values, the smallest number of workers would be above the largest.
      fix: Set both `min_count` and `max_count`.
    - id: setting-owned
      level: error or warning
      finds: >-
        [Another owner](../concepts/owners.md#settings) has given the setting another value. It is a warning for the
        image and the keys of the `composer` block, which then stay as they are.
      fix: Agree on one value, or pass `--take-over OWNER`.
    - id: unset-reference
      level: error or warning
      finds: >-
        A `${env:NAME}` has no value on this machine. It is an error if an apply must add the setting. Otherwise the
        live value is kept, and is not compared.
      fix: Export the variable, or put it in `.env` or in the pipeline's variables.
  notes: |-
    `invalid-workload`, `invalid-resilience` and `invalid-network` are checked again here, together with the live values
    that you do not declare. For example, the memory must fit the live CPU, a triggerer that you switch on needs both
    its count and its size, and a new `network` needs a new `subnetwork`.

- title: Consequences of a change
  introduction: >-
    `diff` and `deploy` warn of these. They also repeat each error of the deep check that is new, and say if a sensor's
    dates no longer meet.
  rules:
    - id: renamed-dag
      level: warning
      finds: >-
        One DAG goes and a similar one appears. The new one starts with no history, and without the old one's paused
        state.
      fix: Keep the old id if you need the history.
    - id: renamed-task
      level: warning
      finds: One task goes and a similar one appears. It loses its history, and its place in runs that have not ended.
      fix: Keep the old id, or deploy when no run is open.
    - id: dangling-reference
      level: warning
      finds: >-
        A sensor, a trigger or an XCom pull names something that goes away, or an asset loses its last producer. Other
        owners' files are only searched for the id.
      fix: Change what refers to it, or keep it.
    - id: runs-at-once
      level: warning
      finds: A new DAG or schedule has runs that are already due, and they would start at once.
      fix: Check `start_date` and `catchup`. `schedule` lists the runs.

- title: Upgrades
  introduction: >-
    `env upgrade` reports these, beside whatever the other rules find under the new Airflow.
  rules:
    - id: python-changes
      level: warning
      finds: The minor version of Python changes, or is not known for an old Composer 2 image.
      fix: Check old pins, and the `python_version` of virtualenv tasks.
    - id: dag-vanishes
      level: error
      finds: The new Airflow no longer finds a DAG, and shows no import error for it.
      fix: Find out why the file no longer builds the DAG, or is no longer loaded.
    - id: ignore-flips
      level: warning
      finds: >-
        `.airflowignore` hides a file under one version of Airflow, and not under the other.
      fix: Rewrite the line, or set `core.dag_ignore_file_syntax`.
    - id: schedule-changes
      level: warning
      finds: A DAG gets another schedule, because a default changes.
      fix: Write the schedule out, or let `--fix` do so.
    - id: catchup-changes
      level: warning
      finds: A DAG's `catchup` changes, because its default does.
      fix: Write `catchup` out, or set the override that the message names.
    - id: data-interval-changes
      level: warning
      finds: A DAG's runs would get other dates. The message gives one run's dates before and after.
      fix: Set the override that the message names, or let `--fix` do so.
    - id: sla-ignored
      level: warning
      finds: A DAG uses SLAs, which Airflow 3 does not have, so nobody would be told when it runs late.
      fix: Set up another alert.
    - id: service-check
      level: error or warning
      finds: >-
        Composer's own upgrade check found a conflict, or did not run. It is a warning if Composer calls the conflict
        non-blocking. That check takes minutes and needs `roles/composer.admin`, so a dry run without the role only
        warns.
      fix: Follow Composer's message.
    - id: not-compared
      level: warning
      finds: >-
        The present Airflow does not start on this machine, so the DAGs could not be compared with how they are today.
      fix: Correct what the message names.
  notes: |-
    The report also covers the live overrides and packages of other owners, and the overrides that nobody owns. If your
    project differs from its live release, both are loaded. A fault that a task already has today is only a warning. If
    another owner's file fails here under the present Airflow too, it gets `import-not-checked`.
