site_name: pyglm
site_description: R's glm() for Python
theme: readthedocs
exclude_docs: "*.py"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/fence_examples.py]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            docstring_options:
              warnings: false
markdown_extensions:
  - pymdownx.superfences
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Quick start: index.md
  - Coming from R: from-r.md
  - Coming from statsmodels: from-statsmodels.md
  - Fitting:
      - families.md
      - formulas.md
      - new-levels.md
      - hard-fits.md
      - multinomial.md
      - ordinal.md
      - zeros.md
      - random-effects.md
      - dispersion.md
      - surveys.md
      - penalties.md
      - smooths.md
      - constraints.md
      - solvers.md
  - After the fit:
      - comparing.md
      - uncertainty.md
      - diagnostics.md
      - reading.md
      - contrasts.md
      - bootstrap.md
      - checking.md
      - reviewing.md
      - rating.md
      - tables.md
      - plots.md
      - saving.md
      - export.md
  - Other ways in:
      - large-data.md
      - gpu.md
      - command-line.md
      - scikit-learn.md
  - Worked examples:
      - examples/birth-weight.md
      - examples/cohort.md
      - examples/mortality.md
      - examples/survey.md
      - examples/multilevel.md
      - examples/insurance.md
      - examples/scorecard.md
      - examples/overdispersed-counts.md
      - examples/classification.md
      - examples/digits.md
  - Reference:
      - api.md
      - performance.md
      - architecture.md
      - extending.md
