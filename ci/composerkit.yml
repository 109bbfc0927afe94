# composerkit's pipeline for GitLab: checks, a plan on merge requests, then dev, staging and prod.
# docs/guides/set-up/gitlab.md in composerkit's repository explains the jobs and the login.
spec:
  inputs:
    composerkit:
      description: >-
        The git URL to install composerkit from, ending in `@TAG` or `@COMMIT`. Leave it empty if the image already has
        `composerkit[testing]`.
    folder:
      description: >-
        The folder that holds `environments/`, ending in a slash, such as `airflow/`. Leave it empty for the
        repository's root.
      default: ""
      regex: ^(.+/)?$
    dev:
      description: The environment that the default branch is deployed to first. Leave it empty if you have none.
      default: dev
    staging:
      description: >-
        The environment that is deployed next, and that prod is promoted from. If you leave it empty, prod is deployed
        from the sources.
      default: staging
    prod:
      description: The environment that is deployed by hand. Leave it empty if you have none.
      default: prod
    review:
      description: >-
        The definition of a Composer environment that each merge request may start a copy of. Leave it empty for no
        review environments.
      default: ""
    review_lifetime: {description: How long a review environment lives after its last deploy., default: 1 day}
    identity_provider:
      description: >-
        The provider for logging in without keys, as
        `projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID`. If you leave it empty, the jobs use
        whatever credentials the runner has.
      default: ""
      regex: ^(projects/\d+/locations/global/workloadIdentityPools/[^/]+/providers/[^/]+)?$
    plan_account: {description: The service account that reads dev's and staging's buckets for a plan., default: ""}
    review_account: {description: The service account that creates and deletes review environments., default: ""}
    dev_account: {description: The service account that deploys to dev., default: ""}
    staging_account: {description: The service account that deploys to staging., default: ""}
    prod_account: {description: The service account that deploys to prod., default: ""}
    test_packages:
      description: >-
        What the tests need when they run with plain pytest, written as arguments of `uv pip install`,
        such as `-r requirements-dev.txt`.
      default: ""
    integration_tests:
      description: The folder of the tests that need a bucket. All other tests are unit tests.
      default: tests/integration
    requirements:
      description: Airflow's requirements file. A change to it, or to `base.yaml`, starts a new cache.
      default: requirements.txt
    timeout:
      description: >-
        The time limit of the jobs that log in. Their ID token expires with it, so it must outlast an apply or an
        upgrade. A runner's own limit may be lower.
      default: 3h
    image:
      description: The image of the jobs. It needs git and Python 3.11 or later, and may have composerkit installed.
      default: "python:3.11"
    emulator_image: {description: The image that runs fake-gcs-server., default: "fsouza/fake-gcs-server:1.54.0"}
---
stages: [lint, test, integration, plan, dev, staging, prod, operate]

# Inputs reach the scripts only as variables, so the shell never reads them as code. `composerkit ci` is each job's
# logic, with the login.
.composerkit:
  image: $[[ inputs.image ]]
  interruptible: true
  dependencies: []
  cache: []
  variables:
    KIT_SOURCE: $[[ inputs.composerkit ]]
    KIT_FOLDER: $[[ inputs.folder ]]
    KIT_DEV: $[[ inputs.dev ]]
    KIT_STAGING: $[[ inputs.staging ]]
    KIT_PROD: $[[ inputs.prod ]]
    GIT_SUBMODULE_STRATEGY: recursive
    GIT_SUBMODULE_FORCE_HTTPS: "true" # a job has a token, and no SSH key
  rules:
    - &on-default-branch {if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH}
    - &on-merge-request {if: $CI_PIPELINE_SOURCE == "merge_request_event"}
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS == null
  before_script:
    - &install |
      # Install composerkit
      set -f # KIT_PACKAGES is a list of words, which must not match file names
      scratch=$(mktemp -d)
      trap 'rm -rf "$scratch"' EXIT
      export COMPOSERKIT_CACHE_DIR="${COMPOSERKIT_CACHE_DIR:-$PWD/.composerkit/cache}"
      rm -rf .composerkit/reports && mkdir -p .composerkit/reports
      echo '*' > .composerkit/.gitignore
      cd "./$KIT_FOLDER"
      install_packages() (
        command -v uv > /dev/null || python3 -m pip install --quiet uv
        # A private repository on this GitLab takes the job's token.
        export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="credential.$CI_SERVER_URL.helper"
        export GIT_CONFIG_VALUE_0='!f() { echo username=gitlab-ci-token; echo "password=$CI_JOB_TOKEN"; }; f'
        uv pip install --quiet --python "$(command -v python3)" "$@"
      )
      if [ -n "$KIT_SOURCE" ]; then
        case "$KIT_SOURCE" in git+* | .*) url="$KIT_SOURCE" ;; *) url="git+$KIT_SOURCE" ;; esac
        # Making a second pip would double the time of the install, so the image's own fetches uv, if it has one.
        python3 -m venv --without-pip "$scratch/venv"
        command -v uv > /dev/null || python3 -m pip --python "$scratch/venv" install --quiet uv ||
          "$scratch/venv/bin/python3" -m ensurepip --default-pip > /dev/null
        export PATH="$scratch/venv/bin:$PATH"
        install_packages "composerkit${KIT_EXTRAS:-} @ $url" pip ${KIT_PACKAGES:-}
      elif ! command -v composerkit > /dev/null; then
        echo "The image has no composerkit. Set the input 'composerkit' in .gitlab-ci.yml to its git URL." >&2
        exit 2
      elif [ -n "${KIT_PACKAGES:-}" ]; then
        install_packages $KIT_PACKAGES
      fi
      set +f

.composerkit-airflow:
  cache:
    key:
      prefix: composerkit
      files: ["$[[ inputs.folder ]]environments/base.yaml", "$[[ inputs.folder ]]$[[ inputs.requirements ]]"]
    paths: [.composerkit/cache]
    policy: pull

.composerkit-tests:
  extends: [.composerkit, .composerkit-airflow]
  variables:
    KIT_EXTRAS: "[testing]"
    KIT_PACKAGES: $[[ inputs.test_packages ]]
    KIT_INTEGRATION: $[[ inputs.integration_tests ]]
  artifacts:
    when: always
    reports: {junit: .composerkit/reports/junit.xml}

.composerkit-findings:
  extends: .composerkit
  stage: lint
  artifacts:
    when: always
    reports: {codequality: .composerkit/reports/findings.json}

.composerkit-login:
  extends: .composerkit
  interruptible: false
  timeout: $[[ inputs.timeout ]]
  id_tokens:
    KIT_ID_TOKEN: {aud: "https://iam.googleapis.com/$[[ inputs.identity_provider ]]"}
  variables:
    KIT_PROVIDER: $[[ inputs.identity_provider ]]
    GIT_DEPTH: "0" # the commit guards must find the live commit, however old it is

.composerkit-environment:
  extends: .composerkit-login
  rules:
    - &unless-left-out {if: $KIT_ENV == "", when: never}
    - *on-default-branch

.composerkit-dev:
  environment: {name: $KIT_ENV, deployment_tier: development}
  variables: {KIT_ENV: "$[[ inputs.dev ]]", KIT_ACCOUNT: "$[[ inputs.dev_account ]]"}

.composerkit-staging:
  environment: {name: $KIT_ENV, deployment_tier: staging}
  variables: {KIT_ENV: "$[[ inputs.staging ]]", KIT_ACCOUNT: "$[[ inputs.staging_account ]]"}

.composerkit-prod:
  environment: {name: $KIT_ENV, deployment_tier: production}
  variables: {KIT_ENV: "$[[ inputs.prod ]]", KIT_ACCOUNT: "$[[ inputs.prod_account ]]"}

.composerkit-deploy:
  extends: .composerkit-environment
  resource_group: $KIT_ENV
  script: composerkit ci deploy -- "$KIT_ENV"

.composerkit-manual:
  extends: .composerkit-environment
  stage: operate
  needs: []
  when: manual
  allow_failure: true
  retry: 0
  environment: {name: $KIT_ENV, action: access} # GitLab must not record this commit as deployed

# No resource group: the bucket has its own lock, and an emergency must not queue behind an hour's apply.
.composerkit-rollback:
  extends: .composerkit-manual
  manual_confirmation: This undoes the deploy of this pipeline's commit, or goes to the release in ROLLBACK_TO.
  script: composerkit ci rollback -- "$KIT_ENV"

.composerkit-upgrade:
  extends: [.composerkit-manual, .composerkit-airflow]
  resource_group: $KIT_ENV
  manual_confirmation: This holds tasks back and upgrades to UPGRADE_TO. Without that variable it lists the targets.
  script: composerkit ci upgrade -- "$KIT_ENV"
  artifacts:
    when: always
    paths: [.composerkit/reports/upgrade.patch]

# Named by numbers: a branch's name may be too long for Composer, or be another project's too.
.composerkit-review:
  extends: .composerkit-login
  stage: dev
  when: manual
  allow_failure: true
  resource_group: review/$CI_MERGE_REQUEST_IID
  variables:
    KIT_ENV: $[[ inputs.review ]]
    KIT_ACCOUNT: $[[ inputs.review_account ]]
    KIT_REVIEW: review-$CI_PROJECT_ID-$CI_MERGE_REQUEST_IID
  rules: [*unless-left-out, *on-merge-request]
  before_script:
    - *install
    - composerkit env new "$KIT_REVIEW" --from "$KIT_ENV" --composer-name "$KIT_REVIEW" --unprotected

ruff:
  extends: .composerkit-findings
  script: composerkit ci ruff

check:
  extends: .composerkit-findings
  script: composerkit ci check

check-deep:
  extends: [.composerkit-findings, .composerkit-airflow]
  needs: [check]
  cache: {policy: pull-push, when: always}
  script: composerkit ci check-deep

unit-tests:
  extends: .composerkit-tests
  stage: test
  script: composerkit ci unit-tests

integration-tests:
  extends: .composerkit-tests
  stage: integration
  cache: [] # these tests run beside composerkit, and not in Airflow's environment
  services:
    - name: $[[ inputs.emulator_image ]]
      alias: gcs
      command: ["-scheme=http", "-backend=memory", "-external-url=http://gcs:4443", "-public-host=gcs:4443"]
  variables:
    COMPOSERKIT_EMULATOR: http://gcs:4443
  script: composerkit ci integration-tests -- "$KIT_DEV" "$KIT_STAGING" "$KIT_PROD"

# It runs the branch's DAG files, and needs no login. With COMPOSERKIT_COMMENT_TOKEN it keeps a comment up to date.
diff:
  extends: [.composerkit, .composerkit-airflow]
  stage: plan
  allow_failure: true # the target branch may be what does not load
  variables: {GIT_DEPTH: "0"}
  rules:
    - {if: $KIT_DEV == "" && $KIT_STAGING == "" && $KIT_PROD == "", when: never}
    - *on-merge-request
  script: composerkit ci diff -- "$KIT_PROD" "$KIT_STAGING" "$KIT_DEV"
  artifacts:
    when: always
    expose_as: Changes in DAGs
    paths: [.composerkit/reports/diff.md]

plan:
  extends: .composerkit-login
  stage: plan
  interruptible: true
  allow_failure: {exit_codes: 3} # a lock or a guard is no fault of the merge request
  variables:
    KIT_ACCOUNT: $[[ inputs.plan_account ]]
  rules:
    - {if: $KIT_DEV == "" && $KIT_STAGING == "", when: never}
    - *on-merge-request
  # Without `exit`, a runner before 19.1 reports every failure as 1.
  script: composerkit ci plan -- "$KIT_DEV" "$KIT_STAGING" || exit "$?"
  artifacts:
    when: always
    expose_as: Deploy plan
    paths: [.composerkit/reports/plan.txt]

start-review:
  extends: .composerkit-review
  environment: {name: review/$CI_MERGE_REQUEST_IID, on_stop: stop-review, auto_stop_in: "$[[ inputs.review_lifetime ]]"}
  # A branch under review is rebased and reset.
  script: DEPLOY_FLAGS="--allow-older --redeploy ${DEPLOY_FLAGS:-}" composerkit ci deploy "$KIT_REVIEW"

stop-review:
  extends: .composerkit-review
  needs: []
  environment: {name: review/$CI_MERGE_REQUEST_IID, action: stop}
  script: composerkit ci run -- composerkit env destroy "$KIT_REVIEW" --confirm "$KIT_REVIEW"

deploy-dev: {extends: [.composerkit-deploy, .composerkit-dev], stage: dev}
deploy-staging: {extends: [.composerkit-deploy, .composerkit-staging], stage: staging}

plan-prod:
  extends: [.composerkit-environment, .composerkit-prod, .composerkit-airflow]
  stage: prod
  environment: {name: $KIT_ENV, action: prepare}
  allow_failure: {exit_codes: 3} # promote-prod may be given the guard's flag
  script: composerkit ci plan-promotion --from "$KIT_STAGING" -- "$KIT_ENV" || exit "$?"
  artifacts:
    when: always
    paths: [.composerkit/reports/diff.md]

promote-prod:
  extends: [.composerkit-deploy, .composerkit-prod]
  stage: prod
  needs: [plan-prod]
  when: manual
  rules: [*unless-left-out, {<<: *on-default-branch, allow_failure: false}]
  manual_confirmation: This deploys this pipeline's commit to production, as plan-prod shows.
  script: composerkit ci promote --from "$KIT_STAGING" -- "$KIT_ENV"

rollback-dev: {extends: [.composerkit-rollback, .composerkit-dev]}
rollback-staging: {extends: [.composerkit-rollback, .composerkit-staging]}
rollback-prod: {extends: [.composerkit-rollback, .composerkit-prod]}
upgrade-dev: {extends: [.composerkit-upgrade, .composerkit-dev]}
upgrade-staging: {extends: [.composerkit-upgrade, .composerkit-staging]}
upgrade-prod: {extends: [.composerkit-upgrade, .composerkit-prod]}
