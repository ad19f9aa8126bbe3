# Who may approve a change that lets an agent do more. CI reads this file from the base branch.
# List each as `NAME: {github: LOGIN}`, to approve with GitHub's button.
# Or they run `governed keygen NAME.key`, keep that file, and stand here as `NAME: {key: "KEY", emails: [ADDRESS]}`.
version: 1
reviewers:
threshold: 1
