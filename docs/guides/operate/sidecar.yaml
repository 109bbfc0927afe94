# Part of a pod's spec, for a pod whose command you cannot put behind `pull`.
#
# Mount the whole folder, because a `subPath` mount of `current` would stay on the first release.
# Containers do not share their Python, so build the requirements into the image, or keep the virtual
# environment on the volume and pass --install. Roll the pods when plugins or settings change.
initContainers:
  - name: pull
    image: registry.example.org/airflow:3.3.1   # your Airflow image, with composerkit installed
    restartPolicy: Always                       # a sidecar: Airflow starts once its probe has passed
    command: [composerkit, pull, gs://acme-airflow, /srv/airflow, --follow]
    envFrom: [{secretRef: {name: airflow-secrets}}]
    volumeMounts: [{name: releases, mountPath: /srv/airflow}]
    startupProbe:
      exec: {command: [composerkit, pull, gs://acme-airflow, /srv/airflow, --probe, "60"]}
      periodSeconds: 2
      timeoutSeconds: 10
      failureThreshold: 150
containers:
  - name: worker
    image: registry.example.org/airflow:3.3.1
    command: [sh, -c, "set -a; . /srv/airflow/current/airflow.env; exec airflow celery worker"]
    env:
      - {name: AIRFLOW__CORE__DAGS_FOLDER, value: /srv/airflow/current/dags}
      - {name: AIRFLOW__CORE__PLUGINS_FOLDER, value: /srv/airflow/current/plugins}
    volumeMounts: [{name: releases, mountPath: /srv/airflow}]
volumes:
  - {name: releases, emptyDir: {}}
