root: README
subtrees:
  - caption: Start here
    entries:
      - file: docs/tutorial
      - file: docs/questions
      - file: docs/from-other-tools
      - file: docs/gallery
        entries:
          - glob: notebooks/*
  - caption: Regression
    entries:
      - file: docs/linear
      - file: docs/glm
      - file: docs/groups
      - file: docs/survival
      - file: docs/special-regressions
      - file: docs/curve
      - file: docs/formulas
      - file: docs/effects
      - file: docs/selection
  - caption: Other models
    entries:
      - file: docs/gmm
      - file: docs/pca
      - file: docs/factor
      - file: docs/lda
      - file: docs/forecasting
      - file: docs/kalman
      - file: docs/hmm
      - file: docs/conjugate
      - file: docs/hypotheses
      - file: docs/your-own-model
  - caption: For every model
    entries:
      - file: docs/data
      - file: docs/large-data
      - file: docs/priors
      - file: docs/objective-priors
      - file: docs/methods
      - file: docs/checks
      - file: docs/comparing
      - file: docs/decisions
      - file: docs/reports
      - file: docs/storage
      - file: docs/scikit-learn
      - file: docs/arviz
      - file: docs/reference
  - caption: The project
    entries:
      - file: docs/performance
      - file: docs/calibration
      - file: docs/trial
      - file: docs/architecture
      - file: CONTRIBUTING
      - file: CHANGELOG
