# Save as .github/workflows/deploy.yml. The runner must have `runbook` and `gh` on PATH, and reach the targets.
# Variables: RUNBOOK_STATE, such as s3://BUCKET/PREFIX, and AWS_REGION. For a server other than AWS, AWS_ENDPOINT_URL.
# Secrets: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for that bucket, RUNBOOK_STATE_KEY from `openssl rand -hex 32`,
# and VAULT_PASSWORD if the project has a vault.
# Make `plan` a required check. To undo a deployment, run this workflow by hand.
name: deploy

on:
  pull_request:
    branches: [main]
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      run:
        description: The run to roll back, as its deployment's summary names it. If empty, the last one.

permissions:
  contents: read

env:
  SITE: playbooks/site.yml
  INVENTORY: inventories/prod
  VAULT_PASSWORD: ${{ secrets.VAULT_PASSWORD }}

jobs:
  plan:
    # A plan runs the branch's lookups with your credentials, so forks get none.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      # The script prints the password from the environment, so the password is never written to the disk.
      - &vault
        name: Offer the vault password
        if: env.VAULT_PASSWORD != ''
        run: |
          script=$RUNNER_TEMP/vault-password.sh
          printf '#!/bin/sh\nexec printenv VAULT_PASSWORD\n' > "$script"
          chmod +x "$script"
          echo "ANSIBLE_VAULT_PASSWORD_FILE=$script" >> "$GITHUB_ENV"
      - run: runbook plan "$SITE" -i "$INVENTORY" --out approved.plan --report markdown=plan.md
      - if: ${{ !cancelled() }}
        run: gh pr comment "$NUMBER" --body-file plan.md
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
      - uses: actions/upload-artifact@v4
        with: {name: plan, path: approved.plan, overwrite: true}

  apply:
    if: github.event_name == 'push'
    runs-on: self-hosted
    # Without `queue`, only one job waits, and the next merge cancels it.
    concurrency: &production
      group: production
      queue: max
    permissions:
      actions: read
      contents: read
      pull-requests: read
    steps:
      - uses: actions/checkout@v4
      - *vault
      - name: Fetch the plan that was reviewed
        run: |
          refuse() {
            echo "::error::$1, so nothing was deployed. The plan of the next pull request will hold these changes."
            exit 1
          }
          # This finds the pull request after a merge, a squash or a rebase.
          head=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" \
            --jq 'map(select(.merged_at and .base.ref == env.GITHUB_REF_NAME))[0].head.sha // empty')
          [ -n "$head" ] || refuse "No pull request brought this commit"
          run=$(gh run list --workflow "$GITHUB_WORKFLOW" --commit "$head" --event pull_request --limit 1 \
            --json databaseId,conclusion --jq '.[] | select(.conclusion == "success").databaseId')
          [ -n "$run" ] || refuse "The last push to the pull request has no plan"
          gh run download "$run" --name plan || refuse "The plan cannot be downloaded"
        env:
          GH_TOKEN: ${{ github.token }}
      - run: >-
          runbook apply "$SITE" -i "$INVENTORY" --plan approved.plan --rollback-on-failure
          --report markdown="$GITHUB_STEP_SUMMARY" --report html=report.html
        env: &state
          RUNBOOK_STATE: ${{ vars.RUNBOOK_STATE }}
          RUNBOOK_STATE_KEY: ${{ secrets.RUNBOOK_STATE_KEY }}
          AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}
          AWS_REGION: ${{ vars.AWS_REGION }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: report, path: report.html, overwrite: true, if-no-files-found: ignore}

  rollback:
    if: github.event_name == 'workflow_dispatch'
    runs-on: self-hosted
    concurrency: *production
    env:
      RUN: ${{ inputs.run }}
    steps:
      - uses: actions/checkout@v4
      - *vault
      - run: runbook rollback -i "$INVENTORY" --report markdown="$GITHUB_STEP_SUMMARY" -- ${RUN:+"$RUN"}
        env: *state

  drift:
    if: github.event_name == 'schedule'
    runs-on: self-hosted
    # A deployment that is under way would look like drift.
    concurrency: *production
    steps:
      - uses: actions/checkout@v4
      - *vault
      - run: runbook plan "$SITE" -i "$INVENTORY" --exit-code --report markdown="$GITHUB_STEP_SUMMARY"
