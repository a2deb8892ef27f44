version: "2"

run:
  build-tags: [e2e, cluster]

linters:
  default: standard
  enable: [errorlint, misspell, unconvert]
  exclusions:
    # Printing, and closing what was only read, have no error worth handling.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-same-issues: 0
