# Save as .gitlab-ci.yml. The runner must have `runbook`, curl and jq on PATH and reach the targets.
# Variables: ANSIBLE_VAULT_PASSWORD_FILE (a file variable), RUNBOOK_STATE_KEY from `openssl rand -hex 32`, and
# READ_API_TOKEN. Add a nightly pipeline schedule for the drift check.
variables:
  SITE: playbooks/site.yml
  ANSIBLE_INVENTORY: inventories/prod
  RUNBOOK_STATE_DIR: .runbook-state
  # Journals are kept by directory, so every job needs the same one. The runner must allow `custom_build_dir`.
  GIT_CLONE_PATH: $CI_BUILDS_DIR/$CI_PROJECT_PATH

plan:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - runbook plan "$SITE" --out approved.plan --report html=plan.html
  artifacts:
    when: always
    expose_as: plan
    paths: [plan.html, approved.plan]

apply:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: production
  cache:
    key: journal
    paths: [.runbook-state]
    when: always
  script:
    - |
      api() { curl --fail --silent --show-error --location --header "PRIVATE-TOKEN: $READ_API_TOKEN" \
        "$CI_API_V4_URL/projects/$CI_PROJECT_ID/$1"; }
      request=$(api "repository/commits/$CI_COMMIT_SHA/merge_requests" | jq '.[0].iid')
      pipeline=$(api "merge_requests/$request/pipelines" | jq '.[0].id')
      job=$(api "pipelines/$pipeline/jobs" | jq '.[] | select(.name == "plan").id')
      api "jobs/$job/artifacts/approved.plan" > approved.plan
    - runbook apply "$SITE" --plan approved.plan --rollback-on-failure --report junit=report.xml
  artifacts:
    when: always
    paths: [.runbook-state]
    reports: {junit: report.xml}

drift:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - runbook plan "$SITE" --exit-code
