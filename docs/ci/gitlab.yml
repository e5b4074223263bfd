# Save as .gitlab-ci.yml. The runner must have `runbook`, curl and jq on PATH, and reach the targets.
# Variables, all masked and protected:
#   RUNBOOK_STATE      such as s3://BUCKET/PREFIX
#   RUNBOOK_STATE_KEY  from `openssl rand -hex 32`
#   AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for that bucket; for a server other than AWS, AWS_ENDPOINT_URL
#   READ_API_TOKEN     an access token with the scope `read_api`
# If the project has a vault, add VAULT_PASSWORD: masked, but not protected, or the plan of a merge request would not get it.
# Add a nightly pipeline schedule for the drift check. Waiting deployments start in any order, unless you set the
# `process_mode` of the resource group to `oldest_first`, through GitLab's API.
workflow:
  # By default, the next merge cancels a deployment that is still waiting.
  auto_cancel:
    on_new_commit: none

variables:
  SITE: playbooks/site.yml
  INVENTORY: inventories/prod

default:
  before_script:
    # The script prints the password from the environment, so the password is never written to the disk.
    - |
      if [ -n "${VAULT_PASSWORD:-}" ]; then
        export ANSIBLE_VAULT_PASSWORD_FILE="$CI_PROJECT_DIR/.ci-vault-password.sh"
        printf '#!/bin/sh\nexec printenv VAULT_PASSWORD\n' > "$ANSIBLE_VAULT_PASSWORD_FILE"
        chmod +x "$ANSIBLE_VAULT_PASSWORD_FILE"
      fi

plan:
  rules:
    # A plan runs the branch's lookups with your credentials, so forks get none.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_PROJECT_ID
  script:
    - runbook plan "$SITE" -i "$INVENTORY" --out approved.plan --report html=plan.html
  artifacts:
    when: always
    expose_as: plan
    expire_in: 90 days
    paths: [plan.html, approved.plan]

apply:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: production
  script:
    - |
      : "${READ_API_TOKEN:?is not set. If it is protected, this branch must be protected too}"
      : "${RUNBOOK_STATE:?is not set, so the journal would stay on this runner}"
      refuse() {
        echo "$1, so nothing was deployed. The plan of the next merge request will hold these changes." >&2
        exit 1
      }
      # The token goes through a pipe, because other jobs on the runner can read a program's arguments.
      api() {
        printf 'PRIVATE-TOKEN: %s\n' "$READ_API_TOKEN" |
          curl --fail --silent --show-error --location --header @- "$CI_API_V4_URL/projects/$CI_PROJECT_ID/$1"
      }
      # This finds the merge request after a merge, a squash or a fast-forward.
      request=$(api "repository/commits/$CI_COMMIT_SHA/merge_requests" |
        jq 'map(select(.state == "merged" and .target_branch == env.CI_COMMIT_BRANCH))[0].iid // empty')
      [ -n "$request" ] || refuse "No merge request brought this commit"
      # A merge train plans again after the review, so its pipelines do not count.
      pipeline=$(api "merge_requests/$request/pipelines?per_page=100" |
        jq 'map(select(.ref | test("^refs/merge-requests/[0-9]+/(head|merge)$")).id) | max // empty')
      [ -n "$pipeline" ] || refuse "The merge request has no plan"
      job=$(api "pipelines/$pipeline/jobs?per_page=100" | jq '.[] | select(.name == "plan" and .status == "success").id')
      [ -n "$job" ] || refuse "The last push to the merge request has no plan"
      api "jobs/$job/artifacts/approved.plan" > approved.plan || refuse "The plan cannot be downloaded"
    - >-
      runbook apply "$SITE" -i "$INVENTORY" --plan approved.plan --rollback-on-failure
      --report junit=report.xml --report json=report.json
  artifacts:
    when: always
    expire_in: 90 days
    paths: [report.json]
    reports: {junit: report.xml}

# Start this job in a deployment's pipeline to undo that deployment.
rollback:
  needs: [apply]
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
      allow_failure: true
  resource_group: production
  script:
    - run=$(jq --raw-output '.run // error("this deployment changed nothing")' report.json)
    - runbook rollback "$run"

drift:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  # A deployment that is under way would look like drift.
  resource_group: production
  script:
    - runbook plan "$SITE" -i "$INVENTORY" --exit-code
