"""Stand-ins for GitHub Actions and GitLab CI, which run the shell steps of the files in docs/ci."""
