name: Governed gate
description: Fail a pull request that lets an agent do more without review, or that breaks a claim, and say why in a comment.
inputs:
  check:
    description: >-
      `compare` runs none of the change's code. `current` runs it, to check each manifest, so give that a job of its own
      with no secret. `all` does both, and neither comments nor takes approvals.
    default: compare
  current:
    description: The result of the job with `check` set to `current`. Anything but `success` fails.
    default: ""
  base:
    description: The git ref that holds the old manifests and the trust file. It must have been fetched.
    default: refs/remotes/origin/${{ github.event.pull_request.base.ref }}
  trust:
    description: The trust file. It defaults to trust.yaml, if there is one. With none, no widening passes.
    default: ""
  ledger:
    description: Folders of ledgers, one on each line, on whose calls the change is tried.
    default: ""
  token:
    description: To read approvals and write the comment. It needs `pull-requests` permission to write.
    default: ${{ github.token }}
  ci-key:
    description: The private half of the trust file's `ci_key`, which signs a review for each approval.
    default: ""
  sarif:
    description: A file to write the findings to, for a code scanner.
    default: ""
  manifest:
    description: Compare only this manifest or folder, in place of every agent's.
    default: ""
  agent:
    description: Check only this agent, against `manifest` (default manifest.json). This runs its code.
    default: ""
  profile:
    description: One of that agent file's profiles.
    default: ""
outputs:
  reviews:
    description: The folder of the reviews that were signed, if any.
    value: ${{ runner.temp }}/governed-reviews
runs:
  using: composite
  steps:
    # -I keeps Python from importing the pull request's files.
    - name: Install Governed
      shell: bash
      run: python -I -m pip install --quiet "${GITHUB_ACTION_PATH}[solver]"
    - name: Compare
      if: inputs.manifest == '' && inputs.agent == '' && inputs.check == 'compare'
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        TRUST: ${{ inputs.trust }}
        CURRENT: ${{ inputs.current }}
        LEDGER: ${{ inputs.ledger }}
        SARIF: ${{ inputs.sarif }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        GITHUB_TOKEN: ${{ inputs.token }}
        GOVERNED_CI_KEY: ${{ inputs.ci-key }}
      run: |
        options=(--check compare --base "$BASE" ${TRUST:+--trust "$TRUST"} ${SARIF:+--sarif "$SARIF"})
        options+=(${CURRENT:+--current "$CURRENT"} ${PULL_REQUEST:+--github --sign-into "$RUNNER_TEMP/governed-reviews"})
        while read -r folder; do options+=(${folder:+--ledger "$folder"}); done <<< "$LEDGER"
        python -I -m governed_cli gate "${options[@]}"
    - name: Compile
      if: inputs.manifest == '' && inputs.agent == '' && inputs.check != 'compare'
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        TRUST: ${{ inputs.trust }}
        CHECK: ${{ inputs.check }}
      run: |
        python -I -m governed_cli gate --check "$CHECK" --base "$BASE" ${TRUST:+--trust "$TRUST"} --format markdown |
          tee -a "$GITHUB_STEP_SUMMARY"
    - name: Gate one manifest
      if: inputs.manifest != '' || inputs.agent != ''
      shell: bash
      env:
        MANIFEST: ${{ inputs.manifest }}
        AGENT: ${{ inputs.agent }}
        PROFILE: ${{ inputs.profile }}
        BASE: ${{ inputs.base }}
        TRUST: ${{ inputs.trust }}
        SARIF: ${{ inputs.sarif }}
      run: |
        MANIFEST=${MANIFEST:-manifest.json}
        gate() { python -I -m governed_cli manifest "$@" --base "$BASE" ${TRUST:+--trust "$TRUST"}; }
        status=0

        # This verdict is reached before any of the pull request's code runs, and nothing after it can undo it.
        check=(diff "$MANIFEST" "$MANIFEST")
        gate "${check[@]}" --format markdown | tee -a "$GITHUB_STEP_SUMMARY" || status=$?

        if [ -n "$AGENT" ]; then
          check=(verify "$AGENT" --manifest "$MANIFEST" ${PROFILE:+--profile "$PROFILE"})
          gate "${check[@]}" || status=$?
        fi
        if [ -n "$SARIF" ]; then
          gate "${check[@]}" --format sarif > "$SARIF" || status=$?
        fi
        exit "$status"
