site_name: pyglm
site_description: R's glm() for Python
theme: readthedocs
extra_css: [tables.css]
exclude_docs: "*.py"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/fence_examples.py, docs/assigned_methods.py]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            docstring_options:
              warnings: false
hooks: [docs/table_bars.py]
markdown_extensions:
  - pymdownx.superfences
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Tutorial:
      - index.md
      - tutorial.md
      - from-r.md
      - from-statsmodels.md
  - "Guides: fit a model":
      - data.md
      - zeros.md
      - ordinal.md
      - multinomial.md
      - dispersion.md
      - smooths.md
      - random-effects.md
      - absorbed.md
      - surveys.md
      - penalties.md
      - constraints.md
      - hard-fits.md
  - "Guides: understand it":
      - reading.md
      - contrasts.md
      - comparing.md
      - uncertainty.md
      - bootstrap.md
      - diagnostics.md
      - checking.md
      - plots.md
      - tables.md
  - "Guides: put it to use":
      - predicting.md
      - new-levels.md
      - reviewing.md
      - rating.md
      - saving.md
      - export.md
      - large-data.md
      - gpu.md
      - command-line.md
      - scikit-learn.md
  - Worked examples:
      - examples/classification.md
      - examples/birth-weight.md
      - examples/overdispersed-counts.md
      - examples/cohort.md
      - examples/survey.md
      - examples/multilevel.md
      - examples/trade.md
      - examples/mortality.md
      - examples/insurance.md
      - examples/scorecard.md
      - examples/digits.md
  - Reference:
      - formulas.md
      - families.md
      - fit.md
      - files.md
      - extending.md
      - api.md
  - Method:
      - methods.md
      - solvers.md
      - performance.md
      - architecture.md
